#include "progress/endpoint.h"

#include "job/job.h"
#include "memory/passing.h"
#include "progress/sleeper.h"

#include <sched.h>

enum {
    FIRST_NAP = MILLISECOND, /* bounds the delay from a missed wake-up: see sleeper.h */
    CHORE_NAP = 100 * MICROSECOND,
    POLLS_PER_ROUND = 4096,
    POLLS_PER_YIELD = 16, /* a program may be working between its tests */
    TIDYING_INTERVAL = 100 * MILLISECOND,
};

struct endpoint endpoint;
FAST_THREAD_LOCAL bool on_progress_thread;
static FAST_THREAD_LOCAL int polling_depth;

/* Since this thread's last nap. Whoever had the lock may have held it without polling. */
static FAST_THREAD_LOCAL bool poll_was_refused;

void progress_hold(void)
{
    if (polling_depth++ == 0)
        lock_acquire(&endpoint.polling_lock);
}

void progress_release(void)
{
    if (--polling_depth == 0)
        lock_release(&endpoint.polling_lock);
}

void progress_wake(void)
{
    sleeper_wake(own_sleeper);
}

void progress_fail(int error)
{
    progress_hold();
    endpoint.failure = error;
    progress_release();
    progress_wake();
}

static bool has_failed(void)
{
    return atomic_load_explicit(&endpoint.failure, memory_order_relaxed);
}

static void push(struct deferred *_Atomic *stack, struct deferred *deferred)
{
    bool has_bias = section_begin();
    deferred->next = atomic_load_explicit(stack, memory_order_relaxed);
    if (has_bias)
        atomic_store_explicit(stack, deferred, memory_order_relaxed);
    while (!has_bias && !atomic_compare_exchange_weak(stack, &deferred->next, deferred))
        continue;
    section_end(has_bias);
    if (locks_have_company())
        progress_wake();
}

void progress_defer(struct deferred *deferred)
{
    push(&endpoint.deferred, deferred);
}

void progress_defer_to_program(struct deferred *deferred)
{
    push(&endpoint.deferred_to_program, deferred);
}

/* Work that is deferred meanwhile waits for the next poll. */
static void run_deferred(struct deferred *_Atomic *stack)
{
    struct deferred *latest = atomic_load_explicit(stack, memory_order_relaxed);
    if (biased_depth())
        atomic_store_explicit(stack, NULL, memory_order_relaxed);
    else
        latest = atomic_exchange(stack, NULL);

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

static bool has_work(struct deferred *_Atomic *stack)
{
    return atomic_load_explicit(stack, memory_order_relaxed);
}

static bool has_work_for_program(void)
{
    return has_work(&endpoint.deferred_to_program) && !on_progress_thread;
}

/* What is seldom needed, and takes system calls to find. */
static COLD void make_round(void)
{
    static int64_t tidied_at;
    int64_t now = clock_nanoseconds();
    passing_serve();
    if (now - tidied_at < TIDYING_INTERVAL)
        return;
    tidied_at = now;
    if (endpoint.tidy)
        endpoint.tidy(false);
}

bool progress_poll(void)
{
    if (polling_depth || has_failed() || !lock_try(&endpoint.polling_lock)) {
        poll_was_refused = true;
        return false;
    }
    polling_depth = 1;
    endpoint.caller_is_served = false;
    atomic_store_explicit(&endpoint.polls, endpoint_polls() + 1, memory_order_relaxed);

    if (UNLIKELY(endpoint_polls() % POLLS_PER_ROUND == 0))
        make_round();

    bool worked = false;
    for (const struct poller **poller = endpoint.pollers; *poller; poller++)
        worked |= (*poller)->poll();
    if (endpoint.virtual_endpoints)
        worked |= endpoint.virtual_endpoints();
    if (endpoint_has_backlog())
        worked |= endpoint.drain_backlogs();
    if (endpoint.collectives)
        worked |= endpoint.collectives->poll();
    if (endpoint.chore)
        worked |= endpoint.chore();
    if (has_work(&endpoint.deferred)) {
        run_deferred(&endpoint.deferred);
        worked = true;
    }
    if (UNLIKELY(has_work_for_program())) {
        run_deferred(&endpoint.deferred_to_program);
        worked = true;
    }

    endpoint.fruitful_polls += worked;
    polling_depth = 0;
    lock_release(&endpoint.polling_lock);
    if (worked && locks_have_company())
        progress_wake(); /* the work may have been another thread's */
    return worked;
}

/* Counts as a poll if it shows that one would find nothing. */
ALWAYS_INLINE bool is_quiet(void)
{
    if (UNLIKELY(!biased_try()))
        return false;
    const struct poller *poller = endpoint.pollers[0];
    unsigned polls = endpoint_polls() + 1;
    uintptr_t other_work = (uintptr_t)endpoint.pollers[1] | (uintptr_t)endpoint.collectives |
                           (uintptr_t)endpoint.chore | (uintptr_t)endpoint.virtual_endpoints |
                           endpoint_has_backlog() | has_work(&endpoint.deferred) |
                           has_work(&endpoint.deferred_to_program);
    bool quiet = LIKELY(!other_work && polls % POLLS_PER_ROUND && poller && poller->is_quiet &&
                        poller->is_quiet());
    if (quiet)
        atomic_store_explicit(&endpoint.polls, polls, memory_order_relaxed);
    biased_end();
    return quiet;
}

static FAST_THREAD_LOCAL struct {
    unsigned count, stall_at;
} idle_polls;

static NEVER_INLINE void note_idle_polls(void)
{
    if (job.crowded && idle_polls.count % POLLS_PER_YIELD == 0)
        sched_yield();
    if ((int)(idle_polls.count - idle_polls.stall_at) >= 0 && endpoint.see_stall)
        idle_polls.stall_at = idle_polls.count + endpoint.see_stall(NULL);
}

bool progress_poll_politely(void)
{
    if (!is_quiet() && progress_poll())
        return true;
    if (UNLIKELY((int)(++idle_polls.count - idle_polls.stall_at) >= 0 || job.crowded))
        note_idle_polls();
    return false;
}

bool progress_plan_nap(struct nap *nap, unsigned earlier_sleeps)
{
    /* Nobody wakes a sender when a shared queue has room again. */
    bool will_be_woken = earlier_sleeps && !poll_was_refused && !endpoint_has_backlog();
    nap->nanoseconds = will_be_woken ? LONGEST_NAP : FIRST_NAP;
    poll_was_refused = false;
    nap->descriptor_count = 0;

    progress_hold();
    if (earlier_sleeps)
        make_round();
    bool idle = !has_work(&endpoint.deferred) && !has_work_for_program();
    if (endpoint.collectives && !endpoint.collectives->prepare_to_sleep(NULL))
        idle = false;
    if (endpoint.chore)
        nap->nanoseconds = CHORE_NAP;
    for (const struct poller **poller = endpoint.pollers; idle && *poller; poller++) {
        struct sleep_plan plan = {.descriptor = -1, .nanoseconds = nap->nanoseconds};
        idle = !(*poller)->prepare_to_sleep || (*poller)->prepare_to_sleep(&plan);
        nap->nanoseconds = plan.nanoseconds;
        if (plan.descriptor >= 0)
            nap->descriptors[nap->descriptor_count++] =
                (struct pollfd){.fd = plan.descriptor, .events = POLLIN};
    }
    progress_release();
    return idle;
}
