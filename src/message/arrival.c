/* The receiver's side of the eager and rendezvous protocols. */
#include "message/device.h"

#include "transport/loss.h"

/* Addresses leave these bits free. */
enum { GENERATION_SHIFT = 48 };

static struct pool arrival_pool;
static struct list arrivals;
static bool is_refusing;

void arrivals_clear(void)
{
    arrivals = (struct list){0};
    pool_clear(&arrival_pool);
}

wire_id arrival_id(const struct arrival *arrival)
{
    return (uintptr_t)arrival | arrival->generation << GENERATION_SHIFT;
}

struct arrival *arrival_from_id(wire_id id)
{
    struct arrival *arrival = (void *)(uintptr_t)(id & ((UINT64_C(1) << GENERATION_SHIFT) - 1));
    return arrival_id(arrival) == id ? arrival : NULL;
}

void arrival_free(struct arrival *arrival)
{
    if (spends_credit(arrival->rts.eager, arrival->rts.send))
        credit_return(arrival->from, arrival->rts.eager);
    list_remove(&arrivals, &arrival->among_arrivals);
    arrival->generation++;
    pool_give_back(arrival, sizeof *arrival);
}

static void send_fin(const struct arrival *arrival, bool cancelled)
{
    struct fin_header header = {arrival->rts.send, cancelled};
    outbox_send(arrival->from, HANDLER_FIN, &header, sizeof header, NULL, 0);
}

void arrival_send_cts(struct arrival *arrival, bool wants_key)
{
    struct cts_header header = {arrival->rts.send, arrival_id(arrival), arrival->next, arrival->end,
                                wants_key};
    outbox_send(arrival->from, HANDLER_CTS, &header, sizeof header, NULL, 0);
}

void arrival_end_if_whole(struct arrival *arrival)
{
    struct receive *receive = arrival->receive;
    if (!receive || arrival->eager_arrived < arrival->rts.eager || arrival->next < arrival->end ||
        arrival->gets_in_flight || arrival->lacks_a_piece)
        return;
    if (arrival->rts.offer) {
        fetch_forget(arrival);
        send_fin(arrival, false);
    }
    if (UNLIKELY(arrival->staging))
        device_arrival_end(arrival);
    endpoint.caller_is_served |= receive->is_blocking;
    pooled_request_complete(&receive->request);
    arrival_free(arrival);
}

ALWAYS_INLINE void arrival_write(struct arrival *arrival, int64_t offset, const void *packed,
                                 int64_t bytes, enum copy_hint hint)
{
    if (UNLIKELY(arrival->receive->buffer.type->original))
        device_arrival_write(arrival, offset, packed, bytes);
    else
        receive_write(arrival->receive, offset, packed, bytes, hint);
}

/* Answers the sender. The caller ends with arrival_end_if_whole(). */
static void match(struct arrival *arrival, struct receive *receive)
{
    arrival->receive = receive;
    arrival->message = NULL;
    arrival->next = arrival->rts.eager;
    arrival->end = smaller(arrival->rts.total, buffer_bytes(receive->buffer));
    if (UNLIKELY(arrival->rts.on_device) && arrival->end && device_fetch_begin(arrival))
        return;
    if (arrival->next < arrival->end && arrival->rts.offer)
        fetch_begin(arrival);
    else if (arrival->next < arrival->end)
        arrival_send_cts(arrival, false);
    else if (arrival->rts.send && !arrival->rts.offer)
        send_fin(arrival, false);
}

static COLD void abort_arrival(struct arrival *arrival)
{
    if (arrival->eager_arrived < arrival->rts.eager || arrival->next < arrival->end ||
        arrival->gets_in_flight || arrival->lacks_a_piece) {
        arrival->receive->request.status.error = MPIX_ERR_PROC_FAILED;
        arrival->receive->request.status.bytes = 0;
    }
    fetch_abort(arrival);
    arrival->eager_arrived = arrival->rts.eager;
    arrival->next = arrival->end;
    arrival->lacks_a_piece = false;
    arrival_end_if_whole(arrival);
}

void arrivals_abort(const struct peer *from)
{
    for (struct link *link = arrivals.first, *next; link; link = next) {
        struct arrival *arrival = CONTAINER_OF(link, struct arrival, among_arrivals);
        next = link->next;
        if (arrival->from == from && arrival->receive)
            abort_arrival(arrival);
    }
}

void arrival_adopt(struct message *message, struct receive *receive)
{
    struct arrival *arrival = message->arrival;
    progress_hold();
    if (UNLIKELY(arrival->failure)) {
        receive->request.status.error = arrival->failure;
        receive->request.status.bytes = 0;
        request_complete(&receive->request);
        arrival_free(arrival);
        progress_release();
        return;
    }
    match(arrival, receive);
    arrival_write(arrival, 0, message->held, arrival->eager_arrived, COPY_PLAIN);
    if (UNLIKELY(peer_is_lost(arrival->from)))
        abort_arrival(arrival);
    else
        arrival_end_if_whole(arrival);
    progress_release();
}

/* For a message that has left its queue. */
static void drop_as_cancelled(struct message *message)
{
    send_fin(message->arrival, true);
    arrival_free(message->arrival);
    unexpected_free(message);
}

static void refuse_if_allowed(struct matcher *matcher, struct message *message)
{
    const struct arrival *arrival = message->arrival;
    if (!arrival || !arrival->rts.refusable || arrival->failure ||
        arrival->eager_arrived < arrival->rts.eager)
        return;
    lock_acquire(&matcher->lock);
    queue_remove(&matcher->messages, &message->entry);
    lock_release(&matcher->lock);
    drop_as_cancelled(message);
}

static void refuse_waiting(struct matcher *matcher)
{
    for (struct link *link = matcher->messages.entries.first, *next; link; link = next) {
        next = link->next;
        refuse_if_allowed(matcher, CONTAINER_OF(link, struct message, entry.order));
    }
}

void messages_refuse(bool refuses)
{
    progress_hold();
    is_refusing = refuses;
    if (refuses)
        matchers_each(refuse_waiting);
    progress_release();
}

static void take_eager_bytes(struct arrival *arrival, struct payload payload)
{
    if (arrival->receive)
        arrival_write(arrival, arrival->eager_arrived, payload.bytes, payload.length, COPY_ACROSS);
    else
        copy_bytes(arrival->message->held + arrival->eager_arrived, payload.bytes, payload.length,
                   COPY_PLAIN);
    arrival->eager_arrived += payload.length;
    if (UNLIKELY(is_refusing) && !arrival->receive &&
        arrival->message->object.kind != OBJECT_MESSAGE) /* which a probe has claimed */
        refuse_if_allowed(matcher_of(arrival->rts.envelope.context), arrival->message);
    else
        arrival_end_if_whole(arrival);
}

void handle_rts(struct peer *from, const void *header, struct payload payload)
{
    const struct rts_header *rts = header;
    if (!rts->send && payload.length == rts->total) {
        handle_eager(from, &rts->envelope, payload);
        return;
    }
    if (UNLIKELY(peer_is_lost(from)))
        return;
    struct arrival *arrival = pool_take(&arrival_pool, sizeof *arrival);
    *arrival = (struct arrival){.generation = arrival->generation, .from = from};
    memcpy(&arrival->rts, rts, rts->offer ? sizeof *rts : offsetof(struct rts_header, key_length));
    list_append(&arrivals, &arrival->among_arrivals);
    from->arriving = arrival;

    struct matcher *matcher = matcher_of(rts->envelope.context);
    lock_acquire(&matcher->lock);
    struct receive *receive = receive_take(matcher, &rts->envelope);
    if (!receive) {
        arrival->message = unexpected_add(matcher, from, &rts->envelope, rts->total, rts->eager);
        arrival->message->arrival = arrival;
    }
    lock_release(&matcher->lock);
    if (receive) {
        receive_note_match(receive, rts->envelope.source, rts->envelope.tag, rts->total);
        match(arrival, receive);
    }
    take_eager_bytes(arrival, payload);
}

void handle_data(struct peer *from, const void *header, struct payload payload)
{
    const struct data_header *data = header;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    from->data_ams++;
    if (!data->arrival) {
        take_eager_bytes(from->arriving, payload);
        return;
    }
    /* The last bytes, or all, may have been got while the sender was away. */
    struct arrival *arrival = arrival_from_id(data->arrival);
    if (!arrival || arrival->from != from || data->offset != arrival->next)
        return;
    int64_t wanted = smaller(payload.length, arrival->end - arrival->next);
    arrival_write(arrival, arrival->next, payload.bytes, wanted, COPY_ACROSS);
    arrival->next += wanted;
    arrival_end_if_whole(arrival);
}

/* If the message has been matched, its sender hears of that instead. */
void handle_cancel(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    const struct cancel_header *cancel = header;
    struct matcher *matcher = matcher_of(cancel->context);
    struct message *found = NULL;
    lock_acquire(&matcher->lock);
    for (struct link *link = matcher->messages.entries.last; link && !found;
         link = link->previous) {
        struct message *message = CONTAINER_OF(link, struct message, entry.order);
        if (message->from == from && message->arrival && !message->arrival->failure &&
            message->arrival->rts.send == cancel->send)
            found = message;
    }
    struct arrival *recalled = found && cancel->failure ? found->arrival : NULL;
    if (recalled) {
        recalled->failure = (int)cancel->failure;
        matcher->messages_swept = 0;
    } else if (found) {
        queue_remove(&matcher->messages, &found->entry);
    }
    lock_release(&matcher->lock);
    if (recalled)
        send_fin(recalled, true);
    else if (found)
        drop_as_cancelled(found);
}
