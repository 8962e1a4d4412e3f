#include "base/copy.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    VECTOR = sizeof(__m256i),
    LANES = 3,
    SHORTEST_IN_LANES = 2048,
    LANES_ALWAYS_PAY = 16 << 10,
    PAGE = 4096,
    LOOK_AHEAD = 16 * PAGE,
};

/* On AMD's processors memcpy()'s string instruction is up to four times slower than a vector loop
 * when the lines are in another core's cache, and cores on different dies share no cache. */
bool copy_can_stream(void)
{
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
}

#define WITH_AVX2 __attribute__((target("avx2")))

WITH_AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from, bool streams)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)(from + VECTOR));
    if (streams) {
        _mm256_stream_si256((__m256i *)to, low);
        _mm256_stream_si256((__m256i *)(to + VECTOR), high);
    } else {
        _mm256_storeu_si256((__m256i *)to, low);
        _mm256_storeu_si256((__m256i *)(to + VECTOR), high);
    }
}

/* The processor fetches ahead only so far in one run of lines, so several advance side by side. The
 * first and last lines overlap the aligned stores between them. */
WITH_AVX2 ALWAYS_INLINE void copy_lines(char *to, const char *from, size_t length, size_t lanes,
                                        bool streams)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    if (at)
        copy_line(to, from, false);
    size_t lane = length < SHORTEST_IN_LANES ? 0 : (length - at) / CACHE_LINE / lanes * CACHE_LINE;
    for (size_t end = at + lane; at < end; at += CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < lanes; i++)
            copy_line(to + at + i * lane, from + at + i * lane, streams);
    }
    for (at += (lanes - 1) * lane; at + CACHE_LINE <= length; at += CACHE_LINE)
        copy_line(to + at, from + at, streams);
    if (at < length)
        copy_line(to + length - CACHE_LINE, from + length - CACHE_LINE, false);
}

WITH_AVX2 static void copy_by_vectors(char *to, const char *from, size_t length)
{
    copy_lines(to, from, length, LANES, false);
}

void copy_bulk(void *destination, const void *source, size_t length)
{
    if (length >= CACHE_LINE && copy_can_stream())
        copy_by_vectors(destination, source, length);
    else
        memcpy(destination, source, length);
}

/* On Intel's the string instruction is best where this core owns the lines at both ends. */
void copy_across_cores(void *destination, const void *source, size_t length)
{
    if (length >= LANES_ALWAYS_PAY && __builtin_cpu_supports("avx2"))
        copy_by_vectors(destination, source, length);
    else
        copy_bulk(destination, source, length);
}

WITH_AVX2 static void copy_in_one_lane(char *to, const char *from, size_t length)
{
    copy_lines(to, from, length, 1, false);
}

void copy_into_long_buffer(void *destination, const void *source, size_t length)
{
    if (length >= CACHE_LINE && copy_can_stream())
        copy_in_one_lane(destination, source, length);
    else
        copy_across_cores(destination, source, length);
}

/* One line of each later page is fetched for the sake of its translation, which takes long in a
 * virtual machine. A prefetch past the buffer's end does not fault. */
void copy_from_long_buffer(void *destination, const void *source, size_t length)
{
    char *to = destination;
    const char *from = source;
    if (!copy_can_stream()) {
        memcpy(to, from, length);
        return;
    }
    for (; length > PAGE; length -= PAGE, to += PAGE, from += PAGE) {
        __builtin_prefetch((const void *)((uintptr_t)from + LOOK_AHEAD));
        copy_in_one_lane(to, from, PAGE);
    }
    copy_into_long_buffer(to, from, length);
}

WITH_AVX2 void copy_streaming(void *destination, const void *source, size_t length)
{
    if (length < CACHE_LINE) {
        memcpy(destination, source, length);
        return;
    }
    copy_lines(destination, source, length, 1, true);
    _mm_sfence(); /* a release does not order these stores */
}

#else

bool copy_can_stream(void)
{
    return false;
}

void copy_bulk(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

void copy_across_cores(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

void copy_into_long_buffer(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

void copy_from_long_buffer(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

void copy_streaming(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

#endif
