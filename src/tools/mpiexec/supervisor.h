/* Waits for the ranks, passes signals on to them, and ends the job when it must. */
#pragma once

#include "tools/mpiexec/world.h"

/* Call before any rank starts. `notices` is from guard_start(). */
void supervisor_open(const struct plan *plan, int notices);

/* Returns mpiexec's exit status once every rank has ended and its output is written. */
int supervisor_run(void);

/* Call once for each rank, when it first joins the job or else when it ends. */
void supervisor_see_arrival(const struct rank *rank);

/* The first status is the one that counts. */
void supervisor_keep_status(int status);
bool supervisor_has_status(void);

/* Stops all ranks soon. */
void supervisor_end_job(int status);
bool supervisor_is_ending(void);

/* The same for the loss of a rank. But ranks that are acting on a signal from outside are not
 * hurried: the job is then only doomed, until supervisor_end_job(). */
void supervisor_doom_job(int status);
bool supervisor_is_doomed(void);

/* The latest signal from outside that asked for the job's end, or 0. */
int supervisor_signal(void);
