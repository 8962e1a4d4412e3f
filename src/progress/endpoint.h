/* The state of polling and sending. A process has one endpoint, and message/ gives threads virtual
 * ones. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/report.h"
#include "progress/progress.h"

#include <poll.h>

/* How a process may sleep without missing work. */
struct sleep_plan {
    int descriptor;      /* readable when poll has work; preset to -1 for none */
    int64_t nanoseconds; /* the longest safe sleep; a poller only lowers it */
};

/* Something to poll. Both run under the polling lock. */
struct poller {
    /* Does a bounded amount of work, and says whether there was any. */
    bool (*poll)(void);
    /* False if there is work, so that the caller must poll again instead. May be NULL. */
    bool (*prepare_to_sleep)(struct sleep_plan *plan);
    /* True only if poll would find nothing, at a fraction of its cost. May be NULL. */
    bool (*is_quiet)(void);
};

enum { POLLER_LIMIT = 6, LONGEST_NAP = 500 * MILLISECOND };

struct endpoint {
    struct lock polling_lock;
    atomic_uint polls;       /* tells the progress thread that the application is polling */
    unsigned fruitful_polls; /* those in which anything happened; under the polling lock */
    atomic_int failure;      /* see progress_fail() */
    /* A handler sets this when it has ended a blocking call or the last receive, so that the poll
     * stops early: the next message is then left for the receive that the caller is about to post.
     */
    bool caller_is_served;
    /* A transport holds an active message back to gather more. The application's next wait then
     * polls even if it has nothing to wait for. */
    atomic_bool holds_back;
    bool has_short_sends; /* some open transport has send_short */
    /* The application has no use for MPI, as after MPI_Finalize, so a lost peer is no fault. */
    atomic_bool is_resting;

    const struct poller *pollers[POLLER_LIMIT + 2];                  /* NULL after the last */
    struct deferred *_Atomic deferred, *_Atomic deferred_to_program; /* the latest first */
    const struct poller *collectives; /* set while some are pending on shared memory */
    bool (*virtual_endpoints)(void);  /* polls them, and is set while any is open */
    bool (*chore)(void);              /* polled while it is set; sleeps are short meanwhile */

    /* The peers whose transport is full. The lock comes after a peer's. */
    atomic_int backlogged_count;
    struct lock backlogged_lock;
    struct list backlogged;
    bool (*drain_backlogs)(void);

    /* Set once anything has failed: the error that ends a wait which has become hopeless, or
     * MPI_SUCCESS. Called with no lock held. */
    int (*_Atomic interrupt)(const struct wait *wait);
    void (*tidy)(bool thoroughly); /* called now and then, if set */
    /* Hears of a wait that is about to sleep, again and again, and with NULL of a run of tests
     * that find nothing. Called with no lock held. Returns after how many more such tests to call
     * it again. */
    unsigned (*see_stall)(const struct wait *wait);
};

INTERNAL struct endpoint endpoint;

static inline unsigned endpoint_polls(void)
{
    return atomic_load_explicit(&endpoint.polls, memory_order_relaxed);
}

static inline bool endpoint_has_backlog(void)
{
    return atomic_load_explicit(&endpoint.backlogged_count, memory_order_relaxed);
}

/* For a call whose waits are too deep in it to hand their error up: MPI_SUCCESS, or that error. */
static inline int endpoint_failure(void)
{
    int failure = atomic_load_explicit(&endpoint.failure, memory_order_relaxed);
    return UNLIKELY(failure) ? FAIL(failure, "this process can no longer communicate")
                             : MPI_SUCCESS;
}

/* The rest is for this folder. */

struct nap {
    struct pollfd descriptors[POLLER_LIMIT + 1];
    int descriptor_count;
    int64_t nanoseconds;
};

/* False if there is work. `earlier_sleeps` counts those since the announcement. */
bool progress_plan_nap(struct nap *nap, unsigned earlier_sleeps);
