#include "message/protocol.h"

#include "base/settings.h"

/* Programs count on shorter messages being buffered, so these wait in the backlog if they must. */
enum { UNATTENDED_BACKLOG_LIMIT = 8 << 10 };

bool protocol_send_immediate(struct peer *peer, const struct envelope *envelope,
                             const struct buffer *buffer, unsigned flags)
{
    int64_t bytes = buffer_bytes(*buffer);
    if (flags & SEND_SYNCHRONOUS || bytes > settings.eager_limit)
        return false;
    struct fragment whole =
        fragment_of(buffer, 0, bytes, HANDLER_EAGER, envelope, sizeof *envelope, flags);
    whole.am.least = bytes;
    lock_acquire(&peer->lock);
    struct transport *transport = peer_transport_locked(peer);
    bool is_sent = bytes <= larger(AM_SURE_PAYLOAD, transport->whole_payload) &&
                   may_send_eagerly(peer, bytes) &&
                   transport->send(peer, &whole.am) == OUTCOME_DONE;
    if (is_sent)
        note_immediate(peer, bytes);
    lock_release(&peer->lock);
    return is_sent;
}

/* How many bytes may go before the match. A caller that may leave gets only what can go now. */
static int64_t eager_allowance(const struct send *send, struct transport *transport)
{
    struct peer *peer = send->peer;
    int64_t bytes = buffer_bytes(send->buffer), allowance = smaller(bytes, settings.eager_limit);
    if (!(send->flags & SEND_ATTENDED) && bytes > UNATTENDED_BACKLOG_LIMIT && transport->room)
        allowance = peer->backlog[LANE_ORDERED].first
                        ? 0
                        : smaller(allowance, (int64_t)transport->room(peer));
    return peer->credit >= allowance + CREDIT_PER_MESSAGE ? allowance : 0;
}

static enum offer choose_offer(struct send *send, struct transport *transport)
{
    int64_t bytes = buffer_bytes(send->buffer);
    bool may_be_faster = (size_t)bytes >= transport->get_threshold;
    bool may_be_needed =
        !(send->flags & SEND_ATTENDED) && send->eager < bytes && transport->gets_at_once;
    if (bytes <= AM_SURE_PAYLOAD || !send->buffer.type->contiguous || !transport->get ||
        !(may_be_faster || may_be_needed) ||
        !transport->register_memory(send->buffer.address, offered_length(send, transport),
                                    ACCESS_REMOTE_READ, &send->region))
        return OFFER_NONE;
    if (may_be_faster && send->region.beats_copying)
        return OFFER_FIRST_CHOICE;
    if (may_be_needed && send->region.reachable_unattended)
        return OFFER_IF_AWAY;
    transport->deregister_memory(&send->region);
    return OFFER_NONE;
}

void protocol_choose(struct send *send, struct transport *transport)
{
    struct peer *peer = send->peer;
    send->eager = eager_allowance(send, transport);
    send->offer = choose_offer(send, transport);
    bool by_get = send->offer == OFFER_FIRST_CHOICE;
    if (by_get)
        send->eager = 0;
    send->awaits_answer = send->eager < buffer_bytes(send->buffer) ||
                          send->flags & SEND_SYNCHRONOUS || peer->credit < CREDIT_PER_MESSAGE;
    if (spends_credit(send->eager, send->awaits_answer))
        peer->credit -= send->eager + CREDIT_PER_MESSAGE;
    counter_add(send->awaits_answer ? &counters.messages_rendezvous : &counters.messages_eager, 1);
    counter_add(&counters.messages_rendezvous_get, by_get);
}
