/* Copying, with what the caller knows of the caches as a hint. A hint changes only the speed. */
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

/* For up to a few dozen lines, where a call would cost a good part of the copy. */
ALWAYS_INLINE void copy_short(void *destination, const void *source, size_t length)
{
    char *to = destination;
    const char *from = source;
    if (length <= TINY_COPY_LIMIT) {
        copy_tiny(to, from, length);
    } else if (length <= 2 * (size_t)CACHE_LINE) {
        for (size_t at = 0; at + 32 < length; at += 32)
            memcpy(to + at, from + at, 32);
        memcpy(to + length - 32, from + length - 32, 32);
    } else {
        memcpy(to, from, length);
    }
}

enum copy_hint {
    COPY_PLAIN,
    COPY_ACROSS,       /* the lines at one end are in another core's cache */
    COPY_OWNING,       /* the source's are, and this core will write them next */
    COPY_NON_TEMPORAL, /* the reader shares no cache with this core */
};

void copy_bulk(void *destination, const void *source, size_t length, enum copy_hint hint);

ALWAYS_INLINE void copy_bytes(void *destination, const void *source, size_t length,
                              enum copy_hint hint)
{
    if (length <= TINY_COPY_LIMIT)
        copy_tiny(destination, source, length);
    else
        copy_bulk(destination, source, length, hint);
}
