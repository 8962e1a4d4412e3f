/* What a window holds. Private to this folder, but for direct.h.
 *
 * A target is reached in one of two ways, for the life of the window. If its memory is mapped here,
 * an operation is done at once with loads, stores and atomics. Otherwise it is *remote*: operations
 * go by RDMA, or as streams or orders that the target's process carries out on the origin's behalf,
 * with the very code that a mapped origin runs. Locks are likewise taken directly or by proxy. */
#pragma once

#include "base/report.h"
#include "collective/collective.h"
#include "datatype/op.h"
#include "memory/interval.h"
#include "memory/shareable.h"
#include "message/failure.h"
#include "window/ticket.h"
#include "window/window.h"

/* What one process of the host tells the others about its dealings with a target. */
struct origin_slot {
    _Alignas(CACHE_LINE) atomic_int atomics_running;
    atomic_bool waiting; /* for the lock, with this ticket */
    atomic_bool exclusive;
    _Atomic uint64_t ticket;
    _Atomic uint64_t posts, completions; /* epochs that the target has opened, and it has ended */
    _Atomic uint64_t streams_done;       /* by the target: see stream.h */
    int rank;
};

/* Guards a part of a window against accumulates: see apply.h. */
struct stripe {
    _Alignas(CACHE_LINE) atomic_int state;
    int locked_words; /* since atomics were last allowed */
};

enum { STRIPE_GUARDED = 0, STRIPE_LOCKED, STRIPE_OPEN };
enum { STRIPES = 16, LEAST_STRIPE_SHIFT = 12 };

/* Each rank has one for each window, in shareable memory. */
struct control {
    _Alignas(CACHE_LINE) struct ticket_lock lock;
    atomic_int direct_waiters, proxy_waiters;
    _Alignas(CACHE_LINE) atomic_int slots_taken;
    struct stripe stripes[STRIPES];
    struct origin_slot slots[];
};

/* This process's access epoch on one target. */
enum hold {
    HOLD_NONE,
    HOLD_AWAITED, /* a lock has been asked for */
    HOLD_STARTED,
    HOLD_UNCHECKED, /* locked with MPI_MODE_NOCHECK, so with no ticket */
    HOLD_SHARED,
    HOLD_EXCLUSIVE,
};

struct target {
    char *memory; /* as mapped here, if it is */
    int64_t size, unit;
    struct control *control;       /* NULL unless mapped */
    struct origin_slot *slot;      /* this process's, in `control` */
    struct origin_slot *guest;     /* that rank's in this process's control, if it has one */
    struct remote *_Atomic remote; /* NULL until an order or a transfer passes either way */
    _Atomic enum hold hold;
    int number;  /* of the window's object in that process */
    bool direct; /* operations use `memory` and `control` */
    bool is_by_xpmem, takes_streams;
    uint8_t stripe_shift; /* turns an offset into its stripe */
};

/* A fence opens an epoch only if an operation follows it. */
enum fence { FENCE_NONE, FENCE_PASSED, FENCE_EPOCH };

/* Tags on the window's team. Each order that needs messages has a block of its own from TAG_ORDERS.
 */
enum { TAG_POST, TAG_COMPLETE, TAG_ORDERS = 4 };

struct window {
    struct annotated annotated;
    struct target *targets;
    int size, rank;
    _Atomic enum fence fence;
    bool serves; /* some origin needs this process to act for it */
    int flavor;
    bool contiguous; /* a shared window whose parts follow each other */

    struct lock lock; /* for the epochs, the regions and the making of remotes */
    int locked_targets;
    bool locked_all, started, posted;
    int *started_ranks, started_count;
    int *posted_ranks, posted_count; /* those that have not yet been seen to complete */

    struct interval *regions; /* attached to a dynamic window */
    int empty_regions;

    struct remote *_Atomic remotes; /* a list that only grows */
    atomic_uint orders_tagged;
    atomic_int answers_leaving; /* messages that still read the window */

    struct transport *network; /* the one that `region` is registered with, or NULL */
    struct region region;
    struct target_key *keys; /* by rank; NULL if there is no network with RDMA */

    void *allocation;
    struct attachment **attachments;
    int attachment_count;
    struct team team;
    struct collective collective;
    struct session *session;
    struct info *hints;
    struct dependence dependence;
    struct link among_retired;
};

struct target_key {
    struct remote_key key;
    bool valid;
};

static inline struct target *own_target(struct window *window)
{
    return &window->targets[window->rank];
}

static inline enum hold hold_on(struct target *target)
{
    return atomic_load_explicit(&target->hold, memory_order_relaxed);
}

static inline void set_hold(struct target *target, enum hold hold)
{
    atomic_store_explicit(&target->hold, hold, memory_order_relaxed);
}

/* Whether this thread has stored into a mapped target since its last full barrier. */
INTERNAL FAST_THREAD_LOCAL bool stores_unflushed;

/* Orders this thread's loads and stores of window memory, as other processes see them. */
ALWAYS_INLINE void memory_barrier(void)
{
#if defined(__SANITIZE_THREAD__) /* it refuses fences */
    static atomic_int word;
    atomic_fetch_add(&word, 1);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* The same, but a load may still pass an earlier store. It costs nothing on x86. */
ALWAYS_INLINE void light_barrier(void)
{
#if !defined(__SANITIZE_THREAD__)
    atomic_thread_fence(memory_order_acq_rel);
#endif
}

/* After a store that may end the wait of a rank on this host. */
static inline void window_wake(struct window *window, int rank)
{
    if (rank == window->rank)
        progress_wake();
    else
        peer_wake(team_peer(&window->team, rank));
}

COLD int window_refuse_rank(const struct window *window, int rank);
int window_check_assertions(int assertions);

/* MPI_ERR_RMA_SYNC, naming the epoch, if an access epoch is open that a new one cannot overlap.
 * Call it under the window's lock. */
int window_check_no_access_epoch(const struct window *window, bool locks_may_stay);
int window_check_not_posted(const struct window *window);

/* The same check for a lock or a start, after which the last fence can open no epoch. */
int window_admit_epoch(struct window *window, bool locks_may_stay);

/* Fills in the hints and the predefined attributes. */
void window_describe(struct window *window, struct info *info);

/* Starts the progress thread if an origin may need this process while it computes. */
void window_ensure_progress(struct window *window);

/* Whether all the data of `count` elements at `address` is attached to a dynamic window. */
bool regions_hold(struct window *window, int64_t address, int64_t count,
                  const struct datatype *type);
void regions_clear(struct window *window);
