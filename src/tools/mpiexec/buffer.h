/* A queue of bytes. All zeroes is an empty one. */
#pragma once

#include "base/allocate.h"
#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>

struct buffer {
    char *memory;
    size_t start, length, capacity;
};

static inline char *buffer_bytes(const struct buffer *buffer)
{
    return buffer->memory + buffer->start;
}

static inline void buffer_append(struct buffer *buffer, const char *bytes, size_t count)
{
    if (buffer->start + buffer->length + count >= buffer->capacity) {
        struct buffer old = *buffer;
        buffer->capacity = 2 * (old.length + count) + 1;
        buffer->memory = allocate_bytes(buffer->capacity);
        buffer->start = 0;
        if (old.memory)
            memcpy(buffer->memory, buffer_bytes(&old), old.length);
        free(old.memory);
    }
    memcpy(buffer_bytes(buffer) + buffer->length, bytes, count);
    buffer->length += count;
}

static inline void buffer_consume(struct buffer *buffer, size_t count)
{
    buffer->start += count;
    buffer->length -= count;
    if (!buffer->length) {
        free(buffer->memory);
        *buffer = (struct buffer){0};
    }
}
