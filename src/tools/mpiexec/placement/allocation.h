/* The hosts that a scheduler has granted the job that mpiexec runs in. */
#pragma once

#include "tools/mpiexec/hosts.h"

struct scheduler_allocation {
    struct hosts hosts; /* none outside an allocation */
    int cpus_per_rank;  /* or 0 */
};

/* Whether mpiexec is itself a rank of some job. The allocation, and the variables that place ranks,
 * were then meant for that job. */
bool allocation_is_taken(void);

/* `schedulers` is NULL, or Hydra's "user" for none, or Open MPI's "^slurm,tm" for all but those.
 * Fails with an explanation. */
int allocation_read(struct scheduler_allocation *allocation, const char *schedulers);

/* Adds the hosts of a list such as "a[01-04,7],b", each like `model`. */
int allocation_expand(struct hosts *hosts, const char *list, const struct host *model);
