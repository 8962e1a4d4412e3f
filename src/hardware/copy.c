#include "hardware/copy.h"

#include "base/counters.h"
#include "hardware/processor.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    VECTOR = sizeof(__m256i),
    STREAMS = 3,
    SHORTEST_IN_STREAMS = 2048,
    VECTORS_ALWAYS_PAY = 16 << 10,
    OWNED_AHEAD = 6 * CACHE_LINE, /* in each stream */
};

#define WITH_AVX2 __attribute__((target("avx2")))

WITH_AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from, enum copy_hint hint)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)(from + VECTOR));
    if (hint == COPY_NON_TEMPORAL) {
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

/* The prefetcher runs only so far ahead in one stream of lines, so several advance side by side.
 * The first and last lines overlap the aligned stores between them. */
WITH_AVX2 ALWAYS_INLINE void copy_lines(char *to, const char *from, size_t length, size_t streams,
                                        enum copy_hint hint)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    size_t each =
        length < SHORTEST_IN_STREAMS ? 0 : (length - at) / CACHE_LINE / streams * CACHE_LINE;
    if (hint == COPY_OWNING) {
        for (size_t i = 0; i < streams; i++)
            own_lines(from + i * each, smaller(each, OWNED_AHEAD));
        own_lines(from + streams * each, length - streams * each);
    }
    if (at)
        copy_line(to, from, COPY_PLAIN);
    for (size_t done = 0; done < each; done += CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < streams; i++) {
            if (hint == COPY_OWNING && done + OWNED_AHEAD < each)
                prefetch_to_own(from + i * each + done + OWNED_AHEAD);
            copy_line(to + at + i * each + done, from + at + i * each + done, hint);
        }
    }
    for (at += streams * each; at + CACHE_LINE <= length; at += CACHE_LINE)
        copy_line(to + at, from + at, hint);
    if (at < length)
        copy_line(to + length - CACHE_LINE, from + length - CACHE_LINE, COPY_PLAIN);
}

WITH_AVX2 static void copy_by_vectors(char *to, const char *from, size_t length,
                                      enum copy_hint hint)
{
    if (hint == COPY_NON_TEMPORAL) {
        copy_lines(to, from, length, 1, COPY_NON_TEMPORAL);
        _mm_sfence(); /* a release does not order these stores */
        counter_add(&counters.bytes_non_temporal, (int64_t)length);
    } else if (hint == COPY_OWNING && processor.shares_read_lines) {
        copy_lines(to, from, length, STREAMS, COPY_OWNING);
        counter_add(&counters.bytes_read_for_ownership, (int64_t)length);
    } else if (processor.has_slow_string_copy) {
        copy_lines(to, from, length, 1, COPY_PLAIN);
    } else if (hint != COPY_PLAIN && length >= VECTORS_ALWAYS_PAY) {
        copy_lines(to, from, length, STREAMS, COPY_PLAIN);
    } else {
        memcpy(to, from, length);
    }
}
#endif

void copy_bulk(void *destination, const void *source, size_t length, enum copy_hint hint)
{
#if defined(__x86_64__)
    if (processor.has_avx2 && length >= CACHE_LINE) {
        copy_by_vectors(destination, source, length, hint);
        return;
    }
#endif
    (void)hint;
    memcpy(destination, source, length);
}
