/* The way that most receives of short messages go: straight from the sender's ring, with no poll
 * and no handler. All of it runs solo, so it takes no locks; what it cannot do goes the general
 * way. */
#include "message/receive.h"

#include "transport/shm/shm.h"

enum {
    RING_WATCH_LOADS = 1500, /* about a microsecond, during which nothing else is polled */
    RECEIVES_PER_POLL = 128, /* a run of direct receives must not starve everything else */
};

static int receives_since_poll;

ALWAYS_INLINE bool is_counted(const struct object *owner)
{
    return owner && owner->destroy;
}

ALWAYS_INLINE bool try_to_post(void *buffer, int64_t count, const struct datatype *type, int rank,
                               int tag, const struct team *team, struct request **request)
{
    struct matcher *matcher = team->matcher;
    struct object *owner = team->owner;
    if (UNLIKELY(!type->contiguous || rank == MPI_PROC_NULL || queue_first(&matcher->messages) ||
                 !receive_pool.shards->free))
        return false;
    struct receive *receive = pool_take_from(receive_pool.shards, sizeof *receive);
    pooled_request_reset(&receive->request, &receive_kind, owner);
    if (is_counted(owner))
        solo_count_add(&owner->references, 1);
    receive->data = (struct data){datatype_first_byte(type, buffer), NULL, count * type->size};
    receive->team = team;
    receive->is_queued = true;
    receive->is_blocking = false;
    receive->entry.source = rank;
    receive->entry.tag = tag;
    queue_append(&matcher->receives, &receive->entry);
    *request = &receive->request;
    return true;
}

int message_start_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                          struct team *team, struct request **request)
{
    if (LIKELY(solo_try())) {
        bool posted = try_to_post(buffer, count, type, rank, tag, team, request);
        solo_end();
        if (LIKELY(posted))
            return MPI_SUCCESS;
    }
    return receive_start_slowly(buffer, count, type, rank, tag, team, request);
}

ALWAYS_INLINE struct ring_reader *ring_from(int rank, const struct team *team)
{
    const struct peer *peer = rank >= 0 ? peer_if_built(rank_map_index(&team->map, rank)) : NULL;
    return peer ? peer->incoming : NULL;
}

ALWAYS_INLINE const char *watch(const struct ring_reader *reader, int64_t capacity,
                                struct record *record)
{
    const char *content = ring_peek(reader, record);
    if (content || capacity > SHM_WHOLE_PAYLOAD || job.crowded || !outbox_is_empty())
        return content;
    for (int loads = RING_WATCH_LOADS; !content && loads; loads--)
        content = ring_peek(reader, record);
    return content;
}

static NEVER_INLINE void settle_with_sender(struct ring_reader *reader)
{
    if (reader->position >= reader->next_report)
        shm_report(reader);
    if (atomic_load_explicit(&reader->peer->credit_owed, memory_order_relaxed) >= credit_batch)
        credit_send(reader->peer);
}

static NEVER_INLINE void copy_long_payload(char *buffer, struct peer *from, struct record record)
{
    copy_bulk(buffer, shm_payload(from, record), record.length);
    shm_payload_read(from, record);
}

/* Takes the ring's next record if it is a whole message that fits. The caller knows that no other
 * receive comes before this one, and that no message waits for it. */
ALWAYS_INLINE bool take(struct ring_reader *reader, char *buffer, int64_t capacity, int tag,
                        const struct team *team, struct status *status)
{
    if (UNLIKELY(++receives_since_poll == RECEIVES_PER_POLL)) {
        receives_since_poll = 0;
        return false;
    }
    struct record record;
    const struct envelope *envelope = (const struct envelope *)watch(reader, capacity, &record);
    int64_t bytes = record.length;
    if (UNLIKELY(!envelope || record.handler != HANDLER_EAGER ||
                 envelope->context != team->context || bytes > capacity ||
                 (envelope->tag != tag && tag != MPI_ANY_TAG)))
        return false;
    status_set(status, envelope->source, envelope->tag, bytes);
    bool is_inline = record.stowage == IN_RECORD;
    bool must_report =
        ring_advance(reader, record_bytes(sizeof *envelope + (is_inline ? bytes : 0)));
    int owed = solo_count_add(&reader->peer->credit_owed, (int)bytes + CREDIT_PER_MESSAGE);
    if (LIKELY(is_inline))
        copy_bytes(buffer, envelope + 1, bytes);
    else
        copy_long_payload(buffer, reader->peer, record);
    if (UNLIKELY(must_report || owed >= credit_batch))
        settle_with_sender(reader);
    return true;
}

int message_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                    struct team *team, struct status *status)
{
    if (LIKELY(type->contiguous && solo_try())) {
        const struct matcher *matcher = team->matcher;
        struct ring_reader *reader = ring_from(rank, team);
        bool received =
            reader && !queue_first(&matcher->receives) && !queue_first(&matcher->messages) &&
            take(reader, datatype_first_byte(type, buffer), count * type->size, tag, team, status);
        solo_end();
        if (LIKELY(received))
            return MPI_SUCCESS;
    }
    return receive_slowly(buffer, count, type, rank, tag, team, status);
}

ALWAYS_INLINE bool finish(struct receive *receive, struct status *status)
{
    struct request *request = &receive->request;
    struct object *owner = request->owner;
    bool is_last_user =
        is_counted(owner) && atomic_load_explicit(&owner->references, memory_order_relaxed) == 1;
    if (UNLIKELY(is_last_user || receive->data.type))
        return false;

    if (receive->is_queued && !receive->entry.order.previous) {
        struct ring_reader *reader = ring_from(receive->entry.source, receive->team);
        if (!reader || !take(reader, receive->data.base, receive->data.bytes, receive->entry.tag,
                             receive->team, status))
            return false;
        queue_remove(&receive->team->matcher->receives, &receive->entry);
    } else if (request_is_complete(request) && !request->status.error &&
               !request->status.cancelled) {
        status_set(status, request->status.source, request->status.tag, request->status.bytes);
    } else {
        return false;
    }
    if (is_counted(owner))
        solo_count_add(&owner->references, -1);
    request->object.kind = OBJECT_FREED;
    pool_give_back_solo(receive, sizeof *receive);
    return true;
}

int receives_finish_directly(int count, struct request **requests, struct status *statuses)
{
    if (!solo_try())
        return 0;
    int done = 0;
    while (done < count && requests[done] && requests[done]->kind == &receive_kind &&
           finish((struct receive *)requests[done], statuses ? &statuses[done] : NULL))
        requests[done++] = NULL;
    solo_end();
    return done;
}
