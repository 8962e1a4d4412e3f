/* Writing parcels: a short payload inside its record, a long one in the spool. */
#include "transport/shm/spool.h"

#include "base/copy.h"

enum {
    RECORDS_BEFORE_RING = 12, /* more than start-up and a few collectives send */
    LONGEST_PAYLOAD = 16 << 10,
    PREFETCH_LIMIT = 4 << 10,
};

/* Reserves a record in the peer's ring if it has one, else in its inbox. Returns where the parcel's
 * header goes, or NULL. */
static char *reserve(struct peer *peer, struct shm_link *link, size_t content)
{
    if (peer->ring.ring)
        return ring_reserve(&peer->ring, record_bytes(content));

    struct origin origin = {{job.id, job.rank}, shm_segment.name};
    if (!inbox_claim(&link->inbox, &link->header->inbox_claims,
                     record_bytes(sizeof origin + content)))
        return NULL;
    link->inbox_records++;
    return (char *)memcpy(ring_content(&link->inbox), &origin, sizeof origin) + sizeof origin;
}

static void publish(struct peer *peer, struct shm_link *link, struct record record, size_t content)
{
    record_publish(ring_content(peer->ring.ring ? &peer->ring : &link->inbox), record);
    if (peer->ring.ring)
        ring_move_on(&peer->ring, record_bytes(content));
    sleeper_wake(link->inbox.reader);
}

/* The announcement follows this sender's other records in the inbox, which keeps their order. */
static void move_to_ring_if_busy(struct peer *peer, struct shm_link *link)
{
    struct shm_header *header = link->header;
    if (!link->claimed_ring && link->inbox_records >= RECORDS_BEFORE_RING &&
        atomic_load(&header->rings_claimed) < header->ring_count) {
        unsigned ring = atomic_fetch_add(&header->rings_claimed, 1);
        link->claimed_ring = ring < header->ring_count ? (int)ring + 1 : 0;
    }
    uint64_t queue = link->claimed_ring;
    char *content = queue ? reserve(peer, link, sizeof queue) : NULL;
    if (!content)
        return;
    memcpy(content, &queue, sizeof queue);
    publish(peer, link,
            (struct record){.handler = HANDLER_MOVED_TO_RING, .header_length = sizeof queue},
            sizeof queue);
    peer->ring = ring_writer_of(queue_at(header, queue), header->queue_bytes, &header->sleeper);
}

static NEVER_INLINE void stream_payload(const struct parcel *parcel, char *destination)
{
    _Alignas(CACHE_LINE) char packed[LONGEST_PAYLOAD];
    if (parcel->fill)
        parcel->fill(parcel, packed);
    copy_streaming(destination, parcel->fill ? packed : parcel->payload, parcel->length);
}

static void write_payload(const struct parcel *parcel, char *destination)
{
    if (parcel->fill)
        parcel->fill(parcel, destination);
    else
        copy_bytes(destination, parcel->payload, parcel->length);
}

static enum outcome send_inline(struct peer *peer, struct shm_link *link, struct parcel *parcel,
                                size_t length)
{
    char *header = reserve(peer, link, parcel->header_length + length);
    if (!header)
        return OUTCOME_RETRY;
    parcel->length = length;
    write_payload(parcel, header + parcel->header_length);
    memcpy(header, parcel->header, parcel->header_length);
    publish(peer, link,
            (struct record){.handler = parcel->handler,
                            .header_length = parcel->header_length,
                            .length = length},
            parcel->header_length + length);
    return OUTCOME_DONE;
}

static enum outcome send_spooled(struct peer *peer, struct shm_link *link, struct parcel *parcel,
                                 struct loan loan)
{
    char *header = reserve(peer, link, parcel->header_length);
    if (!header) {
        spool_give_back(own_header(), loan.offset);
        return OUTCOME_RETRY;
    }
    bool is_last = loan.length == parcel->length;
    bool is_far = link_is_far(link);
    char *payload = spool_of(own_header()) + loan.offset;
    parcel->length = loan.length;
    if (is_far)
        stream_payload(parcel, payload);
    else
        write_payload(parcel, payload);
    memcpy(header, parcel->header, parcel->header_length);
    publish(peer, link,
            (struct record){.handler = parcel->handler,
                            .header_length = parcel->header_length,
                            .length = loan.length,
                            .spooled = loan.offset / CACHE_LINE + 1},
            parcel->header_length);

    /* The sender probably waits now, and its next message is probably like this one. */
    if (is_last && !is_far) {
        char *next = payload + round_up(loan.length, CACHE_LINE);
        char *end =
            next + smaller(smaller(PREFETCH_LIMIT, (int64_t)loan.length), (int64_t)loan.free_after);
        for (; next < end; next += CACHE_LINE)
            prefetch_for_writing(next);
    }
    return OUTCOME_DONE;
}

enum outcome shm_send(struct peer *peer, struct parcel *parcel)
{
    struct shm_link *link = shm_link_of(peer);
    if (!peer->ring.ring)
        move_to_ring_if_busy(peer, link);
    if (parcel->length <= SHM_INLINE_PAYLOAD)
        return send_inline(peer, link, parcel, parcel->length);

    struct loan loan = spool_borrow(link, smaller((int64_t)parcel->length, LONGEST_PAYLOAD));
    if (loan.length)
        return send_spooled(peer, link, parcel, loan);
    /* When other peers hold the whole spool, go on without: they may be computing for long. */
    if (loan.soon || parcel->least > SHM_INLINE_PAYLOAD)
        return OUTCOME_RETRY;
    return send_inline(peer, link, parcel, SHM_INLINE_PAYLOAD);
}
