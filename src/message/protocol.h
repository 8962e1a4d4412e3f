/* The protocols by which a message leaves, and the choice among them. wire.h has their headers.
 *
 * Immediate             One active message, which the transport takes inside the call: no request.
 * Eager                 Any number of them, sent without waiting for the receive.
 * Rendezvous by copies  An RTS with the first bytes. The rest follows the receiver's CTS.
 * Rendezvous by get     An RTS with a key, by which the receiver gets the bytes for itself. */
#pragma once

#include "base/counters.h"
#include "message/send.h"
#include "transport/fastbox.h"

/* The longest payload whose record in a fast box is one cache line. */
enum { ONE_LINE_PAYLOAD = CACHE_LINE - RECORD_WORD_BYTES - sizeof(struct envelope) };

ALWAYS_INLINE bool may_send_eagerly(const struct peer *peer, int64_t bytes)
{
    return peer->credit >= bytes + CREDIT_PER_MESSAGE && !peer->backlog[LANE_ORDERED].first;
}

ALWAYS_INLINE void note_immediate(struct peer *peer, int64_t bytes)
{
    peer->credit -= bytes + CREDIT_PER_MESSAGE;
    counter_add(&counters.messages_immediate, 1);
}

/* False if there is no room. `place` is for the reader. */
ALWAYS_INLINE bool fastbox_write_eager(struct fastbox_writer *writer,
                                       const struct envelope *envelope, const void *address,
                                       size_t bytes, uint16_t place)
{
    char *content = fastbox_reserve(writer, record_bytes(sizeof *envelope + bytes));
    if (UNLIKELY(!content))
        return false;
    if (bytes > ONE_LINE_PAYLOAD)
        fastbox_own_ahead(writer);
    record_fill(content + sizeof *envelope, address, bytes);
    memcpy(content, envelope, sizeof *envelope);
    fastbox_commit(writer, content,
                   (struct record){PAYLOAD_INLINE, HANDLER_EAGER, sizeof *envelope, bytes, place});
    return true;
}

/* False, having done nothing, if the message needs a request. `buffer` is from buffer_flat(). */
bool protocol_send_immediate(struct peer *peer, const struct envelope *envelope,
                             const struct buffer *buffer, unsigned flags);

/* The same for the commonest case alone, inline, since a call would cost as much as the work. */
ALWAYS_INLINE bool protocol_send_one_line(const void *address, int64_t count,
                                          const struct datatype *type, int rank, int tag,
                                          const struct team *team)
{
    int64_t bytes = count * type->size;
    if (UNLIKELY((uint64_t)bytes > ONE_LINE_PAYLOAD || rank < 0 || !type->contiguous ||
                 !biased_try()))
        return false;
    struct peer *peer = peer_if_built(rank_map_index(&team->map, rank));
    struct envelope *envelope =
        LIKELY(peer && !peer->open_endpoints && may_send_eagerly(peer, bytes))
            ? fastbox_reserve_line(peer->fastbox_out)
            : NULL;
    if (LIKELY(envelope)) {
        copy_tiny(envelope + 1, datatype_first_byte(type, address), bytes);
        *envelope = (struct envelope){team->context, team->rank, tag};
        fastbox_commit_line(peer->fastbox_out, envelope,
                            record_inline(HANDLER_EAGER, sizeof *envelope, bytes));
        note_immediate(peer, bytes);
    }
    biased_end();
    return envelope;
}

/* Picks among the others for a send, and spends its credit. The caller holds the peer's lock. */
void protocol_choose(struct send *send, struct transport *transport);

/* How much of the message one key covers. */
static inline int64_t offered_length(const struct send *send, const struct transport *transport)
{
    return smaller(transport->registration_step, buffer_bytes(send->buffer));
}
