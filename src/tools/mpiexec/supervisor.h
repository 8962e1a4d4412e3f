/* Waits for the ranks, decides whether each ended well, and ends the job when one did not. */
#pragma once

#include "tools/mpiexec/world.h"

/* Call before any rank starts. `notices` is from guard_start(). */
void supervisor_open(const struct plan *plan, int notices);

/* Returns mpiexec's exit status once every rank has ended and its output is written. */
int supervisor_run(void);

/* Stops all ranks soon. The first status is the one that counts. */
void supervisor_end_job(int status);
bool supervisor_is_ending(void);

/* What the server learns. */
void supervisor_see_abort(struct rank *rank, int status);
void supervisor_see_entry(struct world *world, int round);
void supervisor_see_hangup(struct rank *rank);
