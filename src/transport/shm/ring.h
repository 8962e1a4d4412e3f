/* A queue of records in shared memory, from one process to another.
 *
 * A record starts on a cache line with one word, which is stored last; a parcel's header and
 * payload follow. The reader polls that word, so a small parcel costs one line's hand-over.
 *
 * Positions count bytes for ever; the queue's size is a power of two. A record that starts near the
 * end runs on into spare room after it, and the next starts the next lap. The word holds a stamp
 * that changes with each lap. Old payload cannot pass for a word: before it publishes a record, the
 * writer, which alone stores here, wipes the next record's place if that bears the next stamp. */
#pragma once

#include "transport/sleeper.h"
#include "transport/transport.h"

enum {
    RECORD_WORD_BYTES = 8,
    APART = 2 * CACHE_LINE, /* processors fetch lines in pairs */
};

struct ring {
    _Alignas(APART) _Atomic uint64_t consumed; /* the reader's position, told in batches */
    _Alignas(APART) char records[];
};

struct record {
    uint16_t stamp;
    uint8_t handler;
    uint8_t header_length;
    uint16_t length;
    uint16_t spooled; /* 0, or one more than the line of the sender's spool that has the payload */
};

_Static_assert(sizeof(struct record) == RECORD_WORD_BYTES, "a record's word is one atomic store");

union record_word {
    struct record record;
    uint64_t bits;
};

/* All zeroes is a writer that never has room. */
struct ring_writer {
    struct ring *ring;
    uint64_t position;
    uint64_t limit; /* the reader is known to have left everything before this, a lap ago */
    uint64_t mask;  /* the size, less one */
    struct sleeper *reader;
};

struct ring_reader {
    struct ring *ring;
    uint64_t position;
    uint64_t next_report;
    uint64_t mask;
    struct peer *peer;
};

/* No record is longer than this part of the queue, so that unreported progress never blocks one. */
enum { RECORDS_PER_QUEUE = 4 };

/* Odd, so never that of fresh memory. Its other bits are the position's, up to a few laps' worth.
 */
ALWAYS_INLINE uint16_t record_stamp(uint64_t position)
{
    return (uint16_t)(position >> 8 | 1);
}

ALWAYS_INLINE size_t record_bytes(size_t content)
{
    return round_up(RECORD_WORD_BYTES + content, CACHE_LINE);
}

ALWAYS_INLINE uint64_t position_after(uint64_t position, size_t bytes, uint64_t mask)
{
    uint64_t next_lap = (position | mask) + 1;
    return position + bytes < next_lap ? position + bytes : next_lap;
}

ALWAYS_INLINE _Atomic uint64_t *record_at(struct ring *ring, uint64_t position, uint64_t mask)
{
    return (_Atomic uint64_t *)(ring->records + (position & mask));
}

ALWAYS_INLINE bool ring_has_known_room(const struct ring_writer *writer, size_t bytes)
{
    return writer->position + bytes < writer->limit; /* leaves the next record's line free too */
}

static inline bool ring_has_room(struct ring_writer *writer, size_t bytes)
{
    if (ring_has_known_room(writer, bytes))
        return true;
    /* Acquire: pairs with the release in ring_report(). */
    writer->limit =
        atomic_load_explicit(&writer->ring->consumed, memory_order_acquire) + writer->mask + 1;
    return ring_has_known_room(writer, bytes);
}

/* Where the next record's header and payload go. */
ALWAYS_INLINE char *ring_content(const struct ring_writer *writer)
{
    return (char *)record_at(writer->ring, writer->position, writer->mask) + RECORD_WORD_BYTES;
}

/* The caller then wakes the reader. */
ALWAYS_INLINE void ring_publish(struct ring_writer *writer, struct record record, size_t bytes)
{
    struct ring *ring = writer->ring;
    uint64_t mask = writer->mask;
    uint64_t position = writer->position;
    uint64_t next = writer->position = position_after(position, bytes, mask);

    _Atomic uint64_t *next_word = record_at(ring, next, mask);
    union record_word old = {.bits = atomic_load_explicit(next_word, memory_order_relaxed)};
    if (UNLIKELY(old.record.stamp == record_stamp(next)))
        atomic_store_explicit(next_word, 0, memory_order_relaxed);

    record.stamp = record_stamp(position);
    atomic_store_explicit(record_at(ring, position, mask), (union record_word){record}.bits,
                          memory_order_release);
}

/* The next record's content, or NULL. Acquire: pairs with the release that stored its word. */
ALWAYS_INLINE const char *ring_peek(const struct ring_reader *reader, struct record *record)
{
    _Atomic uint64_t *place = record_at(reader->ring, reader->position, reader->mask);
    union record_word word = {.bits = atomic_load_explicit(place, memory_order_acquire)};
    *record = word.record;
    return word.record.stamp == record_stamp(reader->position) ? (char *)place + RECORD_WORD_BYTES
                                                               : NULL;
}

/* Says whether it is time to report. */
ALWAYS_INLINE bool ring_advance(struct ring_reader *reader, size_t bytes)
{
    reader->position = position_after(reader->position, bytes, reader->mask);
    return reader->position >= reader->next_report;
}

static inline void ring_report(struct ring_reader *reader)
{
    atomic_store_explicit(&reader->ring->consumed, reader->position, memory_order_release);
    reader->next_report = reader->position + (reader->mask + 1) / RECORDS_PER_QUEUE;
}
