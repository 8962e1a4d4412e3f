/* Waiting: poll, spin briefly, announce sleep, look again, sleep. */
#include "progress/endpoint.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/settings.h"
#include "hardware/demote.h"
#include "job/job.h"
#include "progress/sleeper.h"

#include <sched.h>
#include <sys/resource.h>

enum {
    EAGER_STEPS = 32, /* these do not pause, which would add its own length to the latency */
    WORD_LOADS_PER_STEP = 64,
    STEPS_PER_CLOCK_READING = 16,
    STEPS_AFTER_ANNOUNCING = 16,
    LONG_WAIT = 20 * MICROSECOND, /* from then on, another thread or job may have the core */
    /* Longer than a wake-up takes, or a rank that has woken its peer would fall asleep in turn. */
    SHARED_CORE_SPIN = 200 * MICROSECOND,
    SLOW_YIELD = 500 * MICROSECOND,
    CONTENTION_MEMORY = 100 * MILLISECOND,
};

void (*idle_observer)(enum idleness idleness);

/* A yield to a busy program costs its whole time slice, while a sleeper gets the core back as soon
 * as it is woken. So after two slow yields, long waits are slept through for a while. */
static FAST_THREAD_LOCAL int64_t last_slow_yield, contended_until;

/* Linux counts a yield here if another thread then ran. */
static long times_displaced(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* A yield is slow too if a virtual machine's host takes the core, and sleep only invites that. */
static NEVER_INLINE void yield_and_judge(void)
{
    int64_t before = clock_nanoseconds();
    bool is_second = before - larger(last_slow_yield, contended_until) < CONTENTION_MEMORY / 10;
    long displaced = is_second ? times_displaced() : 0;
    sched_yield();
    int64_t now = clock_nanoseconds();
    if (now - before < SLOW_YIELD)
        return;
    if (is_second && times_displaced() != displaced)
        contended_until = now + CONTENTION_MEMORY;
    last_slow_yield = now;
}

static void linger(const struct wait *wait)
{
    if (job.crowded) {
        sched_yield();
        return;
    }
    if (demotion_steps_left) {
        demotion_step();
        return;
    }
    if (wait->is_long) {
        yield_and_judge();
        return;
    }
    for (int i = 0; wait->word && i < WORD_LOADS_PER_STEP; i++)
        if (atomic_load_explicit(wait->word, memory_order_relaxed) != wait->seen)
            return;
    if (wait->idle_steps > EAGER_STEPS)
        cpu_relax();
}

static void start_over(struct wait *wait)
{
    wait->idle_steps = wait->sleeps = wait->announcement = 0;
    wait->is_long = wait->has_slept = false;
}

static void announce_if_idle_for_long(struct wait *wait)
{
    int64_t now = clock_nanoseconds();
    if (wait->idle_steps == STEPS_PER_CLOCK_READING)
        wait->idle_since = now;
    int64_t idle = now - wait->idle_since;
    bool is_contended = now < contended_until;
    wait->is_long = idle >= LONG_WAIT && !is_contended;
    if (idle >= settings.spin_microseconds * MICROSECOND ||
        ((job.crowded || is_contended) && idle >= SHARED_CORE_SPIN)) {
        wait->announcement = sleeper_announce();
        wait->idle_steps = 0;
    }
}

static NEVER_INLINE void sleep_once(struct wait *wait)
{
    struct nap nap;
    if (!progress_plan_nap(&nap, wait->sleeps))
        return;
    if (wait->longest_sleep)
        nap.nanoseconds = smaller(nap.nanoseconds, wait->longest_sleep);
    if (endpoint.see_stall)
        endpoint.see_stall(wait);
    counter_add(&counters.sleeps, 1);
    enum waking waking =
        sleeper_sleep(wait->announcement, nap.descriptors, nap.descriptor_count, nap.nanoseconds);
    if (waking == WOKEN_BY_WAKER) {
        start_over(wait);
    } else if (waking == WOKEN_BY_DESCRIPTOR) { /* perhaps only by a heartbeat: a poll will tell */
        wait->announcement = sleeper_announce();
        wait->idle_steps = wait->sleeps = 0;
    } else {
        wait->sleeps++;
        wait->has_slept = true;
    }
}

int progress_wait(struct wait *wait)
{
    if (progress_poll()) {
        start_over(wait);
        return MPI_SUCCESS;
    }
    int (*interrupt)(const struct wait *) =
        atomic_load_explicit(&endpoint.interrupt, memory_order_relaxed);
    int error = UNLIKELY(interrupt) ? interrupt(wait) : MPI_SUCCESS;
    if (UNLIKELY(error))
        return error;
    if (UNLIKELY(idle_observer) && !wait->idle_steps && !wait->announcement)
        idle_observer(IDLE_FROM_NOW);
    if (wait->announcement && wait->idle_steps >= STEPS_AFTER_ANNOUNCING) {
        sleep_once(wait);
    } else {
        linger(wait);
        if (++wait->idle_steps % STEPS_PER_CLOCK_READING == 0 && !wait->announcement)
            announce_if_idle_for_long(wait);
    }
    if (UNLIKELY(idle_observer))
        idle_observer(IDLE_UNTIL_NOW);
    return endpoint_failure();
}
