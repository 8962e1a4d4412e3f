/* Some calls may come from any thread before the program has chosen its thread level. */
#pragma once

#include "base/lock.h"

/* Set by the first MPI_Init or MPI_Session_init. */
INTERNAL atomic_bool thread_level_chosen;

/* For those of such calls that create something; the others follow one of them. */
static inline void anytime_call_begin(void)
{
    if (!atomic_load_explicit(&thread_level_chosen, memory_order_relaxed))
        locks_switch_on();
}
