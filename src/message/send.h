/* A send that could not finish inside its call. */
#pragma once

#include "message/pooled.h"
#include "message/wire.h"

enum send_flag {
    SEND_SYNCHRONOUS = 1,
    SEND_ATTENDED = 2, /* the caller polls until it ends */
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

INTERNAL struct pool send_pool;

/* Starts the protocol for a pending send. */
void send_launch(struct send *send);
int send_cancel(struct request *request);

/* Sends a short message through shared memory if that can be done on the spot. */
bool send_at_once(const struct data *data, int rank, int tag, const struct team *team);
