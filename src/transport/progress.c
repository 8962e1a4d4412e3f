#include "transport/engine.h"

#include "transport/outbox.h"
#include "transport/sleeper.h"

enum {
    FIRST_NAP = MILLISECOND, /* bounds the delay from a missed wake-up: see sleeper.h */
    CHORE_NAP = 100 * MICROSECOND,
};

struct engine engine;
FAST_THREAD_LOCAL int polling_depth;
parcel_handler *parcel_handlers[HANDLER_COUNT];
atomic_bool parcels_held_back;

/* Since this thread's last nap. Whoever had the lock may have held it without polling. */
static FAST_THREAD_LOCAL bool poll_was_refused;

void progress_hold(void)
{
    if (polling_depth++ == 0)
        lock_acquire(&engine.polling_lock);
}

ALWAYS_INLINE void release_polling_lock(void)
{
    bool thread_wanted = engine.thread_wanted;
    if (UNLIKELY(thread_wanted))
        engine.thread_wanted = false;
    lock_release(&engine.polling_lock);
    if (UNLIKELY(thread_wanted))
        progress_thread_start();
}

void progress_release(void)
{
    if (--polling_depth == 0)
        release_polling_lock();
}

void progress_wake(void)
{
    sleeper_wake(own_sleeper);
}

void progress_defer(struct deferred *deferred)
{
    deferred->next = atomic_load_explicit(&engine.deferred, memory_order_relaxed);
    if (locks_are_off()) {
        atomic_store_explicit(&engine.deferred, deferred, memory_order_relaxed);
        return;
    }
    while (!atomic_compare_exchange_weak(&engine.deferred, &deferred->next, deferred))
        continue;
    progress_wake();
}

/* Work that is deferred meanwhile waits for the next poll. */
static void run_deferred(void)
{
    struct deferred *latest = atomic_load_explicit(&engine.deferred, memory_order_relaxed);
    if (locks_are_off())
        atomic_store_explicit(&engine.deferred, NULL, memory_order_relaxed);
    else
        latest = atomic_exchange(&engine.deferred, NULL);

    struct deferred *earliest = NULL;
    while (latest) {
        struct deferred *earlier = latest->next;
        latest->next = earliest;
        earliest = latest;
        latest = earlier;
    }
    while (earliest) {
        struct deferred *later = earliest->next;
        earliest->run(earliest);
        earliest = later;
    }
}

static bool has_deferred_work(void)
{
    return atomic_load_explicit(&engine.deferred, memory_order_relaxed);
}

bool progress_poll(void)
{
    if (polling_depth || !lock_try(&engine.polling_lock)) {
        poll_was_refused = true;
        return false;
    }
    polling_depth = 1;
    engine.caller_is_served = false;
    atomic_store_explicit(&engine.polls,
                          atomic_load_explicit(&engine.polls, memory_order_relaxed) + 1,
                          memory_order_relaxed);

    bool worked = false;
    for (struct transport **transport = open_transports; *transport; transport++)
        worked |= (*transport)->poll();
    if (!outbox_is_empty())
        worked |= outbox_drain();
    if (engine.chore)
        worked |= engine.chore();
    if (has_deferred_work()) {
        run_deferred();
        worked = true;
    }

    engine.fruitful_polls += worked;
    polling_depth = 0;
    release_polling_lock();
    if (worked && !locks_are_off())
        progress_wake(); /* the work may have been another thread's */
    return worked;
}

bool progress_plan_nap(struct nap *nap, unsigned earlier_sleeps)
{
    /* Nobody wakes a sender when a shared queue has room again. */
    bool will_be_woken = earlier_sleeps && !poll_was_refused && outbox_is_empty();
    nap->nanoseconds = will_be_woken ? LONGEST_NAP : FIRST_NAP;
    poll_was_refused = false;
    nap->descriptor_count = 0;

    progress_hold();
    bool idle = !has_deferred_work();
    if (engine.chore)
        nap->nanoseconds = CHORE_NAP;
    for (struct transport **transport = open_transports; idle && *transport; transport++) {
        struct sleep_plan plan = {.descriptor = -1, .nanoseconds = nap->nanoseconds};
        idle = (*transport)->prepare_to_sleep(&plan);
        nap->nanoseconds = plan.nanoseconds;
        if (plan.descriptor >= 0)
            nap->descriptors[nap->descriptor_count++] =
                (struct pollfd){.fd = plan.descriptor, .events = POLLIN};
    }
    progress_release();
    return idle;
}
