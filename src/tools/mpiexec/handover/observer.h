/* The process that stays behind when a job is handed over. It takes the reports of
 * transport/observation.h, and so finds deadlocks and writes the profile. */
#pragma once

#include "tools/mpiexec/plan.h"

/* Sets the variable by which ranks find it, and returns in the process that is to become the
 * launcher. That is the same process as before, unless a profile must be written after its end.
 * Fails with an explanation and an exit status. */
int observer_start(const struct plan *plan, int size);
