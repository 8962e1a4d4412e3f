/* The calls on one board, which all members start in one order: a communicator's collectives, or
 * the starts of one persistent request. Nonblocking ones wait here for their turn, and any poll
 * moves the first on. */
#pragma once

#include "base/list.h"
#include "message/request.h"

struct operation;
struct subgroup;

/* A board costs a few collectives to set up, which a short-lived communicator is spared. */
enum { CALLS_BEFORE_BOARD = 3 };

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

/* Counts a call, and says whether it is the one that opens the board. */
static inline bool queue_is_due(struct board_queue *queue)
{
    return UNLIKELY(queue->calls <= CALLS_BEFORE_BOARD) && queue->calls++ == CALLS_BEFORE_BOARD;
}

/* For a team that will not last. All members call it, before their first collective. */
static inline void queue_forgo_board(struct board_queue *queue)
{
    queue->calls = CALLS_BEFORE_BOARD + 1;
}

/* Acquire: pairs with the release in leave_queue(). */
static inline bool queue_is_busy(const struct board_queue *queue)
{
    return atomic_load_explicit(&queue->is_busy, memory_order_acquire);
}

/* For a blocking call: waits until the board's opening has ended, or with `wholly` all before it.
 */
int queue_drain(struct board_queue *queue, bool wholly);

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
