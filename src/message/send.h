/* A send that could not finish inside its call. */
#pragma once

#include "message/pooled.h"
#include "message/wire.h"

enum send_flag {
    SEND_SYNCHRONOUS = 1,
    SEND_ATTENDED = 2, /* the caller polls until it ends */
    SEND_REFUSABLE = 4,
    SEND_EXCHANGING = 8, /* the caller receives meanwhile, so its core is not free to pipeline */
    SEND_BY_COPIES = 16, /* no peer may get it */
};

struct send {
    struct request request;
    struct buffer buffer; /* from buffer_flat() */
    struct envelope envelope;
    struct peer *peer; /* NULL for MPI_PROC_NULL */
    const struct team *team;
    unsigned flags;

    /* The rest is under the peer's lock once the send is launched. */
    struct outgoing head; /* the first active message and the eager bytes */
    struct outgoing rest; /* what the receiver asked for */
    int64_t eager, rest_end;
    wire_id arrival;
    int unfinished; /* of the head, the answer and the rest */
    bool started, awaits_answer;
    enum offer offer;
    struct region region; /* the offered piece */
    struct later_region *later_regions;
    struct device_send *device; /* NULL unless it is long, and on a device */
    struct link among_sends;    /* to its peer */
};

/* An active message whose payload is part of a message. */
struct fragment {
    struct active_message am;
    const struct buffer *buffer;
    int64_t offset;
};

void fragment_pack(const struct active_message *am, void *destination);

static inline struct fragment fragment_of(const struct buffer *buffer, int64_t offset,
                                          int64_t length, enum handler_number handler,
                                          const void *header, size_t header_length, unsigned flags)
{
    bool is_flat = buffer->type->contiguous;
    return (struct fragment){{.handler = handler,
                              .header = header,
                              .header_length = header_length,
                              .length = length,
                              .least = smaller(length, AM_SURE_PAYLOAD),
                              .payload = is_flat ? displace(buffer->address, offset) : NULL,
                              .fill = length && !is_flat ? fragment_pack : NULL,
                              .total = buffer_bytes(*buffer),
                              .more_may_follow = !(flags & SEND_ATTENDED)},
                             buffer,
                             offset};
}

INTERNAL struct pool send_pool;

/* Starts the protocol for a pending send. */
void send_launch(struct send *send);
int send_cancel(struct request *request);
/* Ends those to the peer that have failed, or asks it to. Call it under the polling lock. */
void sends_abort(struct peer *peer);

/* Starts a send with any set of flags. */
struct request *send_start(const void *address, int64_t count, struct datatype *type, int rank,
                           int tag, const struct team *team, unsigned flags);

/* Lets go of the buffer of a send by copies: what has yet to leave is copied to its place in
 * `copy`, which has room for the whole message and must outlast the send. */
void send_detach(struct send *send, char *copy);

/* message_send() and message_start_send() for any arguments. */
int send_slowly(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                struct team *team);
struct request *send_start_slowly(const void *buffer, int64_t count, struct datatype *type,
                                  int rank, int tag, struct team *team);
