/* The headers of the active messages that carry MPI's messages. protocol.h names the protocols.
 *
 *   EAGER   A whole message.
 *   RTS     Opens any other. Its first `eager` bytes follow at once, here and in DATA.
 *
 * If those are not all, or the send is synchronous, the sender awaits an answer to the match:
 *
 *   CTS     Asks for the rest as DATA, or for the KEY by which to get the next piece.
 *   FIN     Nothing more is needed. A sender that has offered a key always awaits this.
 *
 * Credit bounds what a receiver holds for messages that nobody has asked for. Eager bytes spend it,
 * and CREDIT returns it once they are received. Without credit only envelopes are sent. */
#pragma once

#include "transport/outbox.h"

struct envelope {
    uint64_t context;
    int32_t source, tag;
};

/* Names a send or an arrival at the other end. */
typedef uint64_t wire_id;

enum offer {
    OFFER_NONE,
    OFFER_FIRST_CHOICE, /* a get is the faster way */
    OFFER_IF_AWAY,      /* get only what the sender is not there to push */
};

struct rts_header {
    struct envelope envelope;
    int64_t total, eager;
    wire_id send; /* 0 if no answer is awaited */
    uint8_t offer, transport, refusable;
    uint8_t on_device; /* see device.c */
    /* The rest is sent only with an offer. */
    int64_t key_length;
    struct remote_key key; /* to the first bytes of the message */
};

/* With no arrival, it continues the sender's latest RTS. */
struct data_header {
    wire_id arrival;
    int64_t offset;
};

struct cts_header {
    wire_id send, arrival;
    int64_t offset, end;
    uint64_t wants_key;
};

struct key_header {
    wire_id arrival;
    int64_t offset, length;
    struct remote_key key;
};

struct fin_header {
    wire_id send;
    uint64_t cancelled;
};

struct cancel_header {
    uint64_t context;
    wire_id send;
    int64_t failure; /* if any, the message keeps its place, and fails the receive that takes it */
};

/* What a held message takes beside its bytes: its record, and its share of a long queue's indices.
 */
enum { CREDIT_PER_MESSAGE = 384 };

/* A bare envelope that awaits its answer is free: its sender's request bounds their number. */
static inline bool spends_credit(int64_t eager_bytes, bool awaits_answer)
{
    return eager_bytes > 0 || !awaits_answer;
}

/* Enough owed credit to be worth an active message. */
INTERNAL int credit_batch;

void credit_send(struct peer *peer);

/* Call it with no lock held but the polling lock. */
ALWAYS_INLINE void credit_return(struct peer *peer, int64_t eager_bytes)
{
    if (UNLIKELY(shared_count_add(&peer->credit_owed, (int)eager_bytes + CREDIT_PER_MESSAGE) >=
                 credit_batch))
        credit_send(peer);
}

am_handler handle_eager, handle_rts, handle_data, handle_cts, handle_key, handle_fin, handle_cancel;
