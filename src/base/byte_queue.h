/* A queue of bytes, which lie in one run from `start` to `end`. All zeroes is an empty one. */
#pragma once

#include "base/allocate.h"

#include <stdlib.h>
#include <string.h>

struct byte_queue {
    uint8_t *bytes;
    size_t start, end, capacity;
};

static inline size_t byte_queue_length(const struct byte_queue *queue)
{
    return queue->end - queue->start;
}

/* Makes room for `length` more bytes, and returns where they go. The caller moves `end`. */
static inline uint8_t *byte_queue_reserve(struct byte_queue *queue, size_t length)
{
    enum { STEP = 4096 };
    if (queue->start == queue->end)
        queue->start = queue->end = 0;
    if (queue->capacity - queue->end < length && queue->start) {
        memmove(queue->bytes, queue->bytes + queue->start, byte_queue_length(queue));
        queue->end -= queue->start;
        queue->start = 0;
    }
    if (queue->capacity - queue->end < length) {
        queue->capacity = round_up(larger(queue->end + length, 2 * queue->capacity), STEP);
        queue->bytes = reallocate(queue->bytes, queue->capacity, 1);
    }
    return queue->bytes + queue->end;
}

static inline void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t length)
{
    memcpy(byte_queue_reserve(queue, length), bytes, length);
    queue->end += length;
}

static inline void byte_queue_clear(struct byte_queue *queue)
{
    free(queue->bytes);
    *queue = (struct byte_queue){0};
}
