/* memcpy() for the two ends of the range: tiny lengths, where a call would cost more than the copy,
 * and long runs that pass between cores. */
#pragma once

#include "base/compiler.h"

#include <string.h>

enum { TINY_COPY_LIMIT = 48 };

/* Two moves that may overlap cover any length from `width` to twice that. */
ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t length, size_t width)
{
    char head[16], tail[16];
    memcpy(head, from, width);
    memcpy(tail, from + length - width, width);
    memcpy(to, head, width);
    memcpy(to + length - width, tail, width);
}

ALWAYS_INLINE void copy_tiny(void *destination, const void *source, size_t length)
{
    char *to = destination;
    const char *from = source;
    if (LIKELY(length >= 8 && length <= 16)) {
        copy_both_ends(to, from, length, 8);
    } else if (length > 16) {
        copy_both_ends(to, from, length, 16);
        if (length > 32)
            memcpy(to + 16, from + 16, 16);
    } else if (length >= 4) {
        copy_both_ends(to, from, length, 4);
    } else if (length) {
        copy_both_ends(to, from, length, 1);
        to[length / 2] = from[length / 2];
    }
}

/* For thousands of bytes that another core has just written or will soon read. */
void copy_bulk(void *destination, const void *source, size_t length);

/* The same where the lines at one end are surely in another core's cache. */
void copy_across_cores(void *destination, const void *source, size_t length);

/* The same where this core will write the source's lines next. */
void copy_to_reuse(void *destination, const void *source, size_t length);

/* The same for one piece after another of a buffer that is too long for a core's own cache. The
 * processor then follows one unbroken run of lines best. */
void copy_into_long_buffer(void *destination, const void *source, size_t length);
void copy_from_long_buffer(void *destination, const void *source, size_t length);

/* The same past the caches. Only where copy_can_stream(). */
void copy_streaming(void *destination, const void *source, size_t length);

/* True on processors where going through memory is known to beat a distant core's cache. */
bool copy_can_stream(void);

ALWAYS_INLINE void copy_bytes(void *destination, const void *source, size_t length)
{
    if (length <= TINY_COPY_LIMIT)
        copy_tiny(destination, source, length);
    else
        copy_bulk(destination, source, length);
}

enum {
    LONG_BUFFER_BYTES = 1 << 20,
    /* This will not stay in a cache anyway, and writing past the caches spares reading each of its
     * lines first. */
    UNCACHED_BYTES = 16 << 20,
};

/* For part of a buffer of `total` bytes. */
ALWAYS_INLINE void copy_into_buffer(void *destination, const void *source, size_t length,
                                    size_t total)
{
    if (length <= TINY_COPY_LIMIT)
        copy_tiny(destination, source, length);
    else if (total < LONG_BUFFER_BYTES)
        copy_across_cores(destination, source, length);
    else if (total >= UNCACHED_BYTES && copy_can_stream())
        copy_streaming(destination, source, length);
    else
        copy_into_long_buffer(destination, source, length);
}

ALWAYS_INLINE void copy_from_buffer(void *destination, const void *source, size_t length,
                                    size_t total)
{
    if (length <= TINY_COPY_LIMIT || total < LONG_BUFFER_BYTES)
        copy_bytes(destination, source, length);
    else
        copy_from_long_buffer(destination, source, length);
}
