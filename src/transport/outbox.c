#include "transport/outbox.h"

#include "base/allocate.h"
#include "base/counters.h"

#include <stdlib.h>

static void set_backlogged(struct peer *peer, bool is_backlogged)
{
    if (peer->is_backlogged == is_backlogged)
        return;
    peer->is_backlogged = is_backlogged;
    lock_acquire(&endpoint.backlogged_lock);
    if (is_backlogged)
        list_append(&endpoint.backlogged, &peer->backlogged);
    else
        list_remove(&endpoint.backlogged, &peer->backlogged);
    shared_count_add(&endpoint.backlogged_count, is_backlogged ? 1 : -1);
    lock_release(&endpoint.backlogged_lock);
}

void outbox_enqueue_locked(struct peer *peer, enum lane lane, struct outgoing *outgoing)
{
    list_append(&peer->backlog[lane], &outgoing->link);
    set_backlogged(peer, true);
    if (lane == LANE_ORDERED)
        counter_add(&counters.sends_backlogged, 1);
    if (locks_have_company())
        progress_wake(); /* a sleeping thread may be the one that has to drain it */
}

void outbox_submit_locked(struct peer *peer, enum lane lane, struct outgoing *outgoing)
{
    struct transport *transport = peer_transport_locked(peer);
    if (!peer->backlog[lane].first && outgoing->push(outgoing, peer, transport))
        outgoing->sent(outgoing);
    else
        outbox_enqueue_locked(peer, lane, outgoing);
}

void outbox_submit(struct peer *peer, enum lane lane, struct outgoing *outgoing)
{
    lock_acquire(&peer->lock);
    outbox_submit_locked(peer, lane, outgoing);
    lock_release(&peer->lock);
}

struct copied_am {
    struct outgoing outgoing;
    struct active_message am;
    uint64_t bytes[];
};

static bool push_copy(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    return transport->send(peer, &((struct copied_am *)outgoing)->am) == OUTCOME_DONE;
}

static void free_copy(struct outgoing *outgoing)
{
    free(outgoing);
}

static struct outgoing *copy_of(const struct active_message *am)
{
    struct copied_am *copy = allocate_bytes(sizeof *copy + am->header_length + am->length);
    char *payload = (char *)copy->bytes + am->header_length;
    memcpy(copy->bytes, am->header, am->header_length);
    am_copy_payload(am, payload, COPY_PLAIN);
    copy->outgoing = (struct outgoing){.push = push_copy, .sent = free_copy};
    copy->am = *am;
    copy->am.header = copy->bytes;
    copy->am.payload = payload;
    return &copy->outgoing;
}

void outbox_send_locked(struct peer *peer, enum handler_number handler, const void *header,
                        size_t header_length, const void *payload, size_t length)
{
    struct active_message am = {.handler = handler,
                                .header = header,
                                .header_length = header_length,
                                .length = length,
                                .least = length,
                                .payload = payload};
    if (peer->backlog[LANE_ORDERED].first ||
        peer_transport_locked(peer)->send(peer, &am) != OUTCOME_DONE)
        outbox_enqueue_locked(peer, LANE_ORDERED, copy_of(&am));
}

void outbox_send(struct peer *peer, enum handler_number handler, const void *header,
                 size_t header_length, const void *payload, size_t length)
{
    lock_acquire(&peer->lock);
    outbox_send_locked(peer, handler, header, header_length, payload, length);
    lock_release(&peer->lock);
}

/* Says whether the lane is now empty. */
static bool drain_lane(struct peer *peer, struct list *lane, bool *advanced)
{
    struct transport *transport = peer_transport_locked(peer);
    while (lane->first) {
        struct outgoing *outgoing = CONTAINER_OF(lane->first, struct outgoing, link);
        int64_t before = outgoing->position;
        if (!outgoing->push(outgoing, peer, transport)) {
            *advanced |= outgoing->position != before;
            return false;
        }
        list_remove(lane, &outgoing->link);
        outgoing->sent(outgoing);
        *advanced = true;
        if (lane == &peer->backlog[LANE_BULK] && lane->first && peer_has_sent(peer))
            return false; /* it is the other direction's turn */
    }
    return true;
}

void outbox_discard_locked(struct peer *peer)
{
    for (struct list *lane = peer->backlog; lane < peer->backlog + COUNT_OF(peer->backlog); lane++)
        while (lane->first) {
            struct outgoing *outgoing = CONTAINER_OF(lane->first, struct outgoing, link);
            list_remove(lane, &outgoing->link);
            outgoing->sent(outgoing);
        }
}

/* Only this thread, which holds the polling lock, takes peers off the list. */
static struct link *backlogged_after(struct link *link)
{
    lock_acquire(&endpoint.backlogged_lock);
    struct link *next = link ? link->next : endpoint.backlogged.first;
    lock_release(&endpoint.backlogged_lock);
    return next;
}

bool outbox_drain(void)
{
    bool advanced = false;
    for (struct link *link = backlogged_after(NULL); link;) {
        struct peer *peer = CONTAINER_OF(link, struct peer, backlogged);
        link = backlogged_after(link);
        lock_acquire(&peer->lock);
        if (drain_lane(peer, &peer->backlog[LANE_ORDERED], &advanced) &&
            drain_lane(peer, &peer->backlog[LANE_BULK], &advanced))
            set_backlogged(peer, false);
        lock_release(&peer->lock);
    }
    return advanced;
}
