/* Where processors differ in how cache lines pass between cores. docs/tuning.md has the figures. */
#pragma once

#include "base/compiler.h"

enum distance { DISTANCE_NEAR, DISTANCE_FAR, DISTANCE_MEASURED };

/* All zeroes is a processor of which nothing is known, which gets plain code. */
struct processor_traits {
    bool has_avx2;
    /* memcpy()'s string instruction is slow on lines that are in another core's cache. */
    bool has_slow_string_copy;
    /* A line that another core reads stays in the writer's cache too, in the shared state. */
    bool shares_read_lines;
    bool has_slow_l1_transfers;    /* a line comes faster from another core's L2 than from its L1 */
    bool needs_strided_prefetches; /* the hardware does not fetch across gaps */
    bool retakes_lines_slowly; /* writing a line costs more while it is still in its reader's L2 */
    enum distance distance;    /* far if the cores share no L3, so that memory is the faster way */
};

INTERNAL struct processor_traits processor;

/* Finds the traits, or takes those that WEFT_PROCESSOR names. Needs the settings. */
void processor_open(void);

/* Without the asm, gcc drops the calls of a function that only prefetches. */
ALWAYS_INLINE void prefetch_to_read(const void *line)
{
    __builtin_prefetch(line);
    __asm__ volatile("");
}

/* Fetches a line in the exclusive state. The builtin does so only for a newer x86 baseline. */
ALWAYS_INLINE void prefetch_to_own(const void *line)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
    __asm__ volatile("");
#endif
}
