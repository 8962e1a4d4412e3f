/* Tells a signal to mpiexec alone from one to its whole process group, which the ranks have had
 * too. Nothing in a signal says which it is, so another member of the group keeps all signals
 * blocked, and is asked what is pending.
 *
 * That member is cat(1), because `kill $(pidof mpiexec)` and `pkill -f mpiexec` would also hit a
 * fork of mpiexec. The supervisor stands in at first, so that start-up pays nothing. */
#pragma once

#include "base/compiler.h"

#include <signal.h>

void witness_stand_in(pid_t supervisor);
void witness_start(void);
void witness_stop(void);

/* Call for each child that is reaped. */
void witness_see_end(pid_t child);

/* Whether a signal that this process has just taken went to the group. If so, it takes any further
 * copy too. It waits a moment, since timeout(1) signals first its child and then the group. */
bool witness_saw(const siginfo_t *signal);
