#include "base/copy.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { VECTOR = sizeof(__m256i) };

/* On AMD's processors memcpy()'s string instruction is a quarter slower than a vector loop when
 * the lines are in another core's cache, and cores on different dies share no cache. */
bool copy_can_stream(void)
{
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
}

#define WITH_AVX2 __attribute__((target("avx2")))

WITH_AVX2 ALWAYS_INLINE __m256i load(const char *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

WITH_AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from)
{
    __m256i low = load(from);
    __m256i high = load(from + VECTOR);
    _mm256_storeu_si256((__m256i *)to, low);
    _mm256_storeu_si256((__m256i *)(to + VECTOR), high);
}

/* The first and last lines overlap the aligned stores between them. */
WITH_AVX2 static void copy_by_vectors(char *to, const char *from, size_t length)
{
    copy_line(to, from);
    for (size_t at = CACHE_LINE - (uintptr_t)to % CACHE_LINE; at + CACHE_LINE < length;
         at += CACHE_LINE)
        copy_line(to + at, from + at);
    copy_line(to + length - CACHE_LINE, from + length - CACHE_LINE);
}

void copy_bulk(void *destination, const void *source, size_t length)
{
    if (length >= CACHE_LINE && copy_can_stream())
        copy_by_vectors(destination, source, length);
    else
        memcpy(destination, source, length);
}

WITH_AVX2 void copy_streaming(void *destination, const void *source, size_t length)
{
    size_t head = smaller((int64_t)length, (int64_t)(-(uintptr_t)destination % CACHE_LINE));
    char *to = (char *)memcpy(destination, source, head) + head;
    const char *from = (const char *)source + head;
    length -= head;
    size_t whole_lines = length - length % CACHE_LINE;
    for (size_t at = 0; at < whole_lines; at += VECTOR)
        _mm256_stream_si256((__m256i *)(to + at), load(from + at));
    memcpy(to + whole_lines, from + whole_lines, length - whole_lines);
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

void copy_streaming(void *destination, const void *source, size_t length)
{
    memcpy(destination, source, length);
}

#endif
