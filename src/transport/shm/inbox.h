/* The queue that all of a process's occasional senders share. It holds the same records as a fast
 * box, but writers claim their place by compare-and-swap, and so the reader wipes what it has read.
 */
#pragma once

#include "transport/fastbox.h"

#include <pthread.h>

struct inbox_claims {
    _Alignas(APART) _Atomic uint64_t position;
    pthread_mutex_t turn; /* see survival.h */
};

/* Claims `bytes` for one record and sets the writer's position to it. False if there is no room. */
static inline bool inbox_claim(struct fastbox_writer *writer, struct inbox_claims *claims,
                               size_t bytes)
{
    writer->position = atomic_load_explicit(&claims->position, memory_order_relaxed);
    do {
        if (!fastbox_is_free_until(writer, writer->position + bytes))
            return false;
    } while (!atomic_compare_exchange_weak_explicit(
        &claims->position, &writer->position, position_after(writer->position, bytes, writer->mask),
        memory_order_relaxed, memory_order_relaxed));
    return true;
}

static inline void inbox_advance(struct fastbox_reader *reader, size_t bytes)
{
    uint64_t end = position_after(reader->position, bytes, reader->mask);
    for (uint64_t line = reader->position; line < end; line += CACHE_LINE)
        atomic_store_explicit(record_at(reader->box, line, reader->mask), 0, memory_order_relaxed);
    fastbox_consume(reader, bytes);
}
