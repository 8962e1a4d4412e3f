/* The way that most receives of short messages go: straight from the sender's fast box, with no
 * poll and no handler. All of it runs under the bias, so it takes no locks; what it cannot do goes
 * the general way. */
#include "message/direct.h"

#include "message/virtual_endpoint.h"

enum {
    WATCH_LOADS = 1500,      /* about a microsecond, during which nothing else is polled */
    RECEIVES_PER_POLL = 512, /* a run of direct receives must not starve everything else */
    SHORTEST_RUN = 4,
    LONGEST_RUN = 256,
};

static int receives_since_poll;

int message_start_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                          struct team *team, struct request **request)
{
    return direct_start_receive(buffer, count, type, rank, tag, team, request);
}

ALWAYS_INLINE struct fastbox_reader *fastbox_from(int rank, const struct team *team)
{
    const struct peer *peer = rank >= 0 ? peer_if_built(rank_map_index(&team->map, rank)) : NULL;
    return peer ? peer->fastbox_in : NULL;
}

/* Whether the record is a whole message that such a receive takes. */
ALWAYS_INLINE bool fits(struct record record, const struct envelope *envelope, uint64_t context,
                        int rank, int tag, int64_t capacity)
{
    return record.storage == PAYLOAD_INLINE && record.handler == HANDLER_EAGER &&
           record.length <= capacity && envelope->context == context &&
           receive_accepts(rank, tag, envelope->source, envelope->tag);
}

/* Counts `messages` with that many bytes in all as received. */
ALWAYS_INLINE void owe_credit(struct peer *peer, int messages, int bytes)
{
    if (UNLIKELY(biased_count_add(&peer->credit_owed, bytes + messages * CREDIT_PER_MESSAGE) >=
                 credit_batch))
        credit_send(peer);
}

/* Takes the next record if it fits. The caller knows that no other receive comes before this one,
 * and that no message waits for it. */
ALWAYS_INLINE bool take(struct fastbox_reader *reader, void *address, int64_t capacity, int rank,
                        int tag, const struct team *team, bool expects_more, struct status *status)
{
    if (UNLIKELY(++receives_since_poll == RECEIVES_PER_POLL)) {
        receives_since_poll = 0;
        return false;
    }
    struct record record;
    const struct envelope *envelope = fastbox_peek(reader, &record);
    if (!envelope && capacity <= AM_SURE_PAYLOAD && !job.crowded && !endpoint_has_backlog() &&
        !endpoint.virtual_endpoints)
        for (int loads = WATCH_LOADS; !envelope && loads; loads--)
            envelope = fastbox_peek(reader, &record);
    if (UNLIKELY(!envelope || !fits(record, envelope, team->context, rank, tag, capacity) ||
                 team->matcher->has_failed))
        return false;
    status_set(status, envelope->source, envelope->tag, record.length);
    size_t bytes = record_bytes(sizeof *envelope + record.length);
    if (expects_more && bytes > CACHE_LINE)
        fastbox_prefetch(reader, CACHE_LINE, 2 * bytes);
    copy_short(address, envelope + 1, record.length);
    fastbox_consume(reader, bytes);
    owe_credit(reader->peer, 1, record.length);
    return true;
}

int message_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                    struct team *team, struct status *status)
{
    if (LIKELY(type->contiguous && biased_try())) {
        const struct matcher *matcher = team->matcher;
        struct fastbox_reader *reader = fastbox_from(rank, team);
        bool received = reader && !queue_first(&matcher->receives) &&
                        !queue_first(&matcher->messages) &&
                        take(reader, datatype_first_byte(type, buffer), count * type->size, rank,
                             tag, team, false, status);
        biased_end();
        if (LIKELY(received))
            return MPI_SUCCESS;
    }
    return receive_slowly(buffer, count, type, rank, tag, team, status);
}

ALWAYS_INLINE void retire(struct receive *receive)
{
    receive->request.object.kind = OBJECT_FREED;
    pool_give_back_biased(receive, sizeof *receive);
}

/* Sets `from` if the message came straight from a fast box. */
ALWAYS_INLINE bool finish(struct receive *receive, struct status *status,
                          struct fastbox_reader **from)
{
    struct request *request = &receive->request;
    struct object *owner = request->owner;
    bool is_last_user =
        is_counted(owner) && atomic_load_explicit(&owner->references, memory_order_relaxed) == 1;
    if (UNLIKELY(is_last_user || !receive->buffer.type->contiguous))
        return false;

    if (receive->is_queued && !receive->entry.order.previous) {
        struct fastbox_reader *reader = *from = fastbox_from(receive->entry.source, receive->team);
        if (!reader ||
            !take(reader, receive->buffer.address, receive->buffer.count, receive->entry.source,
                  receive->entry.tag, receive->team, receive->entry.order.next, status))
            return false;
        queue_remove(&receive->team->matcher->receives, &receive->entry);
    } else if (request_is_complete(request) && !request->status.error &&
               !request->status.cancelled) {
        status_set(status, request->status.source, request->status.tag, request->status.bytes);
    } else {
        return false;
    }
    if (is_counted(owner))
        biased_count_add(&owner->references, -1);
    retire(receive);
    return true;
}

/* Finishes requests for as long as they are the team's next receives, and the fast box has a
 * one-line message for each. The queue, the credit and the owner are brought up to date once, at
 * the end. */
static NEVER_INLINE int finish_run(struct fastbox_reader *reader, const struct team *team, int most,
                                   struct request **requests, struct status *statuses)
{
    struct queue *queue = &team->matcher->receives;
    struct queue_entry *entry = queue_first(queue);
    struct object *owner = is_counted(team->owner) ? team->owner : NULL;
    if (!entry || entry->sequence < queue->hashed_until)
        return 0;
    if (owner) /* the last reference goes the general way */
        most = (int)smaller(most, atomic_load(&owner->references) - 1);
    struct fastbox_reader at = *reader;
    uint64_t context = team->context;
    int done = 0, bytes = 0;
    for (; done < most && entry; done++, entry = (struct queue_entry *)entry->order.next) {
        struct receive *receive = CONTAINER_OF(entry, struct receive, entry);
        struct record record;
        const struct envelope *envelope = fastbox_peek(&at, &record);
        if (UNLIKELY(
                requests[done] != &receive->request || receive->request.kind != &receive_kind ||
                !receive->buffer.type->contiguous || record.length > ONE_LINE_PAYLOAD ||
                !fits(record, envelope, context, entry->source, entry->tag, receive->buffer.count)))
            break;
        copy_tiny(receive->buffer.address, envelope + 1, record.length);
        status_set(statuses ? &statuses[done] : NULL, envelope->source, envelope->tag,
                   record.length);
        at.position += CACHE_LINE;
        bytes += record.length;
        requests[done] = NULL;
        retire(receive);
    }
    if (!done)
        return 0;
    queue_remove_until(queue, entry, done);
    if (owner)
        biased_count_add(&owner->references, -done);
    reader->position = at.position;
    fastbox_consume(reader, 0);
    owe_credit(reader->peer, done, bytes);
    return done;
}

int receives_finish_directly(int count, struct request **requests, struct status *statuses)
{
    if (!biased_try()) {
        virtual_endpoint_await((struct receive *)requests[0]);
        return 0;
    }
    int done = 0;
    while (done < count && requests[done] && requests[done]->kind == &receive_kind) {
        struct receive *receive = (struct receive *)requests[done];
        struct fastbox_reader *reader = NULL;
        if (!finish(receive, statuses ? &statuses[done] : NULL, &reader)) {
            receive->is_blocking = done == count - 1; /* the caller now waits for this alone */
            break;
        }
        requests[done++] = NULL;
        if (reader && count - done >= SHORTEST_RUN)
            done += finish_run(reader, receive->team, (int)smaller(count - done, LONGEST_RUN),
                               &requests[done], statuses ? &statuses[done] : NULL);
    }
    biased_end();
    return done;
}
