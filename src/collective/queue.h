/* Calls with requests on one board, which all members start in one order: a communicator's
 * nonblocking collectives, or the starts of one persistent request. They wait here for their turn,
 * and any poll moves the first on. */
#pragma once

#include "base/list.h"
#include "message/request.h"

struct operation;
struct subgroup;

/* A board costs a few collectives to set up, which a short-lived communicator is spared. */
enum { CALLS_BEFORE_BOARD = 3 };

/* Counts a call, and says whether it is the one that opens the board. */
static inline bool board_is_due(uint8_t *calls)
{
    return UNLIKELY(*calls <= CALLS_BEFORE_BOARD) && (*calls)++ == CALLS_BEFORE_BOARD;
}

/* All zeroes is an empty one. While it is not busy, it belongs to the thread that makes the calls,
 * which takes no lock. */
struct board_queue {
    struct board *board; /* NULL until it is opened, or if it cannot be */
    uint8_t calls;       /* so far, until the board is decided on */
    atomic_bool is_busy, is_opening;
    struct list waiting;
    int length, hindrances; /* the calls in it, and those of them that may not post early */
    struct link link;       /* among the busy ones */
};

/* For a team that will not last. All members call it, before their first collective. */
static inline void queue_forgo_board(struct board_queue *queue)
{
    queue->calls = CALLS_BEFORE_BOARD + 1;
}

/* Whether the queue is the way for a nonblocking call, as far as can be known. */
bool queue_wants(const struct board_queue *queue, const struct operation *operation);

/* Starts a call among all of a team, which has the tag for any messages. If it `opens` the board,
 * that too goes on in the background. */
struct request *queue_start(struct board_queue *queue, struct team *team,
                            const struct operation *operation, int tag, bool opens);

/* Starts of persistent requests need have no order, so each has a queue and a board of its own.
 * This takes over `messages`, a persistent request for the same call, and returns one that uses it
 * until there is a board. */
struct request *queue_prepare(struct team *team, const struct operation *operation, int tag,
                              struct request *messages);

/* Frees the pool of requests. */
void queues_close(void);
