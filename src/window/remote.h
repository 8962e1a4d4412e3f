/* The path to a target that is not mapped, and the active messages that pass along it.
 *
 * A target carries out one origin's orders in the order sent, each to its end. That gives
 * accumulates their order, and makes the answer to a flush a proof that all before it is done. What
 * does not fit in an order's active message travels as messages on the window's team. */
#pragma once

#include "base/float_modes.h"
#include "window/apply.h"

/* What passes between this process and one other in a window. */
struct remote {
    struct remote *next;
    struct window *window;
    struct peer *peer;
    int rank;

    /* As an origin. */
    _Atomic uint64_t sent;      /* orders that have no answer of their own */
    _Atomic uint64_t asked;     /* how many of them a flush has followed */
    _Atomic uint64_t confirmed; /* and how many are known to be done */
    atomic_int unfinished;      /* operations whose buffers are still in use */
    atomic_int error;           /* the first that no call has reported yet */
    atomic_int accumulating;    /* see remote_issue() */
    atomic_int published;       /* hands each operation to the thread that will hear its answer */
    _Atomic enum { LOCK_ASKED, LOCK_AGREED, LOCK_REFUSED } lock_answer;
    _Atomic uint64_t streams_sent, streams_confirmed; /* of those that have no result */
    atomic_int streams_unfinished;                    /* those whose buffers are still in use */

    /* As a target, under the polling lock. */
    struct list orders;
    struct deferred deferred;
    struct link among_proxies;
    struct ticket ticket;
    int refusal; /* of an order with no answer of its own, for the next flush to report */
};

enum order_kind {
    ORDER_ACT,
    ORDER_FLUSH,
    ORDER_LOCK,
    ORDER_TRY_LOCK,
    ORDER_UNLOCK,
    NOTICE_LOCK_RETURNED, /* names no window, because that may be gone when it arrives */
    ANSWER_RESULT,
    ANSWER_FLUSH,
    ANSWER_LOCK,
    STREAM_PUT, /* these have another header: see stream.h */
    STREAM_GET,
    STREAM_ACCUMULATE,
    STREAM_FETCH,
    STREAM_RESULT,
};

/* The header of every active message. */
struct rma_header {
    uint8_t kind, verb;
    bool exclusive;
    uint8_t error;
    int32_t window, rank; /* the receiver's number for it, and the sender's rank in it */
    uint32_t tag;
    uint64_t token; /* the origin's own, returned in the answer */
    /* Only ORDER_ACT has the rest. Its payload is the serial form of the type and then the source,
     * each if it fits. */
    int64_t offset, count, source_bytes, result_bytes;
    int64_t type_bytes;
    int32_t op;
    float_modes modes; /* the origin's */
};

enum { TAG_OF_TYPE, TAG_OF_SOURCE, TAG_OF_RESULT, TAGS_PER_ORDER = 4 };

static inline bool type_is_inline(const struct rma_header *order)
{
    return order->type_bytes <= AM_SURE_PAYLOAD;
}

static inline bool source_is_inline(const struct rma_header *order)
{
    return !order->source_bytes || order->type_bytes + order->source_bytes <= AM_SURE_PAYLOAD;
}

static inline bool result_is_inline(const struct rma_header *order)
{
    return order->result_bytes <= AM_SURE_PAYLOAD;
}

struct remote *remote_of(struct window *window, int rank);
void remotes_clear(struct window *window);

/* Fills in `window` and `rank`. */
void order_send(struct remote *remote, struct rma_header *order, const void *payload,
                size_t length);

/* Starts a checked action. `request` is NULL, or left alone if the action ends at once. */
void remote_issue(struct remote *remote, struct action *action, struct request **request);

/* A flush in two halves, so that many can overlap. Local completion needs only the second, which
 * returns the first error of any earlier operation. */
void remote_ask_to_confirm(struct remote *remote);
int remote_await(struct remote *remote, bool at_target);

/* Completes the operations on every remote target, there or only here. */
int remotes_flush(struct window *window, bool at_targets);

/* Takes an answer. */
void remote_hear(struct remote *remote, const struct rma_header *answer, const void *payload,
                 size_t length);

/* Receives every active message of every window. */
am_handler window_handle_am;

/* An operation that outlasts its call. It has a piece for each message, answer or transfer that it
 * waits for, and one for its issuer, so that it cannot end while pieces are still being added. */
struct rma_operation {
    struct request request;
    struct remote *remote; /* only while it is pending */
    int rank;
    atomic_int pieces, error;
    bool visible;         /* the program has the request */
    struct buffer result; /* where an answer's payload goes; the type is retained */
    void *serial_type;
    struct link unanswered; /* see failure.h */
    struct transfer transfer;
    struct region region;
};

struct rma_operation *operation_begin(struct remote *remote, struct request **request);
void operation_add_piece(struct rma_operation *operation);
void operation_end_piece(struct rma_operation *operation, int error);

/* Registers the window's memory if some open transport has RDMA, and says how to reach it. */
void rdma_expose(struct window *window, struct target_key *key);
void rdma_conceal(struct window *window);

/* False, having done nothing, if the action must go as an order instead. */
bool rdma_issue(struct rma_operation *operation, const struct action *action);
bool rdma_suits(struct remote *remote, const struct action *action);
