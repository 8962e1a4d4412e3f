/* Writing active messages: a short payload inside its record, a long one in a shuttle or the spool.
 */
#include "transport/shm/allotment.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include "hardware/demote.h"
#include "transport/loss.h"
#include "transport/shm/survival.h"

static char *reserve_in_inbox(struct shm_link *link, size_t content)
{
    struct sender_record origin = {{job.id, job.rank}, shm_segment.name};
    size_t bytes = record_bytes(sizeof origin + content);
    if (link->header->is_guarded ? !guarded_inbox_claim(link, bytes)
                                 : !inbox_claim(&link->inbox, &link->header->inbox_claims, bytes))
        return NULL;
    link->inbox_records++;
    return (char *)memcpy(fastbox_content(&link->inbox), &origin, sizeof origin) + sizeof origin;
}

static void commit_in_inbox(struct shm_link *link, struct record record)
{
    record_publish(fastbox_content(&link->inbox), record);
    if (link->header->is_guarded)
        guarded_inbox_commit(link,
                             record_bytes(sizeof(struct sender_record) + record_content(record)));
    sleeper_wake(link->inbox.reader);
}

/* Reserves a record in the peer's fast box if it has one, else in its inbox. Returns where the
 * header goes, or NULL. */
static char *reserve(struct shm_link *link, size_t content)
{
    return link->fastbox.box ? fastbox_reserve(&link->fastbox, record_bytes(content))
                             : reserve_in_inbox(link, content);
}

/* Finishes a record whose payload is in place. */
static enum outcome commit(struct shm_link *link, const struct active_message *am, char *header,
                           int storage, unsigned place)
{
    struct record record = {storage, am->handler, am->header_length, am->length, place};
    copy_short(header, am->header, am->header_length);
    if (link->fastbox.box)
        fastbox_commit(&link->fastbox, header, record);
    else
        commit_in_inbox(link, record);
    demote_when_idle(am->length);
    return OUTCOME_DONE;
}

bool shm_notify(struct shm_link *link, enum shm_notice notice, uint64_t word)
{
    char *header = reserve_in_inbox(link, sizeof word);
    if (!header)
        return false;
    memcpy(header, &word, sizeof word);
    commit_in_inbox(link, record_inline((enum handler_number)notice, sizeof word, 0));
    return true;
}

static enum outcome send_inline(struct shm_link *link, struct active_message *am, size_t length)
{
    char *header = reserve(link, am->header_length + length);
    if (!header)
        return OUTCOME_RETRY;
    char *payload = header + am->header_length;
    am->length = length;
    if (am->fill)
        am->fill(am, payload);
    else if (length)
        record_fill(payload, am->payload, length);
    return commit(link, am, header, PAYLOAD_INLINE, 0);
}

/* For a peer with a fast box, where reserving a record binds the writer to nothing. */
static bool sent_in_shuttle(struct shm_link *link, struct active_message *am, size_t length)
{
    struct shuttle shuttle;
    char *header = reserve(link, am->header_length);
    if (!header || !shuttles_take(link, length, &shuttle))
        return false;
    fastbox_own_ahead(&link->fastbox);
    char *segment = (char *)(shuttle.is_own ? own_header() : link->header);
    am->length = length;
    am_copy_payload(am, segment + shuttle_offset(shuttle.number), COPY_PLAIN);
    counter_add(&counters.bytes_shuttled, (int64_t)length);
    commit(link, am, header, shuttle.is_own ? IN_SENDERS_SHUTTLE : IN_READERS_SHUTTLE,
           shuttle.number);
    return true;
}

static NEVER_INLINE void pack_past_caches(const struct active_message *am, char *destination)
{
    _Alignas(CACHE_LINE) char packed[SHM_WHOLE_PAYLOAD];
    am->fill(am, packed);
    copy_bytes(destination, packed, am->length, COPY_NON_TEMPORAL);
}

static enum outcome send_in_spool(struct shm_link *link, struct active_message *am,
                                  struct loan loan)
{
    char *header = reserve(link, am->header_length);
    if (!header) {
        spool_give_back(own_header(), loan.offset);
        return OUTCOME_RETRY;
    }
    char *payload = spool_of(own_header()) + loan.offset;
    am->length = loan.length;
    if (loan.is_far && am->fill)
        pack_past_caches(am, payload);
    else
        am_copy_payload(am, payload, loan.is_far ? COPY_NON_TEMPORAL : COPY_ACROSS);
#if defined(__SANITIZE_THREAD__) /* it cannot see the reader's release, in another process */
    atomic_fetch_add(&own_header()->chunks[loan.offset / CHUNK_BYTES].returned, 0);
#endif
    return commit(link, am, header, IN_SPOOL, loan.offset / CACHE_LINE);
}

/* Two halves overlap the two copies better than a whole piece and a short rest. */
static size_t length_to_take(const struct active_message *am)
{
    if (am->length <= SHM_WHOLE_PAYLOAD)
        return am->length;
    bool is_first_of_two = am->length == am->total && am->length < 2 * (size_t)SHM_WHOLE_PAYLOAD;
    return is_first_of_two ? round_up(am->length - am->length / 2, CACHE_LINE) : SHM_WHOLE_PAYLOAD;
}

/* One that left in good order has received all that it wanted. */
static COLD enum outcome send_to_ended(const struct shm_link *link, const struct active_message *am)
{
    char who[160];
    if (link->fate == PEER_HAS_LEFT || peer_is_lost(link->peer) || am_is_expendable(am->handler))
        return OUTCOME_DONE;
    peer_describe(link->peer, who, sizeof who);
    peer_lost(link->peer->name, LOSS_BY_DEATH, "cannot send to %s, which has ended", who);
    return OUTCOME_DONE;
}

enum outcome shm_send(struct peer *peer, struct active_message *am)
{
    struct shm_link *link = shm_link_of(peer);
    if (UNLIKELY(link->fate != PEER_LIVES))
        return send_to_ended(link, am);
    if (!link->fastbox.box)
        allotment_claim_if_busy(link);
    size_t length = length_to_take(am);
    if (length > AM_SURE_PAYLOAD && link->shuttles && link->fastbox.box &&
        am->total <= LONGEST_BY_SHUTTLES && sent_in_shuttle(link, am, length))
        return OUTCOME_DONE;
    if (length <= AM_SURE_PAYLOAD)
        return send_inline(link, am, length);

    struct loan loan = spool_borrow(link, length, am->is_pipelined);
    if (loan.length)
        return send_in_spool(link, am, loan);
    /* When other peers hold the whole spool, go on without: they may be computing for long. */
    if (loan.soon || am->least > AM_SURE_PAYLOAD)
        return OUTCOME_RETRY;
    return send_inline(link, am, AM_SURE_PAYLOAD);
}
