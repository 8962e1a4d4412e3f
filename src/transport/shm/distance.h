/* How far away a cache line is. It is measured because a virtual machine hides the layout of the
 * caches, and moves its cores about. */
#pragma once

#include "base/clock.h"
#include "base/copy.h"
#include "job/job.h"

/* Nanoseconds to load a line from this core, and from any cache that it shares with others. */
enum { OWN_CACHE_LATENCY = 8, SHARED_CACHE_LATENCY = 75 };

static inline bool distance_matters(void)
{
    return !job.crowded && copy_can_stream();
}

/* `neighbour` lies in the same page, and brings that page's translation in. */
static inline int64_t load_latency(const void *line, const void *neighbour)
{
    (void)atomic_load_explicit((const volatile atomic_char *)neighbour, memory_order_relaxed);
    int64_t first = clock_nanoseconds();
    int64_t start = clock_nanoseconds();
    (void)atomic_load_explicit((const volatile atomic_char *)line, memory_order_relaxed);
    return clock_nanoseconds() - start - (start - first);
}
