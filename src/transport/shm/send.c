/* Writing parcels: a short payload inside its record, a long one in a shuttle or the spool. */
#include "transport/shm/hotline.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include "base/copy.h"
#include "base/report.h"
#include "base/spill.h"

enum { RECORDS_BEFORE_RING = 12 }; /* more than start-up and a few collectives send */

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
    if (peer->ring.ring) {
        record_publish(ring_content(&peer->ring), record);
        hotline_fall_silent(peer);
        ring_move_on(&peer->ring, record_bytes(content));
    } else {
        record_publish(ring_content(&link->inbox), record);
    }
    sleeper_wake(link->inbox.reader);
}

/* The announcement follows this sender's other records in the inbox, which keeps their order. */
static void move_to_ring_if_busy(struct peer *peer, struct shm_link *link)
{
    struct shm_header *header = link->header;
    if (!link->claimed_ring && link->inbox_records >= RECORDS_BEFORE_RING) {
        int ring = __builtin_ffsll((long long)~atomic_load(&header->rings_claimed));
        uint64_t bit = ring && ring <= (int)header->ring_count ? UINT64_C(1) << (ring - 1) : 0;
        if (bit && !(atomic_fetch_or(&header->rings_claimed, bit) & bit))
            link->claimed_ring = ring;
    }
    uint64_t queue = link->claimed_ring;
    char *content = queue ? reserve(peer, link, sizeof queue) : NULL;
    if (!content)
        return;
    memcpy(content, &queue, sizeof queue);
    publish(peer, link,
            (struct record){.stowage = IN_RECORD,
                            .handler = HANDLER_MOVED_TO_RING,
                            .header_length = sizeof queue},
            sizeof queue);
    peer->ring = ring_writer_of(queue_at(header, queue), header->queue_bytes, &header->sleeper);
    peer->turns.in_turn = 0;
}

static NEVER_INLINE void stream_payload(struct parcel *parcel, size_t length, char *destination)
{
    parcel->length = length;
    _Alignas(CACHE_LINE) char packed[SHM_WHOLE_PAYLOAD];
    if (parcel->fill)
        parcel->fill(parcel, packed);
    copy_streaming(destination, parcel->fill ? packed : parcel->payload, parcel->length);
}

/* Finishes a record whose payload is in place. */
static enum outcome seal(struct peer *peer, struct shm_link *link, const struct parcel *parcel,
                         char *header, enum stowage stowage, unsigned place)
{
    copy_bytes(header, parcel->header, parcel->header_length);
    publish(peer, link,
            (struct record){.stowage = stowage,
                            .handler = parcel->handler,
                            .header_length = parcel->header_length,
                            .length = parcel->length,
                            .place = place},
            parcel->header_length + (stowage == IN_RECORD ? parcel->length : 0));
    if (parcel->length >= SHORTEST_SPILLED)
        spill_when_idle();
    return OUTCOME_DONE;
}

static void write_payload(struct parcel *parcel, size_t length, char *destination)
{
    parcel->length = length;
    if (parcel->fill)
        parcel->fill(parcel, destination);
    else
        copy_from_buffer(destination, parcel->payload, length, parcel->total);
}

static enum outcome send_inline(struct peer *peer, struct shm_link *link, struct parcel *parcel,
                                size_t length)
{
    char *header = reserve(peer, link, parcel->header_length + length);
    if (!header)
        return OUTCOME_RETRY;
    write_payload(parcel, length, header + parcel->header_length);
    return seal(peer, link, parcel, header, IN_RECORD, 0);
}

/* For a peer with a ring, where reserving a record binds the writer to nothing. */
static bool sent_in_shuttle(struct peer *peer, struct shm_link *link, struct parcel *parcel,
                            size_t length)
{
    struct shuttle shuttle;
    char *header = reserve(peer, link, parcel->header_length);
    if (!header || !shuttles_take(link, length, &shuttle))
        return false;
    write_payload(parcel, length,
                  (char *)(shuttle.is_own ? own_header() : link->header) +
                      shuttle_offset(shuttle.number));
    seal(peer, link, parcel, header, shuttle.is_own ? IN_SENDERS_SHUTTLE : IN_READERS_SHUTTLE,
         shuttle.number);
    return true;
}

static enum outcome send_in_spool(struct peer *peer, struct shm_link *link, struct parcel *parcel,
                                  struct loan loan)
{
    char *header = reserve(peer, link, parcel->header_length);
    if (!header) {
        spool_give_back(own_header(), loan.offset);
        return OUTCOME_RETRY;
    }
    char *payload = spool_of(own_header()) + loan.offset;
    if (link_is_far(link)) {
        stream_payload(parcel, loan.length, payload);
    } else if (parcel->fill || parcel->total >= LONG_BUFFER_BYTES) {
        write_payload(parcel, loan.length, payload);
    } else { /* unlike a shuttle's, these lines are still their last reader's */
        parcel->length = loan.length;
        copy_across_cores(payload, parcel->payload, loan.length);
    }
    return seal(peer, link, parcel, header, IN_SPOOL, loan.offset / CACHE_LINE);
}

/* Two halves overlap the two copies better than a whole piece and a short rest. */
static size_t length_to_take(const struct parcel *parcel)
{
    if (parcel->length <= SHM_WHOLE_PAYLOAD)
        return parcel->length;
    bool is_first_of_two =
        parcel->length == parcel->total && parcel->length < 2 * (size_t)SHM_WHOLE_PAYLOAD;
    return is_first_of_two ? round_up(parcel->length - parcel->length / 2, CACHE_LINE)
                           : SHM_WHOLE_PAYLOAD;
}

/* One that left in good order has received all that it wanted. */
static COLD enum outcome send_to_ended(const struct shm_link *link, const struct parcel *parcel)
{
    char who[160];
    if (link->fate == PEER_HAS_LEFT || parcel_is_expendable(parcel->handler))
        return OUTCOME_DONE;
    peer_describe(link->peer, who, sizeof who);
    report_lost_peer("cannot send to %s, which has ended", who);
}

enum outcome shm_send(struct peer *peer, struct parcel *parcel)
{
    struct shm_link *link = shm_link_of(peer);
    if (UNLIKELY(link->fate != PEER_LIVES))
        return send_to_ended(link, parcel);
    if (!peer->ring.ring)
        move_to_ring_if_busy(peer, link);
    size_t length = length_to_take(parcel);
    if (length > SHM_INLINE_PAYLOAD && link->shuttles && peer->ring.ring &&
        parcel->total <= LONGEST_BY_SHUTTLES && sent_in_shuttle(peer, link, parcel, length))
        return OUTCOME_DONE;
    if (length <= SHM_INLINE_PAYLOAD)
        return send_inline(peer, link, parcel, length);

    struct loan loan = spool_borrow(link, length);
    if (loan.length)
        return send_in_spool(peer, link, parcel, loan);
    /* When other peers hold the whole spool, go on without: they may be computing for long. */
    if (loan.soon || parcel->least > SHM_INLINE_PAYLOAD)
        return OUTCOME_RETRY;
    return send_inline(peer, link, parcel, SHM_INLINE_PAYLOAD);
}
