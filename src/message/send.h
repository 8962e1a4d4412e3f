/* A send that could not finish inside its call. */
#pragma once

#include "message/pooled.h"
#include "message/wire.h"

enum send_flag {
    SEND_SYNCHRONOUS = 1,
    SEND_ATTENDED = 2, /* the caller polls until it ends */
    SEND_REFUSABLE = 4,
};

struct send {
    struct request request;
    struct data data;
    struct envelope envelope;
    struct peer *peer; /* NULL for MPI_PROC_NULL */
    unsigned flags;

    /* The rest is under the peer's lock once the send is launched. */
    struct outgoing head; /* the first parcel and the eager bytes */
    struct outgoing rest; /* what the receiver asked for */
    int64_t eager, rest_end;
    wire_id arrival;
    int unfinished; /* of the head, the answer and the rest */
    bool started, awaits_answer;
    enum offer offer;
    struct region region; /* the offered piece */
    struct later_region *later_regions;
};

/* A parcel whose payload is part of a message. */
struct piece {
    struct parcel parcel;
    const struct data *data;
    int64_t offset;
};

void piece_pack(const struct parcel *parcel, void *destination);

static inline struct piece piece_of(const struct data *data, int64_t offset, int64_t length,
                                    enum handler_number handler, const void *header,
                                    size_t header_length)
{
    return (struct piece){{.handler = handler,
                           .header = header,
                           .header_length = header_length,
                           .length = length,
                           .least = smaller(length, PARCEL_SURE_PAYLOAD),
                           .payload = length && !data->type ? data->base + offset : NULL,
                           .fill = length && data->type ? piece_pack : NULL,
                           .total = data->bytes},
                          data,
                          offset};
}

INTERNAL struct pool send_pool;

/* Starts the protocol for a pending send. */
void send_launch(struct send *send);
int send_cancel(struct request *request);

/* message_send() and message_start_send() for any arguments. */
int send_slowly(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                struct team *team);
struct request *send_start_slowly(const void *buffer, int64_t count, struct datatype *type,
                                  int rank, int tag, struct team *team);

/* Sends a short message through shared memory if that can be done on the spot. */
bool send_at_once(const struct data *data, int rank, int tag, const struct team *team);
