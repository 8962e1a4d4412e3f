/* The sender's side of the eager and rendezvous protocols. */
#include "base/allocate.h"
#include "base/settings.h"
#include "message/device.h"
#include "message/protocol.h"
#include "transport/loss.h"

#include <stdlib.h>

/* Active messages of one stream in one poll, so that a transport with much room does not hog the
 * poll. */
enum { PUSH_BUDGET = 16 };

struct later_region {
    struct later_region *next;
    struct region region;
};

void fragment_pack(const struct active_message *am, void *destination)
{
    const struct fragment *fragment = (const struct fragment *)am;
    buffer_read(*fragment->buffer, fragment->offset, destination, (int64_t)am->length, COPY_PLAIN);
}

/* Sends one active message with as much of the bytes up to `end` as the transport takes. */
static bool send_fragment(struct send *send, struct outgoing *outgoing, int64_t end,
                          enum handler_number handler, const void *header, size_t header_length)
{
    const struct transport *transport = peer_transport_locked(send->peer);
    struct fragment fragment =
        fragment_of(&send->buffer, outgoing->position, end - outgoing->position, handler, header,
                    header_length, send->flags);
    if (UNLIKELY(send->device))
        device_send_stage(send, &fragment);
    fragment.am.is_pipelined = outgoing == &send->rest;
    if (transport->send(send->peer, &fragment.am) != OUTCOME_DONE)
        return false;
    outgoing->position += (int64_t)fragment.am.length;
    return true;
}

static bool send_data(struct send *send, struct outgoing *outgoing, int64_t end, wire_id arrival,
                      int budget)
{
    while (outgoing->position < end) {
        struct data_header header = {arrival, outgoing->position};
        if (budget-- == 0 ||
            !send_fragment(send, outgoing, end, HANDLER_DATA, &header, sizeof header))
            return false;
    }
    return true;
}

static bool send_first_fragment(struct send *send, const struct transport *transport)
{
    if (!send->awaits_answer && buffer_bytes(send->buffer) <= AM_SURE_PAYLOAD)
        return send_fragment(send, &send->head, send->eager, HANDLER_EAGER, &send->envelope,
                             sizeof send->envelope);
    struct rts_header header = {.envelope = send->envelope,
                                .total = buffer_bytes(send->buffer),
                                .eager = send->eager,
                                .send = send->awaits_answer ? (uintptr_t)send : 0,
                                .offer = send->offer,
                                .transport = transport->number,
                                .refusable = send->flags & SEND_REFUSABLE,
                                .on_device = send->device && !send->eager};
    if (send->offer) {
        header.key_length = offered_length(send, transport);
        header.key = send->region.key;
    }
    return send_fragment(send, &send->head, send->eager, HANDLER_RTS, &header,
                         send->offer ? sizeof header : offsetof(struct rts_header, key_length));
}

static bool push_head(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    (void)peer;
    struct send *send = CONTAINER_OF(outgoing, struct send, head);
    send->started = send->started || send_first_fragment(send, transport);
    return send->started && send_data(send, outgoing, send->eager, 0, INT32_MAX);
}

static bool push_rest(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    (void)transport;
    struct send *send = CONTAINER_OF(outgoing, struct send, rest);
    int64_t before = outgoing->position;
    /* In an exchange, sending and receiving take turns, so that few buffers are in the cache. */
    bool all = send_data(send, outgoing, send->rest_end, send->arrival,
                         peer_has_sent(peer) ? 1 : PUSH_BUDGET);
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
    list_remove(&send->peer->sends, &send->among_sends);
    if (send->offer)
        withdraw_offers(send);
    if (UNLIKELY(send->device))
        device_send_end(send);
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
    send->peer->unanswered -= send->awaits_answer;
    send->awaits_answer = false;
    finish_part(send);
}

static bool receiver_can_finish_alone(const struct send *send, const struct transport *transport)
{
    return send->offer && send->region.reachable_unattended &&
           offered_length(send, transport) == buffer_bytes(send->buffer);
}

/* Even a send that has failed goes out, or a later one could be received in its place. If it awaits
 * a receive that may now never come, it is recalled. */
static COLD void recall_if_failed(struct send *send)
{
    int failure = team_failure(send->team);
    if (!failure || !send->awaits_answer || send->request.status.error)
        return;
    send->request.status.error = failure;
    struct cancel_header header = {send->envelope.context, (uintptr_t)send, failure};
    outbox_send_locked(send->peer, HANDLER_CANCEL, &header, sizeof header, NULL, 0);
}

void send_launch(struct send *send)
{
    struct peer *peer = send->peer;
    lock_acquire(&peer->lock);
    if (UNLIKELY(peer_is_lost(peer))) {
        lock_release(&peer->lock);
        send->request.status.error = MPIX_ERR_PROC_FAILED;
        request_complete(&send->request);
        return;
    }
    list_append(&peer->sends, &send->among_sends);
    struct transport *transport = peer_transport_locked(peer);
    protocol_choose(send, transport);
    send->started = false;
    send->unfinished = 1 + send->awaits_answer;
    send->later_regions = NULL;
    send->rest_end = 0;
    send->head = (struct outgoing){.push = push_head, .sent = head_sent};
    bool may_be_left =
        !(send->flags & SEND_ATTENDED) && buffer_bytes(send->buffer) > settings.eager_limit;
    bool needs_nobody = may_be_left && receiver_can_finish_alone(send, transport);
    bool must_recall = send->awaits_answer && team_failure(send->team);
    outbox_submit_locked(peer, LANE_ORDERED, &send->head);
    if (UNLIKELY(must_recall))
        recall_if_failed(send);
    bool needs_thread = may_be_left && (!needs_nobody || peer->backlog[LANE_ORDERED].first);
    lock_release(&peer->lock);
    if (needs_thread)
        progress_thread_start();
}

void send_detach(struct send *send, char *copy)
{
    lock_acquire(&send->peer->lock);
    struct buffer buffer = send->buffer;
    int64_t bytes = buffer_bytes(buffer), sent = send->head.position;
    buffer_read(buffer, sent, copy + sent, bytes - sent, COPY_PLAIN);
    send->buffer = buffer_of_bytes(copy, bytes);
    lock_release(&send->peer->lock);
    object_release(buffer.type);
}

static bool offer_next_piece(struct send *send, const struct cts_header *cts)
{
    struct transport *transport = peer_transport(send->peer);
    int64_t length = smaller(cts->end - cts->offset, offered_length(send, transport));
    struct later_region *later = allocate_bytes(sizeof *later);
    if (!transport->register_memory(displace(send->buffer.address, cts->offset), length,
                                    ACCESS_REMOTE_READ, &later->region)) {
        free(later);
        return false;
    }
    later->next = send->later_regions; /* the send cannot end before the key is used */
    send->later_regions = later;
    struct key_header header = {cts->arrival, cts->offset, length, later->region.key};
    outbox_send(send->peer, HANDLER_KEY, &header, sizeof header, NULL, 0);
    return true;
}

void handle_cts(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    const struct cts_header *cts = header;
    struct send *send = (struct send *)(uintptr_t)cts->send;
    if (cts->wants_key && offer_next_piece(send, cts))
        return;
    lock_acquire(&from->lock);
    send->arrival = cts->arrival;
    send->rest = (struct outgoing){.push = push_rest, .sent = rest_sent, .position = cts->offset};
    send->rest_end = cts->end;
    send->unfinished++;
    if (send->offer) { /* this very poll may bring word that the receiver has got it all */
        outbox_enqueue_locked(from, LANE_BULK, &send->rest);
    } else {
        take_answer(send);
        outbox_submit_locked(from, LANE_BULK, &send->rest);
    }
    lock_release(&from->lock);
}

void handle_fin(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    const struct fin_header *finished = header;
    struct send *send = (struct send *)(uintptr_t)finished->send;
    lock_acquire(&from->lock);
    send->request.status.cancelled = finished->cancelled && !send->request.status.error;
    send->rest_end = 0; /* the receiver may have got for itself what it had asked for */
    take_answer(send);
    lock_release(&from->lock);
}

void sends_abort(struct peer *peer)
{
    lock_acquire(&peer->lock);
    LIST_FOR_EACH (link, &peer->sends) {
        struct send *send = CONTAINER_OF(link, struct send, among_sends);
        if (peer_is_lost(peer))
            send->request.status.error = MPIX_ERR_PROC_FAILED;
        else
            recall_if_failed(send);
    }
    if (peer_is_lost(peer)) {
        outbox_discard_locked(peer);
        while (peer->sends.first)
            take_answer(CONTAINER_OF(peer->sends.first, struct send, among_sends));
    }
    lock_release(&peer->lock);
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
        struct cancel_header header = {send->envelope.context, (uintptr_t)send, MPI_SUCCESS};
        outbox_send(peer, HANDLER_CANCEL, &header, sizeof header, NULL, 0);
        /* Programs expect to learn at once whether a message to themselves was cancelled. */
        while (peer->index == job.rank && !request_is_complete(request) && progress_poll())
            continue;
    }
    return MPI_SUCCESS;
}
