/* The way that most receives of short messages go: straight from the sender's ring, with no poll
 * and no handler. All of it runs solo, so it takes no locks; what it cannot do goes the general
 * way. */
#include "message/direct.h"

#include "base/spill.h"

enum {
    RING_WATCH_LOADS = 1500, /* about a microsecond, during which nothing else is polled */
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

ALWAYS_INLINE struct ring_reader *ring_from(int rank, const struct team *team)
{
    const struct peer *peer = rank >= 0 ? peer_if_built(rank_map_index(&team->map, rank)) : NULL;
    return peer ? peer->incoming : NULL;
}

ALWAYS_INLINE bool may_watch(int64_t capacity)
{
    return capacity <= SHM_WHOLE_PAYLOAD && !job.crowded && outbox_is_empty();
}

ALWAYS_INLINE const char *watch(const struct ring_reader *reader, int64_t capacity,
                                struct record *record)
{
    const char *content = ring_peek(reader, record);
    if (content || !may_watch(capacity))
        return content;
    for (; !content && spill_steps_left; content = ring_peek(reader, record))
        spill_step();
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
    shm_copy_whole(from, buffer, shm_payload(from, record), record.length);
    shm_payload_read(from, record);
}

/* Moves past a message's record, which has been read. */
ALWAYS_INLINE void consume(struct ring_reader *reader, size_t record_length, int64_t bytes,
                           uint8_t turn, uint64_t context)
{
    bool must_report = ring_advance(reader, record_length);
    hotline_hear(reader, context, turn, (size_t)bytes);
    int owed = solo_count_add(&reader->peer->credit_owed, (int)bytes + CREDIT_PER_MESSAGE);
    if (UNLIKELY(must_report || owed >= credit_batch))
        settle_with_sender(reader);
}

/* Short and apart from take(): a core can run only so far ahead while the line is under way. */
static NEVER_INLINE bool take_brief(struct ring_reader *reader, char *buffer, int64_t capacity,
                                    int rank, int tag, struct status *status)
{
    struct brief brief;
    if (UNLIKELY(!hotline_read(reader, &brief) || brief.length > capacity ||
                 (brief.tag != tag && tag != MPI_ANY_TAG)))
        return false;
    status_set(status, rank, brief.tag, brief.length);
    copy_tiny(buffer, brief.payload, brief.length);
    consume(reader, CACHE_LINE, brief.length, brief.turn, reader->peer->turns.heard_subject);
    return true;
}

/* Takes the ring's next record if it is a whole message that fits. The caller knows that no other
 * receive comes before this one, and that no message waits for it. */
ALWAYS_INLINE bool take(struct ring_reader *reader, char *buffer, int64_t capacity, int rank,
                        int tag, const struct team *team, struct status *status)
{
    if (UNLIKELY(++receives_since_poll == RECEIVES_PER_POLL)) {
        receives_since_poll = 0;
        return false;
    }
    if (hotline_will_bring(reader, team->context) && may_watch(capacity) &&
        LIKELY(take_brief(reader, buffer, capacity, rank, tag, status)))
        return true;
    struct record record;
    const struct envelope *envelope = (const struct envelope *)watch(reader, capacity, &record);
    int64_t bytes = record.length;
    if (UNLIKELY(!envelope || record.handler != HANDLER_EAGER ||
                 envelope->context != team->context || bytes > capacity ||
                 (envelope->tag != tag && tag != MPI_ANY_TAG)))
        return false;
    status_set(status, envelope->source, envelope->tag, bytes);
    bool is_inline = record.stowage == IN_RECORD;
    if (LIKELY(is_inline))
        copy_bytes(buffer, envelope + 1, bytes);
    else
        copy_long_payload(buffer, reader->peer, record);
    consume(reader, record_bytes(sizeof *envelope + (is_inline ? bytes : 0)), bytes, record.turn,
            team->context);
    return true;
}

int message_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                    struct team *team, struct status *status)
{
    if (LIKELY(type->contiguous && solo_try())) {
        const struct matcher *matcher = team->matcher;
        struct ring_reader *reader = ring_from(rank, team);
        bool received = reader && !queue_first(&matcher->receives) &&
                        !queue_first(&matcher->messages) &&
                        take(reader, datatype_first_byte(type, buffer), count * type->size, rank,
                             tag, team, status);
        solo_end();
        if (LIKELY(received))
            return MPI_SUCCESS;
    }
    return receive_slowly(buffer, count, type, rank, tag, team, status);
}

ALWAYS_INLINE void retire(struct receive *receive)
{
    receive->request.object.kind = OBJECT_FREED;
    pool_give_back_solo(receive, sizeof *receive);
}

/* Sets `from` if the message came straight from a ring. */
ALWAYS_INLINE bool finish(struct receive *receive, struct status *status, struct ring_reader **from)
{
    struct request *request = &receive->request;
    struct object *owner = request->owner;
    bool is_last_user =
        is_counted(owner) && atomic_load_explicit(&owner->references, memory_order_relaxed) == 1;
    if (UNLIKELY(is_last_user || receive->data.type))
        return false;

    if (receive->is_queued && !receive->entry.order.previous) {
        struct ring_reader *reader = *from = ring_from(receive->entry.source, receive->team);
        if (!reader || !take(reader, receive->data.base, receive->data.bytes, receive->entry.source,
                             receive->entry.tag, receive->team, status))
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
    retire(receive);
    return true;
}

/* Whether the record is a one-line message that the receive, which is plain, takes whole. */
ALWAYS_INLINE bool fits_in_run(const struct receive *receive, struct record record,
                               const struct envelope *envelope, uint64_t context)
{
    return record.stowage == IN_RECORD && record.handler == HANDLER_EAGER &&
           record.length <= ONE_LINE_PAYLOAD && record.length <= receive->data.bytes &&
           envelope->context == context && envelope->source == receive->entry.source &&
           envelope->tag == receive->entry.tag;
}

/* Finishes requests for as long as they are the team's next receives, and the ring has a one-line
 * message for each. The queue, the credit and the owner are brought up to date once, at the end. */
static NEVER_INLINE int finish_run(struct ring_reader *reader, const struct team *team, int most,
                                   struct request **requests, struct status *statuses)
{
    struct queue *queue = &team->matcher->receives;
    struct entry *entry = queue_first(queue);
    struct object *owner = is_counted(team->owner) ? team->owner : NULL;
    if (!entry || entry->sequence < queue->hashed_until)
        return 0;
    if (owner) /* the last reference goes the general way */
        most = (int)smaller(most, atomic_load(&owner->references) - 1);
    struct ring_reader at = *reader;
    uint64_t context = team->context;
    int done = 0, bytes = 0;
    for (; done < most && entry; done++, entry = (struct entry *)entry->order.next) {
        struct receive *receive = CONTAINER_OF(entry, struct receive, entry);
        struct record record;
        const struct envelope *envelope = (const struct envelope *)ring_peek(&at, &record);
        if (UNLIKELY(requests[done] != &receive->request ||
                     receive->request.kind != &receive_kind || receive->data.type ||
                     !fits_in_run(receive, record, envelope, context)))
            break;
        copy_tiny(receive->data.base, envelope + 1, record.length);
        status_set(statuses ? &statuses[done] : NULL, entry->source, entry->tag, record.length);
        at.position += CACHE_LINE;
        bytes += record.length;
        requests[done] = NULL;
        retire(receive);
    }
    if (!done)
        return 0;
    queue_remove_until(queue, entry, done);
    if (owner)
        solo_count_add(&owner->references, -done);
    reader->position = at.position;
    hotline_hear_stream(reader->peer);
    solo_count_add(&reader->peer->credit_owed, bytes + done * CREDIT_PER_MESSAGE);
    settle_with_sender(reader);
    return done;
}

int receives_finish_directly(int count, struct request **requests, struct status *statuses)
{
    if (!solo_try())
        return 0;
    int done = 0;
    while (done < count && requests[done] && requests[done]->kind == &receive_kind) {
        struct receive *receive = (struct receive *)requests[done];
        struct ring_reader *reader = NULL;
        if (!finish(receive, statuses ? &statuses[done] : NULL, &reader))
            break;
        requests[done++] = NULL;
        if (reader && count - done >= SHORTEST_RUN)
            done += finish_run(reader, receive->team, (int)smaller(count - done, LONGEST_RUN),
                               &requests[done], statuses ? &statuses[done] : NULL);
    }
    solo_end();
    return done;
}
