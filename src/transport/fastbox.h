/* A fast box: a queue of records in memory, from one process to another. A transport may give a
 * peer one in either direction. The message layer then bypasses that transport for short messages,
 * by reserve and commit, and by peek and consume. Records and active messages keep one order.
 *
 * A record starts on a cache line with one word, which is stored last; an active message's header
 * and payload follow. The reader polls that word, so a small active message costs one line's
 * hand-over.
 *
 * Positions count bytes for ever; the queue's size is a power of two. A record that starts near the
 * end runs on into spare room after it, and the next starts the next lap.
 *
 * Old payload cannot pass for a record: the writer zeroes the first word of each line before the
 * reader can get there. It does so a few lines ahead, many at once and just after publishing, which
 * also takes those lines from the reader's cache together and while nobody waits for them. */
#pragma once

#include "hardware/processor.h"
#include "progress/sleeper.h"
#include "transport/transport.h"

enum {
    RECORD_WORD_BYTES = 8,
    APART = 2 * CACHE_LINE, /* processors fetch lines in pairs */
};

struct fastbox {
    _Alignas(APART) _Atomic uint64_t consumed; /* the reader's position, told in batches */
    _Alignas(APART) char records[];
};

/* Any other storage is the transport's own, and only its poll can read such a record. */
enum { PAYLOAD_INLINE = 1 };

struct record {
    uint8_t storage; /* never 0, which marks a record still to come */
    uint8_t handler;
    uint16_t header_length, length;
    uint16_t place; /* the transport's own */
};

_Static_assert(sizeof(struct record) == RECORD_WORD_BYTES, "a record's word is one atomic store");

union record_word {
    struct record record;
    uint64_t bits;
};

/* All zeroes is a writer that never has room. */
struct fastbox_writer {
    struct fastbox *box;
    uint64_t position;
    uint64_t mask;       /* the size, less one */
    uint64_t easy_limit; /* a one-line record that starts before this needs no wiping or wrapping */
    struct sleeper *reader;
    uint64_t wiped; /* lines from `position` up to this start with zero */
    uint64_t limit; /* the reader is known to have left everything before this, a lap ago */
};

struct fastbox_reader {
    struct fastbox *box;
    uint64_t position;
    uint64_t next_report;
    uint64_t mask;
    struct peer *peer;
    struct sleeper *writer; /* or NULL */
};

INTERNAL struct fastbox_writer fastbox_absent;

/* No record is longer than this part of the queue, so that unreported progress never blocks one. */
enum { RECORDS_PER_QUEUE = 4 };

/* Lines wiped much further ahead are only taken back by the reader's prefetcher. */
enum { WIPE_MARGIN = CACHE_LINE, WIPE_BATCH = 12 * CACHE_LINE, LINES_OWNED_AHEAD = 8 };

ALWAYS_INLINE size_t record_bytes(size_t content)
{
    return round_up(RECORD_WORD_BYTES + content, CACHE_LINE);
}

ALWAYS_INLINE uint64_t position_after(uint64_t position, size_t bytes, uint64_t mask)
{
    uint64_t next_lap = (position | mask) + 1;
    return position + bytes < next_lap ? position + bytes : next_lap;
}

ALWAYS_INLINE _Atomic uint64_t *record_at(struct fastbox *box, uint64_t position, uint64_t mask)
{
    return (_Atomic uint64_t *)(box->records + (position & mask));
}

static inline struct fastbox_writer fastbox_writer_of(struct fastbox *box, size_t size,
                                                      struct sleeper *reader)
{
    return (struct fastbox_writer){
        .box = box, .mask = size - 1, .reader = reader, .wiped = size, .limit = size};
}

/* Whether the writer may use everything before `end`. */
static inline bool fastbox_is_free_until(struct fastbox_writer *writer, uint64_t end)
{
    /* Acquire: pairs with the release in fastbox_report(). */
    if (end > writer->limit)
        writer->limit =
            atomic_load_explicit(&writer->box->consumed, memory_order_acquire) + writer->mask + 1;
    return end <= writer->limit;
}

static inline bool fastbox_wipe_until(struct fastbox_writer *writer, uint64_t end)
{
    if (!fastbox_is_free_until(writer, end))
        return false;
    struct fastbox *box = writer->box;
    uint64_t mask = writer->mask;
    uint64_t line = writer->wiped;
    for (; line < end; line += CACHE_LINE)
        atomic_store_explicit(record_at(box, line, mask), 0, memory_order_relaxed);
    writer->wiped = line;
    return true;
}

/* Where the next record's header and payload go. */
ALWAYS_INLINE char *fastbox_content(const struct fastbox_writer *writer)
{
    return (char *)record_at(writer->box, writer->position, writer->mask) + RECORD_WORD_BYTES;
}

/* The same if there is room for a record of `bytes`, or NULL. */
static inline char *fastbox_reserve(struct fastbox_writer *writer, size_t bytes)
{
    return fastbox_wipe_until(writer, writer->position + bytes + CACHE_LINE)
               ? fastbox_content(writer)
               : NULL;
}

ALWAYS_INLINE struct record record_inline(enum handler_number handler, size_t header_length,
                                          size_t length)
{
    return (struct record){PAYLOAD_INLINE, handler, header_length, length, 0};
}

ALWAYS_INLINE size_t record_content(struct record record)
{
    return record.header_length + (record.storage == PAYLOAD_INLINE ? record.length : 0U);
}

ALWAYS_INLINE void record_publish(char *content, struct record record)
{
    atomic_store_explicit((_Atomic uint64_t *)(content - RECORD_WORD_BYTES),
                          (union record_word){record}.bits, memory_order_release);
}

/* Copies a reserved record's payload. The reader polls the first line, and would take it back
 * between two visits: it is written last. */
ALWAYS_INLINE void record_fill(char *payload, const char *bytes, size_t length)
{
    size_t room = -(uintptr_t)payload % CACHE_LINE, in_first_line = length < room ? length : room;
    copy_short(payload + in_first_line, bytes + in_first_line, length - in_first_line);
    copy_short(payload, bytes, in_first_line);
}

/* Asks for the next lines side by side, where stores would wait for them one after another. */
ALWAYS_INLINE void fastbox_own_ahead(const struct fastbox_writer *writer)
{
    const char *next = (char *)record_at(writer->box, writer->position, writer->mask);
#pragma GCC unroll 8
    for (size_t line = 0; line < LINES_OWNED_AHEAD; line++)
        prefetch_to_own(next + line * CACHE_LINE);
}

/* Publishes a reserved record, and gets ready for more like it while an answer is awaited. */
static inline void fastbox_commit(struct fastbox_writer *writer, char *content,
                                  struct record record)
{
    size_t bytes = record_bytes(record_content(record));
    record_publish(content, record);
    uint64_t position = writer->position = position_after(writer->position, bytes, writer->mask);
    if (writer->wiped <= position + bytes + WIPE_MARGIN)
        fastbox_wipe_until(writer, position + bytes + WIPE_MARGIN + WIPE_BATCH);
    writer->easy_limit =
        smaller((int64_t)writer->wiped - WIPE_MARGIN, (int64_t)(position | writer->mask) + 1);
    sleeper_wake(writer->reader);
}

/* The same two for a record of one line. This reserve also says no where it would take work. */
ALWAYS_INLINE void *fastbox_reserve_line(const struct fastbox_writer *writer)
{
    return writer->position + CACHE_LINE < writer->easy_limit ? fastbox_content(writer) : NULL;
}

ALWAYS_INLINE void fastbox_commit_line(struct fastbox_writer *writer, void *content,
                                       struct record record)
{
    record_publish(content, record);
    writer->position += CACHE_LINE;
    sleeper_wake(writer->reader);
}

/* The next record's content, or NULL. Acquire: pairs with the release in record_publish(). */
ALWAYS_INLINE const void *fastbox_peek(const struct fastbox_reader *reader, struct record *record)
{
    _Atomic uint64_t *place = record_at(reader->box, reader->position, reader->mask);
    union record_word word = {.bits = atomic_load_explicit(place, memory_order_acquire)};
    *record = word.record;
    return word.bits ? (char *)place + RECORD_WORD_BYTES : NULL;
}

/* Starts to fetch lines that the writer has probably written. */
ALWAYS_INLINE void fastbox_prefetch(const struct fastbox_reader *reader, size_t from, size_t bytes)
{
    for (size_t at = from; at < from + bytes; at += CACHE_LINE)
        prefetch_to_read(record_at(reader->box, reader->position + at, reader->mask));
}

static inline void fastbox_report(struct fastbox_reader *reader)
{
    atomic_store_explicit(&reader->box->consumed, reader->position, memory_order_release);
    reader->next_report = reader->position + (reader->mask + 1) / RECORDS_PER_QUEUE;
    if (reader->writer)
        sleeper_wake(reader->writer);
}

/* Moves past `bytes` of records that have been read. */
ALWAYS_INLINE void fastbox_consume(struct fastbox_reader *reader, size_t bytes)
{
    reader->position = position_after(reader->position, bytes, reader->mask);
    if (UNLIKELY(reader->position >= reader->next_report))
        fastbox_report(reader);
}
