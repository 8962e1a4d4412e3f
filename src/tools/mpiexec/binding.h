/* Applies a placement to a rank that this mpiexec starts. */
#pragma once

#include "hardware/cores.h"
#include "tools/mpiexec/plan.h"

/* An empty share, or NULL, leaves the process as it is. */
static inline void binding_enter(const struct processors *share)
{
    if (share && processors_count(share))
        sched_setaffinity(0, sizeof *share, share->sets);
}

/* In a rank's own process, before exec. */
static inline void binding_apply(const struct plan *plan, int rank)
{
    binding_enter(plan->shares ? &plan->shares[rank] : NULL);
}
