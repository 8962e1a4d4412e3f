#include "message/protocol.h"

#include "base/settings.h"
#include "message/device.h"
#include "message/virtual_endpoint.h"

/* Programs count on shorter messages being buffered, so these wait in the backlog if they must. */
enum { UNATTENDED_BACKLOG_LIMIT = 8 << 10 };

static NEVER_INLINE bool transport_took(struct peer *peer, const struct envelope *envelope,
                                        const struct buffer *buffer, unsigned flags)
{
    int64_t bytes = buffer_bytes(*buffer);
    struct transport *transport = peer_transport_locked(peer);
    struct fragment whole =
        fragment_of(buffer, 0, bytes, HANDLER_EAGER, envelope, sizeof *envelope, flags);
    whole.am.least = bytes;
    return bytes <= larger(AM_SURE_PAYLOAD, transport->whole_payload) &&
           transport->send(peer, &whole.am) == OUTCOME_DONE;
}

bool protocol_send_immediate(struct peer *peer, const struct envelope *envelope,
                             const struct buffer *buffer, unsigned flags)
{
    int64_t bytes = buffer_bytes(*buffer);
    if (flags & SEND_SYNCHRONOUS || bytes > settings.eager_limit)
        return false;
    bool is_short = (size_t)bytes <= AM_SURE_PAYLOAD && buffer->type->contiguous;
    bool has_rivals = locks_are_real();
    if (UNLIKELY(has_rivals) && is_short &&
        virtual_endpoint_send(peer, envelope, buffer->address, bytes))
        return true;
    lock_acquire(&peer->lock);
    if (UNLIKELY(has_rivals || peer->open_endpoints))
        virtual_endpoint_pass_by(peer, envelope->context, is_short);
    bool is_sent =
        may_send_eagerly(peer, bytes) &&
        (is_short && peer->fastbox_out->box
             ? fastbox_write_eager(peer->fastbox_out, envelope, buffer->address, bytes, 0)
             : transport_took(peer, envelope, buffer, flags));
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
    if (allowance < bytes && peer->unanswered) /* earlier sends hide this one's round trip */
        return 0;
    if (!(send->flags & SEND_ATTENDED) && bytes > UNATTENDED_BACKLOG_LIMIT && transport->room)
        allowance = peer->backlog[LANE_ORDERED].first
                        ? 0
                        : smaller(allowance, (int64_t)transport->room(peer));
    return peer->credit >= allowance + CREDIT_PER_MESSAGE ? allowance : 0;
}

static enum offer choose_offer(struct send *send, struct transport *transport)
{
    int64_t bytes = buffer_bytes(send->buffer);
    if (bytes <= AM_SURE_PAYLOAD || !send->buffer.type->contiguous || !transport->get ||
        send->flags & SEND_BY_COPIES)
        return OFFER_NONE;
    int64_t exchanged =
        send->flags & SEND_EXCHANGING ? bytes * larger(send->peer->unanswered, 1) : 0;
    bool is_faster = transport->prefers_get && transport->prefers_get(bytes, exchanged);
    bool may_be_faster = is_faster || (size_t)bytes >= transport->get_threshold;
    bool may_be_needed =
        !(send->flags & SEND_ATTENDED) && send->eager < bytes && transport->gets_at_once;
    if (!(may_be_faster || may_be_needed) ||
        !transport->register_memory(send->buffer.address, offered_length(send, transport),
                                    ACCESS_REMOTE_READ, &send->region))
        return OFFER_NONE;
    if (is_faster || (may_be_faster && send->region.beats_copying))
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
    virtual_endpoint_close(peer, send->envelope.context);
    send->device = NULL;
    if (UNLIKELY(send->buffer.type->original))
        device_send_begin(send);
    bool by_get = send->offer == OFFER_FIRST_CHOICE;
    if (by_get)
        send->eager = 0;
    send->awaits_answer = send->eager < buffer_bytes(send->buffer) ||
                          send->flags & SEND_SYNCHRONOUS || peer->credit < CREDIT_PER_MESSAGE;
    peer->unanswered += send->awaits_answer;
    if (spends_credit(send->eager, send->awaits_answer))
        peer->credit -= send->eager + CREDIT_PER_MESSAGE;
    counter_add(send->awaits_answer ? &counters.messages_rendezvous : &counters.messages_eager, 1);
    counter_add(&counters.messages_rendezvous_get, by_get);
}
