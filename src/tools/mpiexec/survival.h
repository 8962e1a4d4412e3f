/* The ranks that a job outlives, with --with-ft. */
#pragma once

#include "tools/mpiexec/world.h"

#define NO_SURVIVORS "no rank has survived"

/* Whether a rank that is lost now leaves the others running. */
bool survival_applies(void);

/* "was killed by ...", to be freed. `ending` is from waitpid(). */
char *survival_describe(int ending);

/* Says that the rank is lost, unless that has been said. */
void survival_lose(struct rank *rank, int ending, const char *how);

/* Answers whether the world with that parent has lost a rank. */
void survival_tell_of_spawn(struct connection *connection, const char *request);

/* Fails the job if every rank was lost. */
void survival_close(void);
