/* A message that comes in several steps. All of it is under the polling lock. */
#pragma once

#include "message/receive.h"

struct arrival {
    /* An id is the address plus this count of reuses, which tells a late active message from a new
     * one. */
    uint64_t generation;
    struct peer *from;
    struct rts_header rts;
    struct message *message; /* until it is matched */
    struct receive *receive; /* from then on */
    int64_t eager_arrived;

    /* What is wanted beyond the eager bytes: [next, end) has been neither received nor got. */
    int64_t next, end;
    int gets_in_flight;
    struct chunk_pair *staging; /* of bytes on their way to a device, or NULL */
    bool lacks_a_piece;         /* a get has failed, so it ends only when its sender is given up */
    int failure;                /* its sender has recalled it, and awaits nothing more */
    struct link among_arrivals;

    /* While it waits for a sender that may be away. */
    struct link watched;
    bool is_watched;
    unsigned ams_seen;
    int64_t silent_since;
};

wire_id arrival_id(const struct arrival *arrival);

/* NULL if it has ended. */
struct arrival *arrival_from_id(wire_id id);

/* Asks the sender for what is still wanted, or for the key to the next piece of it. */
void arrival_send_cts(struct arrival *arrival, bool wants_key);

/* Completes the receive if nothing more is to come. */
void arrival_end_if_whole(struct arrival *arrival);

/* Starts to bring in what the sender has offered. */
void fetch_begin(struct arrival *arrival);
void fetch_forget(struct arrival *arrival);
/* Drops its gets that have not begun. */
void fetch_abort(struct arrival *arrival);

/* Fails the receives that a lost peer has yet to fill. */
void arrivals_abort(const struct peer *from);
/* For one that has ended, or that will never have a receive. */
void arrival_free(struct arrival *arrival);
