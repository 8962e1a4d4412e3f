/* Decides whether each rank ended well, and tells of the first that did not. */
#pragma once

#include "tools/mpiexec/server.h"

/* `status` is from waitpid(). */
void verdict_see_end(struct rank *rank, int status);

/* What the server learns. */
void verdict_see_entry(struct world *world, int round);
void verdict_see_hangup(struct rank *rank);

/* Requests. */
void verdict_take_abort(struct connection *connection, const char *request);
void verdict_take_last_words(struct connection *connection, const char *request);
void verdict_take_loss(struct connection *connection, const char *request);

/* Returns the next time at which there is something to do. */
int64_t verdict_meet_deadlines(void);

/* Call when no rank runs any longer. */
void verdict_close(void);
