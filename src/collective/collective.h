/* Collective operations over a team. All members make the same calls in the same order, and only
 * one thread at a time makes them on one `struct collective`. */
#pragma once

#include "base/numbers.h"
#include "collective/queue.h"
#include "message/message.h"

struct op;

/* What a communicator, window or file keeps for its collectives. */
struct collective {
    struct team team;    /* the local group */
    struct team *across; /* addresses an intercommunicator's remote group, or is NULL */
    unsigned sequence;   /* numbers those with requests, so that their messages do not mix */
    uint8_t calls;       /* blocking ones so far, until a board is decided on */
    bool knows_hosts;
    struct team_hosts *hosts; /* NULL unless several hosts have the members, and one has several */
    struct board *board;      /* memory shared with the members on this host; NULL until needed */
    /* Nonblocking calls have another board. Other libraries let ranks differ in how they order
     * those among the blocking ones, and programs have come to rely on that. */
    struct board_queue queue;
};

/* Needs no communication and allocates nothing. `context` must be no other team's, and `owner` is
 * the object that holds `collective`, or NULL. Copies `map`. */
void collective_open(struct collective *collective, uint64_t context, int rank,
                     const struct rank_map *map, struct object *owner);

/* Makes it an intercommunicator's. Both groups must have opened theirs with the same context. */
void collective_open_across(struct collective *collective, const struct rank_map *remote);

/* Needs no communication and does not wait. Call it from the owner's destroy function. */
void collective_close(struct collective *collective);

/* Frees what closed collectives left behind, before shareable memory goes. */
void collectives_close(void);

/* For the core's own use, on plain bytes. They block, and involve only the local group, even in an
 * intercommunicator. `mine` or `send` may be MPI_IN_PLACE. Sizes and offsets are in bytes. */
int collective_barrier(struct collective *collective);
int collective_bcast(struct collective *collective, void *buffer, int64_t bytes, int root);
int collective_allgather(struct collective *collective, const void *mine, int64_t bytes, void *all);
int collective_allgatherv(struct collective *collective, const void *mine, void *all,
                          const int64_t *sizes, const int64_t *offsets);
int collective_alltoall(struct collective *collective, const void *send, int64_t bytes,
                        void *receive);
int collective_alltoallv(struct collective *collective, const void *send, const int64_t *send_sizes,
                         const int64_t *send_offsets, void *receive, const int64_t *receive_sizes,
                         const int64_t *receive_offsets);

/* In place. `operation` is a predefined one's number, such as NUMBER_MPI_MAX. */
int collective_allreduce(struct collective *collective, int64_t *values, int count, int operation);

/* In an intercommunicator: what rank 0 of each group sends reaches every rank of the other. */
int collective_swap_across(struct collective *collective, const void *send, int64_t send_bytes,
                           void *receive, int64_t receive_bytes);
