/* A queue of bytes, which lie in one run. All zeroes is an empty one. */
#pragma once

#include "base/allocate.h"
#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>

struct byte_queue {
    char *memory;
    size_t start, length, capacity;
};

static inline void *byte_queue_front(const struct byte_queue *queue)
{
    return queue->memory + queue->start;
}

static inline size_t byte_queue_room(const struct byte_queue *queue)
{
    return queue->capacity - queue->start - queue->length;
}

static inline void byte_queue_compact(struct byte_queue *queue)
{
    memmove(queue->memory, byte_queue_front(queue), queue->length);
    queue->start = 0;
}

/* Makes room for `count` more bytes, and returns where they go. The caller adds to `length`. */
static inline void *byte_queue_reserve(struct byte_queue *queue, size_t count)
{
    /* No more is moved than was consumed. */
    if (queue->start && queue->start >= queue->length &&
        (!queue->length || byte_queue_room(queue) < count))
        byte_queue_compact(queue);
    if (byte_queue_room(queue) < count || !queue->memory) {
        queue->capacity = larger(queue->start + queue->length + count, 2 * queue->capacity);
        queue->memory = reallocate(queue->memory, larger(queue->capacity, 1), 1);
    }
    return queue->memory + queue->start + queue->length;
}

static inline void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t count)
{
    memcpy(byte_queue_reserve(queue, count), bytes, count);
    queue->length += count;
}

/* The bytes stay readable until more are added. */
static inline void byte_queue_consume(struct byte_queue *queue, size_t count)
{
    queue->start += count;
    queue->length -= count;
}

static inline void byte_queue_clear(struct byte_queue *queue)
{
    free(queue->memory);
    *queue = (struct byte_queue){0};
}

/* For a queue that is mostly empty: it keeps no memory then. */
static inline void byte_queue_release(struct byte_queue *queue, size_t count)
{
    byte_queue_consume(queue, count);
    if (!queue->length)
        byte_queue_clear(queue);
}
