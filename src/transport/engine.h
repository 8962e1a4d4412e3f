/* What the parts of the progress engine, and the message layer's fast paths, share. */
#pragma once

#include "base/clock.h"
#include "base/lock.h"
#include "transport/progress.h"
#include "transport/selection.h"

#include <poll.h>

struct engine {
    struct lock polling_lock;
    atomic_uint polls;       /* tells the progress thread that the application is polling */
    unsigned fruitful_polls; /* those in which anything happened; under the polling lock */
    /* A handler sets this when it has ended a blocking call, so that the poll stops early: the next
     * message is then left for the receive that the caller is about to post. */
    bool caller_is_served;
    /* Polled while set, under the polling lock. Sleeps are short meanwhile. */
    bool (*chore)(void);
    /* Hears of a wait that is about to sleep, again and again, and with NULL of a run of tests
     * that find nothing. Called with no lock held. */
    void (*see_stall)(const struct wait *wait);
    struct deferred *_Atomic deferred, *_Atomic deferred_to_program; /* the latest first */
};

INTERNAL struct engine engine;
INTERNAL FAST_THREAD_LOCAL int polling_depth;

static inline unsigned engine_polls(void)
{
    return atomic_load_explicit(&engine.polls, memory_order_relaxed);
}

enum { LONGEST_NAP = 500 * MILLISECOND };

struct nap {
    struct pollfd descriptors[TRANSPORT_LIMIT + 1];
    int descriptor_count;
    int64_t nanoseconds;
};

/* False if there is work. `earlier_sleeps` counts those since the announcement. */
bool progress_plan_nap(struct nap *nap, unsigned earlier_sleeps);
