/* A queue of records in shared memory, from one process to another.
 *
 * A record starts on a cache line with one word, which is stored last; a parcel's header and
 * payload follow. The reader polls that word, so a small parcel costs one line's hand-over.
 *
 * Positions count bytes for ever; the queue's size is a power of two. A record that starts near the
 * end runs on into spare room after it, and the next starts the next lap.
 *
 * Old payload cannot pass for a record: the writer zeroes the first word of each line before the
 * reader can get there. It does so a few lines ahead, many at once and just after publishing, which
 * also takes those lines from the reader's cache together and while nobody waits for them. */
#pragma once

#include "transport/sleeper.h"
#include "transport/transport.h"

enum {
    RECORD_WORD_BYTES = 8,
    APART = 2 * CACHE_LINE, /* processors fetch lines in pairs */
};

struct ring {
    _Alignas(APART) _Atomic uint64_t consumed;      /* the reader's position, told in batches */
    _Alignas(APART) _Atomic uint64_t hotline[2][4]; /* see hotline.h */
    _Alignas(APART) char records[];
};

/* Where a record's payload is. */
enum stowage { IN_RECORD = 1, IN_SPOOL, IN_SENDERS_SHUTTLE, IN_READERS_SHUTTLE };

struct record {
    uint8_t stowage; /* never 0, which marks a record still to come */
    uint8_t turn;    /* see hotline.h; 0 says nothing */
    uint8_t handler;
    uint8_t header_length;
    uint16_t length;
    uint16_t place; /* a line of the spool, or a shuttle's number */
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
    uint64_t mask;       /* the size, less one */
    uint64_t easy_limit; /* a one-line record that starts before this needs no wiping or wrapping */
    struct sleeper *reader;
    uint64_t wiped; /* lines from `position` up to this start with zero */
    uint64_t limit; /* the reader is known to have left everything before this, a lap ago */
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

/* Lines wiped much further ahead are only taken back by the reader's prefetcher. */
enum { WIPE_MARGIN = CACHE_LINE, WIPE_BATCH = 12 * CACHE_LINE };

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

static inline struct ring_writer ring_writer_of(struct ring *ring, size_t size,
                                                struct sleeper *reader)
{
    return (struct ring_writer){
        .ring = ring, .mask = size - 1, .reader = reader, .wiped = size, .limit = size};
}

/* Whether the writer may use everything before `end`. */
static inline bool ring_is_free_until(struct ring_writer *writer, uint64_t end)
{
    /* Acquire: pairs with the release in ring_report(). */
    if (end > writer->limit)
        writer->limit =
            atomic_load_explicit(&writer->ring->consumed, memory_order_acquire) + writer->mask + 1;
    return end <= writer->limit;
}

static inline bool ring_wipe_until(struct ring_writer *writer, uint64_t end)
{
    if (!ring_is_free_until(writer, end))
        return false;
    struct ring *ring = writer->ring;
    uint64_t mask = writer->mask;
    uint64_t line = writer->wiped;
    for (; line < end; line += CACHE_LINE)
        atomic_store_explicit(record_at(ring, line, mask), 0, memory_order_relaxed);
    writer->wiped = line;
    return true;
}

/* Where the next record's header and payload go. */
ALWAYS_INLINE char *ring_content(const struct ring_writer *writer)
{
    return (char *)record_at(writer->ring, writer->position, writer->mask) + RECORD_WORD_BYTES;
}

/* The same if there is room for a record of `bytes`, or NULL. */
static inline char *ring_reserve(struct ring_writer *writer, size_t bytes)
{
    return ring_wipe_until(writer, writer->position + bytes + CACHE_LINE) ? ring_content(writer)
                                                                          : NULL;
}

/* The caller then wakes the reader. */
ALWAYS_INLINE void record_publish(char *content, struct record record)
{
    atomic_store_explicit((_Atomic uint64_t *)(content - RECORD_WORD_BYTES),
                          (union record_word){record}.bits, memory_order_release);
}

/* Moves past a published record, and gets ready for more like it. */
static inline void ring_move_on(struct ring_writer *writer, size_t bytes)
{
    uint64_t position = writer->position = position_after(writer->position, bytes, writer->mask);
    if (writer->wiped <= position + bytes + WIPE_MARGIN)
        ring_wipe_until(writer, position + bytes + WIPE_MARGIN + WIPE_BATCH);
    writer->easy_limit =
        smaller((int64_t)writer->wiped - WIPE_MARGIN, (int64_t)(position | writer->mask) + 1);
}

/* The next record's content, or NULL. Acquire: pairs with the release in record_publish(). */
ALWAYS_INLINE const char *ring_peek(const struct ring_reader *reader, struct record *record)
{
    _Atomic uint64_t *place = record_at(reader->ring, reader->position, reader->mask);
    union record_word word = {.bits = atomic_load_explicit(place, memory_order_acquire)};
    *record = word.record;
    return word.bits ? (char *)place + RECORD_WORD_BYTES : NULL;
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
