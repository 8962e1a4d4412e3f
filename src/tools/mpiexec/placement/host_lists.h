/* Which hosts each program may use: its own, a file's, the allocation's, or this one. */
#pragma once

#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/placement/request.h"
#include "tools/mpiexec/plan.h"

struct host_lists {
    struct hosts *own; /* for each program; empty for one that uses the common list */
    int program_count;
    struct hosts common; /* if it is empty, the others together stand for it */
    bool are_implied;    /* nothing names a host, so the common list is this one */
    int cpus_per_rank;   /* by the allocation, or 0 */
};

/* Fails with an explanation. They are to be freed in any case. */
int host_lists_read(struct host_lists *lists, const struct plan *plan,
                    const struct placement_request *request);
void host_lists_free(struct host_lists *lists);
