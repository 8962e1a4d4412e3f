/* The receiver's side of the protocol in wire.h. */
#include "message/arrival.h"

#include "transport/engine.h"

/* Addresses leave these bits free. */
enum { GENERATION_SHIFT = 48 };

static struct pool arrival_pool;
static bool is_refusing;

void arrivals_clear(void)
{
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

static void free_arrival(struct arrival *arrival)
{
    if (spends_credit(arrival->start.eager, arrival->start.send))
        credit_return(arrival->from, arrival->start.eager);
    arrival->generation++;
    pool_give_back(arrival, sizeof *arrival);
}

static void tell_finished(const struct arrival *arrival, bool cancelled)
{
    struct finished_header header = {arrival->start.send, cancelled};
    outbox_send(arrival->from, HANDLER_FINISHED, &header, sizeof header, NULL, 0);
}

void arrival_ask(struct arrival *arrival, bool wants_key)
{
    struct ask_header header = {arrival->start.send, arrival_id(arrival), arrival->next,
                                arrival->end, wants_key};
    outbox_send(arrival->from, HANDLER_ASK, &header, sizeof header, NULL, 0);
}

void arrival_end_if_whole(struct arrival *arrival)
{
    struct receive *receive = arrival->receive;
    if (!receive || arrival->eager_arrived < arrival->start.eager || arrival->next < arrival->end ||
        arrival->gets_in_flight)
        return;
    if (arrival->start.offer) {
        fetch_forget(arrival);
        tell_finished(arrival, false);
    }
    engine.caller_is_served |= receive->is_blocking;
    pooled_request_complete(&receive->request);
    free_arrival(arrival);
}

/* Answers the sender. The caller ends with arrival_end_if_whole(). */
static void match(struct arrival *arrival, struct receive *receive)
{
    arrival->receive = receive;
    arrival->message = NULL;
    arrival->next = arrival->start.eager;
    arrival->end = smaller(arrival->start.total, receive->data.bytes);
    if (arrival->next < arrival->end && arrival->start.offer)
        fetch_begin(arrival);
    else if (arrival->next < arrival->end)
        arrival_ask(arrival, false);
    else if (arrival->start.send && !arrival->start.offer)
        tell_finished(arrival, false);
}

void arrival_adopt(struct message *message, struct receive *receive)
{
    struct arrival *arrival = message->arrival;
    progress_hold();
    match(arrival, receive);
    data_write(&receive->data, 0, message->held, arrival->eager_arrived);
    arrival_end_if_whole(arrival);
    progress_release();
}

/* For a message that has left its queue. */
static void drop_as_cancelled(struct message *message)
{
    tell_finished(message->arrival, true);
    free_arrival(message->arrival);
    unexpected_free(message);
}

static void refuse_if_allowed(struct matcher *matcher, struct message *message)
{
    const struct arrival *arrival = message->arrival;
    if (!arrival || !arrival->start.refusable || arrival->eager_arrived < arrival->start.eager)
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

static void take_eager_bytes(struct arrival *arrival, const void *payload, size_t length)
{
    if (arrival->receive)
        data_write(&arrival->receive->data, arrival->eager_arrived, payload, (int64_t)length);
    else if (length)
        copy_bytes(arrival->message->held + arrival->eager_arrived, payload, length);
    arrival->eager_arrived += (int64_t)length;
    if (UNLIKELY(is_refusing) && !arrival->receive &&
        arrival->message->object.kind != OBJECT_MESSAGE) /* which a probe has claimed */
        refuse_if_allowed(matcher_of(arrival->start.envelope.context), arrival->message);
    else
        arrival_end_if_whole(arrival);
}

void handle_start(struct peer *from, const void *header, const void *payload, size_t length)
{
    const struct start_header *start = header;
    if (!start->send && (int64_t)length == start->total) {
        handle_eager(from, &start->envelope, payload, length);
        return;
    }
    struct arrival *arrival = pool_take(&arrival_pool, sizeof *arrival);
    *arrival = (struct arrival){.generation = arrival->generation, .from = from};
    memcpy(&arrival->start, start,
           start->offer ? sizeof *start : offsetof(struct start_header, key_length));
    from->arriving = arrival;

    struct matcher *matcher = matcher_of(start->envelope.context);
    lock_acquire(&matcher->lock);
    struct receive *receive = receive_take(matcher, &start->envelope);
    if (!receive) {
        arrival->message =
            unexpected_add(matcher, from, &start->envelope, start->total, start->eager);
        arrival->message->arrival = arrival;
    }
    lock_release(&matcher->lock);
    if (receive) {
        receive_note_match(receive, start->envelope.source, start->envelope.tag, start->total);
        match(arrival, receive);
    }
    take_eager_bytes(arrival, payload, length);
}

void handle_data(struct peer *from, const void *header, const void *payload, size_t length)
{
    const struct data_header *data = header;
    from->data_parcels++;
    if (!data->arrival) {
        take_eager_bytes(from->arriving, payload, length);
        return;
    }
    /* The last bytes, or all, may have been got while the sender was away. */
    struct arrival *arrival = arrival_from_id(data->arrival);
    if (!arrival || arrival->from != from || data->offset != arrival->next)
        return;
    int64_t wanted = smaller((int64_t)length, arrival->end - arrival->next);
    const struct data *to = &arrival->receive->data;
    if (!to->type)
        copy_into_buffer(to->base + arrival->next, payload, (size_t)wanted, (size_t)arrival->end);
    else
        data_write(to, arrival->next, payload, wanted);
    arrival->next += wanted;
    arrival_end_if_whole(arrival);
}

/* If the message has been matched, its sender hears of that instead. */
void handle_cancel(struct peer *from, const void *header, const void *payload, size_t length)
{
    (void)payload;
    (void)length;
    const struct cancel_header *cancel = header;
    struct matcher *matcher = matcher_of(cancel->context);
    struct message *found = NULL;
    lock_acquire(&matcher->lock);
    for (struct link *link = matcher->messages.entries.last; link && !found;
         link = link->previous) {
        struct message *message = CONTAINER_OF(link, struct message, entry.order);
        if (message->from == from && message->arrival &&
            message->arrival->start.send == cancel->send)
            found = message;
    }
    if (found)
        queue_remove(&matcher->messages, &found->entry);
    lock_release(&matcher->lock);
    if (found)
        drop_as_cancelled(found);
}
