/* Weft starts no process on another host. It hands such a job to a launcher that is installed. */
#pragma once

#include "tools/mpiexec/placement/placement.h"

/* Becomes that launcher. If it cannot, it explains and returns an exit status. */
int handover(struct plan *plan, struct placement *placement);
