/* The sender's side of the protocol in wire.h. */
#include "message/send.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/settings.h"

#include <stdlib.h>

/* Parcels of one stream in one poll, so that a transport with much room does not hog the poll. */
enum { PUSH_BUDGET = 16 };

/* Programs count on shorter messages being buffered, so these wait in the backlog if they must. */
enum { UNATTENDED_BACKLOG_LIMIT = 8 << 10 };

struct later_region {
    struct later_region *next;
    struct region region;
};

void piece_pack(const struct parcel *parcel, void *destination)
{
    const struct piece *piece = (const struct piece *)parcel;
    datatype_pack(piece->data->type, piece->data->base, piece->offset, destination,
                  (int64_t)parcel->length);
}

/* Sends one parcel with as much of the bytes up to `end` as the transport takes. */
static bool send_piece(struct send *send, struct outgoing *outgoing, int64_t end,
                       enum handler_number handler, const void *header, size_t header_length)
{
    const struct transport *transport = peer_transport_locked(send->peer);
    struct piece piece = piece_of(&send->data, outgoing->position, end - outgoing->position,
                                  handler, header, header_length);
    piece.parcel.more_may_follow = !(send->flags & SEND_ATTENDED);
    if (transport->send(send->peer, &piece.parcel) != OUTCOME_DONE)
        return false;
    outgoing->position += (int64_t)piece.parcel.length;
    return true;
}

static bool send_data(struct send *send, struct outgoing *outgoing, int64_t end, wire_id arrival,
                      int budget)
{
    while (outgoing->position < end) {
        struct data_header header = {arrival, outgoing->position};
        if (budget-- == 0 || !send_piece(send, outgoing, end, HANDLER_DATA, &header, sizeof header))
            return false;
    }
    return true;
}

static int64_t offered_length(const struct send *send, const struct transport *transport)
{
    size_t step = transport->registration_step;
    return step < (size_t)send->data.bytes ? (int64_t)step : send->data.bytes;
}

static bool send_first_parcel(struct send *send, const struct transport *transport)
{
    if (!send->awaits_answer && send->data.bytes <= PARCEL_SURE_PAYLOAD)
        return send_piece(send, &send->head, send->eager, HANDLER_EAGER, &send->envelope,
                          sizeof send->envelope);
    struct start_header header = {.envelope = send->envelope,
                                  .total = send->data.bytes,
                                  .eager = send->eager,
                                  .send = send->awaits_answer ? (uintptr_t)send : 0,
                                  .offer = send->offer,
                                  .transport = transport->number,
                                  .refusable = send->flags & SEND_REFUSABLE};
    if (send->offer) {
        header.key_length = offered_length(send, transport);
        header.key = send->region.key;
    }
    return send_piece(send, &send->head, send->eager, HANDLER_START, &header,
                      send->offer ? sizeof header : offsetof(struct start_header, key_length));
}

static bool push_head(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    (void)peer;
    struct send *send = CONTAINER_OF(outgoing, struct send, head);
    send->started = send->started || send_first_parcel(send, transport);
    return send->started && send_data(send, outgoing, send->eager, 0, INT32_MAX);
}

static bool push_rest(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    (void)peer;
    (void)transport;
    struct send *send = CONTAINER_OF(outgoing, struct send, rest);
    int64_t before = outgoing->position;
    bool all = send_data(send, outgoing, send->rest_end, send->arrival, PUSH_BUDGET);
    counter_add(&counters.bytes_pipelined, outgoing->position - before);
    return all;
}

static void withdraw_offers(struct send *send)
{
    const struct transport *transport = peer_transport_locked(send->peer);
    transport->deregister_memory(&send->region);
    while (send->later_regions) {
        struct later_region *later = send->later_regions;
        send->later_regions = later->next;
        transport->deregister_memory(&later->region);
        free(later);
    }
}

static void finish_part(struct send *send)
{
    if (--send->unfinished)
        return;
    if (send->offer)
        withdraw_offers(send);
    pooled_request_complete(&send->request);
}

static void head_sent(struct outgoing *outgoing)
{
    finish_part(CONTAINER_OF(outgoing, struct send, head));
}

static void rest_sent(struct outgoing *outgoing)
{
    finish_part(CONTAINER_OF(outgoing, struct send, rest));
}

static void take_answer(struct send *send)
{
    send->awaits_answer = false;
    finish_part(send);
}

/* How many bytes may go before the match. A caller that may leave gets only what can go now. */
static int64_t eager_allowance(const struct send *send, struct transport *transport)
{
    struct peer *peer = send->peer;
    int64_t bytes = send->data.bytes;
    int64_t allowance = smaller(bytes, settings.eager_limit);
    if (!(send->flags & SEND_ATTENDED) && bytes > UNATTENDED_BACKLOG_LIMIT && transport->room)
        allowance = peer->backlog[LANE_ORDERED].first
                        ? 0
                        : smaller(allowance, (int64_t)transport->room(peer));
    return peer->credit >= allowance + CREDIT_PER_MESSAGE ? allowance : 0;
}

static enum offer choose_offer(struct send *send, struct transport *transport)
{
    bool may_be_faster = (size_t)send->data.bytes >= transport->get_threshold;
    bool may_be_needed =
        !(send->flags & SEND_ATTENDED) && send->eager < send->data.bytes && transport->gets_at_once;
    if (send->data.type || !transport->get || !(may_be_faster || may_be_needed) ||
        !transport->register_memory(send->data.base, offered_length(send, transport),
                                    ACCESS_REMOTE_READ, &send->region))
        return OFFER_NONE;
    if (may_be_faster && send->region.beats_parcels)
        return OFFER_FIRST_CHOICE;
    if (may_be_needed && send->region.reachable_unattended)
        return OFFER_IF_AWAY;
    transport->deregister_memory(&send->region);
    return OFFER_NONE;
}

static void plan(struct send *send, struct transport *transport)
{
    struct peer *peer = send->peer;
    send->eager = eager_allowance(send, transport);
    send->offer =
        send->data.bytes > PARCEL_SURE_PAYLOAD ? choose_offer(send, transport) : OFFER_NONE;
    if (send->offer == OFFER_FIRST_CHOICE)
        send->eager = 0;
    send->awaits_answer = send->eager < send->data.bytes || send->flags & SEND_SYNCHRONOUS ||
                          peer->credit < CREDIT_PER_MESSAGE;
    if (spends_credit(send->eager, send->awaits_answer))
        peer->credit -= send->eager + CREDIT_PER_MESSAGE;
    counter_add(&counters.messages_rendezvous, send->awaits_answer);

    send->started = false;
    send->unfinished = 1 + send->awaits_answer;
    send->later_regions = NULL;
    send->rest_end = 0;
    send->head = (struct outgoing){.push = push_head, .sent = head_sent};
}

static bool receiver_can_finish_alone(const struct send *send, const struct transport *transport)
{
    return send->offer && send->region.reachable_unattended &&
           offered_length(send, transport) == send->data.bytes;
}

void send_launch(struct send *send)
{
    struct peer *peer = send->peer;
    lock_acquire(&peer->lock);
    struct transport *transport = peer_transport_locked(peer);
    plan(send, transport);
    bool may_be_left = !(send->flags & SEND_ATTENDED) && send->data.bytes > settings.eager_limit;
    bool needs_nobody = may_be_left && receiver_can_finish_alone(send, transport);
    outbox_submit_locked(peer, LANE_ORDERED, &send->head);
    bool needs_thread = may_be_left && (!needs_nobody || peer->backlog[LANE_ORDERED].first);
    lock_release(&peer->lock);
    if (needs_thread)
        progress_thread_start();
}

static bool offer_next_piece(struct send *send, const struct ask_header *ask)
{
    struct transport *transport = peer_transport(send->peer);
    int64_t length = smaller(ask->end - ask->offset, offered_length(send, transport));
    struct later_region *later = allocate_bytes(sizeof *later);
    if (!transport->register_memory(send->data.base + ask->offset, length, ACCESS_REMOTE_READ,
                                    &later->region)) {
        free(later);
        return false;
    }
    later->next = send->later_regions; /* the send cannot end before the key is used */
    send->later_regions = later;
    struct key_header header = {ask->arrival, ask->offset, length, later->region.key};
    outbox_send(send->peer, HANDLER_KEY, &header, sizeof header, NULL, 0);
    return true;
}

void handle_ask(struct peer *from, const void *header, const void *payload, size_t length)
{
    (void)payload;
    (void)length;
    const struct ask_header *ask = header;
    struct send *send = (struct send *)(uintptr_t)ask->send;
    if (ask->wants_key && offer_next_piece(send, ask))
        return;
    lock_acquire(&from->lock);
    send->arrival = ask->arrival;
    send->rest = (struct outgoing){.push = push_rest, .sent = rest_sent, .position = ask->offset};
    send->rest_end = ask->end;
    send->unfinished++;
    if (send->offer) { /* this very poll may bring word that the receiver has got it all */
        outbox_enqueue_locked(from, LANE_BULK, &send->rest);
    } else {
        take_answer(send);
        outbox_submit_locked(from, LANE_BULK, &send->rest);
    }
    lock_release(&from->lock);
}

void handle_finished(struct peer *from, const void *header, const void *payload, size_t length)
{
    (void)payload;
    (void)length;
    const struct finished_header *finished = header;
    struct send *send = (struct send *)(uintptr_t)finished->send;
    lock_acquire(&from->lock);
    send->request.status.cancelled = finished->cancelled != 0;
    send->rest_end = 0; /* the receiver may have got for itself what it had asked for */
    take_answer(send);
    lock_release(&from->lock);
}

int send_cancel(struct request *request)
{
    struct send *send = (struct send *)request;
    struct peer *peer = send->peer;
    if (request_is_complete(request))
        return MPI_SUCCESS;
    lock_acquire(&peer->lock);
    bool ask_receiver = send->started && send->awaits_answer;
    if (!send->started && !request->status.cancelled) {
        request->status.cancelled = true;
        if (spends_credit(send->eager, send->awaits_answer))
            peer->credit += send->eager + CREDIT_PER_MESSAGE;
        list_remove(&peer->backlog[LANE_ORDERED], &send->head.link);
        send->unfinished = 1;
        take_answer(send);
    }
    lock_release(&peer->lock);
    if (ask_receiver) {
        struct cancel_header header = {send->envelope.context, (uintptr_t)send};
        outbox_send(peer, HANDLER_CANCEL, &header, sizeof header, NULL, 0);
        /* Programs expect to learn at once whether a message to themselves was cancelled. */
        while (peer->index == job.rank && !request_is_complete(request) && progress_poll())
            continue;
    }
    return MPI_SUCCESS;
}
