/* Weft starts no process on another host. It hands such a job to a launcher that is installed. */
#pragma once

#include "tools/mpiexec/hosts.h"

/* Whether this runs in a Slurm allocation of several hosts, and is not one task of many there. */
bool handover_has_allocation(void);

/* Becomes that launcher. If it cannot, it explains and returns an exit status. With no hosts, the
 * job runs on the allocation's. */
int handover(struct plan *plan, const struct hosts *hosts);
