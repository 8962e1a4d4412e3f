/* Where processors differ in how a cache line passes between cores. */
#pragma once

#include "base/compiler.h"

#if defined(__x86_64__)

/* On Intel's, a line that is read from another core stays there too, so that writing it costs a
 * second round trip. On AMD's it moves to the reader. */
ALWAYS_INLINE bool cores_share_read_lines(void)
{
    return __builtin_cpu_is("intel") && __builtin_cpu_supports("avx2");
}

/* Fetches a line as if to write it. The builtin does so only for a newer baseline. */
ALWAYS_INLINE void prefetch_to_own(const void *line)
{
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
}

#else

ALWAYS_INLINE bool cores_share_read_lines(void)
{
    return false;
}

ALWAYS_INLINE void prefetch_to_own(const void *line)
{
    __builtin_prefetch(line, 1);
}

#endif
