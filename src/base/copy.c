#include "base/copy.h"

#include "base/processor.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    VECTOR = sizeof(__m256i),
    LANES = 3,
    SHORTEST_IN_LANES = 2048,
    LANES_ALWAYS_PAY = 16 << 10,
    OWNED_AHEAD = 6 * CACHE_LINE, /* in each lane */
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

enum manner { PLAIN, STREAMING, OWNING };

WITH_AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from, enum manner manner)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)(from + VECTOR));
    if (manner == STREAMING) {
        _mm256_stream_si256((__m256i *)to, low);
        _mm256_stream_si256((__m256i *)(to + VECTOR), high);
    } else {
        _mm256_storeu_si256((__m256i *)to, low);
        _mm256_storeu_si256((__m256i *)(to + VECTOR), high);
    }
}

ALWAYS_INLINE void own_lines(const char *first, size_t length)
{
    for (size_t at = 0; at < length; at += CACHE_LINE)
        prefetch_to_own(first + at);
}

/* The processor fetches ahead only so far in one run of lines, so several advance side by side. The
 * first and last lines overlap the aligned stores between them. */
WITH_AVX2 ALWAYS_INLINE void copy_lines(char *to, const char *from, size_t length, size_t lanes,
                                        enum manner manner)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    size_t lane = length < SHORTEST_IN_LANES ? 0 : (length - at) / CACHE_LINE / lanes * CACHE_LINE;
    if (manner == OWNING) {
        for (size_t i = 0; i < lanes; i++)
            own_lines(from + i * lane, smaller(lane, OWNED_AHEAD));
        own_lines(from + lanes * lane, length - lanes * lane);
    }
    if (at)
        copy_line(to, from, PLAIN);
    for (size_t done = 0; done < lane; done += CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < lanes; i++) {
            if (manner == OWNING && done + OWNED_AHEAD < lane)
                prefetch_to_own(from + i * lane + done + OWNED_AHEAD);
            copy_line(to + at + i * lane + done, from + at + i * lane + done, manner);
        }
    }
    for (at += lanes * lane; at + CACHE_LINE <= length; at += CACHE_LINE)
        copy_line(to + at, from + at, manner);
    if (at < length)
        copy_line(to + length - CACHE_LINE, from + length - CACHE_LINE, PLAIN);
}

WITH_AVX2 static void copy_by_vectors(char *to, const char *from, size_t length)
{
    copy_lines(to, from, length, LANES, PLAIN);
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

WITH_AVX2 static void copy_owning(char *to, const char *from, size_t length)
{
    copy_lines(to, from, length, LANES, OWNING);
}

void copy_to_reuse(void *destination, const void *source, size_t length)
{
    if (length >= CACHE_LINE && cores_share_read_lines())
        copy_owning(destination, source, length);
    else
        copy_across_cores(destination, source, length);
}

WITH_AVX2 static void copy_in_one_lane(char *to, const char *from, size_t length)
{
    copy_lines(to, from, length, 1, PLAIN);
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
    copy_lines(destination, source, length, 1, STREAMING);
    _mm_sfence(); /* a release does not order these stores */
}

#else

bool copy_can_stream(void)
{
    return false;
}

void copy_to_reuse(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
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
