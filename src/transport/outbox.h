/* Sending that never answers "retry": what a transport cannot take now waits in the peer's
 * backlog, which the progress engine drains. */
#pragma once

#include "transport/peer.h"

enum lane {
    LANE_ORDERED, /* in the order submitted */
    LANE_BULK,    /* long streams, which yield to the ordered lane */
};

/* One or more active messages. Both functions run under the peer's lock, so they must not submit.
 */
struct outgoing {
    struct link link;
    /* Sends what it can with transport->send, and says whether that was all. */
    bool (*push)(struct outgoing *outgoing, struct peer *peer, struct transport *transport);
    /* After the last push. The outbox does not touch the struct again. */
    void (*sent)(struct outgoing *outgoing);
    int64_t position; /* a push that sends only a part changes this */
};

void outbox_submit(struct peer *peer, enum lane lane, struct outgoing *outgoing);

/* For a caller that holds the peer's lock. */
void outbox_submit_locked(struct peer *peer, enum lane lane, struct outgoing *outgoing);

/* The same, but nothing is pushed until the transports have been polled. */
void outbox_enqueue_locked(struct peer *peer, enum lane lane, struct outgoing *outgoing);

/* Sends one active message in the ordered lane, copying it if it must wait. The payload is at most
 * AM_SURE_PAYLOAD bytes. */
void outbox_send(struct peer *peer, enum handler_number handler, const void *header,
                 size_t header_length, const void *payload, size_t length);

void outbox_send_locked(struct peer *peer, enum handler_number handler, const void *header,
                        size_t header_length, const void *payload, size_t length);

/* For a lost peer, whose lock the caller holds: counts all that waits for it as sent. */
void outbox_discard_locked(struct peer *peer);

/* For endpoint.drain_backlogs. */
bool outbox_drain(void);
