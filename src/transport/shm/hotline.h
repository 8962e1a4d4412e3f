/* The hotline: one cache line on which two processes that take turns pass brief messages.
 *
 * A ring's line crosses between the cores twice for a record: the writer takes it from the polling
 * reader, who takes it back. A line that is polled with a write stays the poller's own, so the
 * answer goes into it at no cost, and it crosses once. That loses where both send at once, so each
 * record has a number, one more than that of the latest record heard, which shows whose turn it is.
 *
 * After two brief records in turn, a record promises that the next will be announced on the line,
 * with a copy if it is brief too and has the same subject. The ring still has every record, and a
 * reader may ignore the line. */
#pragma once

#include "transport/peer.h"

enum { HOTLINE_WORDS = 3, HOTLINE_PAYLOAD = HOTLINE_WORDS * sizeof(uint64_t) };

/* In a record's `turn`. */
enum { TURN_NUMBER = 3, TURN_PROMISES = 4 };

/* A stamp has a tag, the record's line in the ring, its turn and its length. It is 0 while the copy
 * changes. */
enum {
    STAMP_TURN_SHIFT = 5,
    STAMP_LINE_SHIFT = 8,
    STAMP_TAG_SHIFT = 32,
    STAMP_NOT_COPIED = (1 << STAMP_TURN_SHIFT) - 1, /* in place of the length */
};

/* A brief message, but for its subject. */
struct brief {
    uint64_t payload[HOTLINE_WORDS];
    int32_t tag;
    uint8_t length, turn;
};

/* Both directions use the line in the senior's segment. Whoever makes or reads a promise knows both
 * rings. */
ALWAYS_INLINE _Atomic uint64_t *hotline_half(const struct peer *peer, bool is_own)
{
    bool is_senior = peer->turns.is_senior;
    return (is_senior ? peer->incoming->ring : peer->ring.ring)->hotline[is_senior == is_own];
}

ALWAYS_INLINE uint32_t stamp_line(uint64_t position)
{
    return (uint32_t)(position / CACHE_LINE << STAMP_LINE_SHIFT);
}

/* If so, the next record was not promised, and makes no promise. */
ALWAYS_INLINE bool hotline_is_quiet(const struct peer *peer)
{
    return !(peer->turns.in_turn & 7);
}

ALWAYS_INLINE bool hotline_was_promised(const struct peer *peer)
{
    return (peer->turns.in_turn & 6) == 6;
}

/* Sends the reader to the ring for the record at the writer's position. */
ALWAYS_INLINE void hotline_refer(const struct peer *peer)
{
    atomic_store_explicit(hotline_half(peer, true),
                          stamp_line(peer->ring.position) | STAMP_NOT_COPIED, memory_order_release);
}

/* Follows the publishing of any record but a brief one. */
ALWAYS_INLINE void hotline_fall_silent(struct peer *peer)
{
    if (UNLIKELY(hotline_was_promised(peer)))
        hotline_refer(peer);
    peer->turns.in_turn = 0;
}

/* Starts a brief record, and returns its turn. A first promise replaces the old
 * stamp, whose line might come round again. */
ALWAYS_INLINE uint8_t hotline_take_turn(const struct peer *peer)
{
    bool promises = (peer->turns.in_turn & 3) == 3;
    if (UNLIKELY(promises && !hotline_was_promised(peer)))
        hotline_refer(peer);
    return peer->turns.number | (promises ? TURN_PROMISES : 0);
}

ALWAYS_INLINE uint64_t word_at(const char *bytes, size_t index)
{
    uint64_t word = 0;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return word;
}

/* Comes next, before the publishing. Releases: pair with the acquires in hotline_read(). */
ALWAYS_INLINE void hotline_pass(struct peer *peer, uint64_t subject, int32_t tag, uint8_t turn,
                                const void *payload, size_t length)
{
    struct turns *turns = &peer->turns;
    if (hotline_was_promised(peer) && LIKELY(subject == turns->sent_subject)) {
        _Atomic uint64_t *half = hotline_half(peer, true);
        uint64_t stamp = (uint64_t)tag << STAMP_TAG_SHIFT | stamp_line(peer->ring.position) |
                         (unsigned)turn << STAMP_TURN_SHIFT | length;
        /* All is ready first, since the peer may take the line between two stores. */
        uint64_t first = word_at(payload, 0), second = word_at(payload, 1),
                 third = word_at(payload, 2);
        atomic_store_explicit(&half[0], 0, memory_order_release);
        atomic_store_explicit(&half[1], first, memory_order_release);
        atomic_store_explicit(&half[2], second, memory_order_release);
        atomic_store_explicit(&half[3], third, memory_order_release);
        atomic_store_explicit(&half[0], stamp, memory_order_release);
    } else if (hotline_was_promised(peer)) {
        hotline_refer(peer);
    }
    turns->sent_subject = subject;
    turns->in_turn <<= 1;
}

/* For a solo reader that has just moved past a record. */
ALWAYS_INLINE void hotline_hear(const struct ring_reader *reader, uint64_t subject, uint8_t turn,
                                size_t length)
{
    struct turns *turns = &reader->peer->turns;
    bool is_in_turn = length <= HOTLINE_PAYLOAD && !((turn - turns->number - 1) & TURN_NUMBER);
    turns->in_turn = (turns->in_turn & ~1) | is_in_turn;
    turns->number = (turn + 1) & TURN_NUMBER;
    if (turn & TURN_PROMISES) {
        turns->promised = reader->position;
        turns->heard_subject = subject;
    }
}

/* The same after several records in a row, which cannot have been in turn. */
ALWAYS_INLINE void hotline_hear_stream(struct peer *peer)
{
    peer->turns.in_turn &= ~1;
}

ALWAYS_INLINE bool hotline_will_bring(const struct ring_reader *reader, uint64_t subject)
{
    const struct turns *turns = &reader->peer->turns;
    return turns->promised == reader->position && turns->heard_subject == subject;
}

/* Waits a moment for the promised record. False if it must be sought in the ring. */
ALWAYS_INLINE bool hotline_read(const struct ring_reader *reader, struct brief *brief)
{
    struct peer *peer = reader->peer;
    _Atomic uint64_t *half = hotline_half(peer, false);
    uint32_t line = stamp_line(reader->position);
    half += holdoff_wait(peer->turns.holdoff);
    for (int polls = 0; polls < OWNING_POLLS; polls++) {
        /* The loads come before any branch, since the peer may take the line back at once. */
        uint64_t stamp = load_and_own(&half[0]);
        brief->payload[0] = atomic_load_explicit(&half[1], memory_order_acquire);
        brief->payload[1] = atomic_load_explicit(&half[2], memory_order_acquire);
        brief->payload[2] = atomic_load_explicit(&half[3], memory_order_acquire);
        bool is_whole = atomic_load_explicit(&half[0], memory_order_relaxed) == stamp;
        int32_t ahead = (int32_t)((uint32_t)stamp - line) >> STAMP_LINE_SHIFT;
        if (LIKELY(stamp) && LIKELY(ahead >= 0)) {
            holdoff_learn(&peer->turns.holdoff, polls);
            brief->tag = (int32_t)(stamp >> STAMP_TAG_SHIFT);
            brief->turn = (uint8_t)stamp >> STAMP_TURN_SHIFT;
            brief->length = stamp & STAMP_NOT_COPIED;
            return LIKELY(is_whole) && LIKELY(!ahead) && LIKELY(brief->length != STAMP_NOT_COPIED);
        }
        half += wait_cycles(CYCLES_BETWEEN_POLLS);
    }
    return false;
}
