/* Makes the dynamic loader give a program Weft in place of the MPI that it was linked with. */
#pragma once

#include "tools/mpiexec/plan.h"

/* Adds the variables that do so to the program's environment. `for_other_hosts` rules out ways
 * that hold only on this one. If it cannot, it explains and returns an exit status. */
int loader_redirect(struct program *program, bool for_other_hosts);

/* An Open MPI that escapes the redirect, as in a container without Weft, would run each rank as a
 * job of one. This sets a variable that makes it stop and say why. */
void loader_stop_open_mpi(int job_size);
