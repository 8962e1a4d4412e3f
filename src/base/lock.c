#include "base/lock.h"

#include "base/clock.h"
#include "base/futex.h"
#include "base/report.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

enum {
    HELD_WITH_SLEEPERS = 2,
    SPINS_BEFORE_SLEEP = 100,
    /* A handover takes microseconds. Beyond a short burst, they must come this far apart. */
    HANDOVER_INTERVAL = 100 * MICROSECOND,
    HANDOVER_BURST = 8,
    ENTRIES_PER_REVIEW = 2048,
};

struct lock_globals lock_globals;
FAST_THREAD_LOCAL struct lock_thread lock_thread;

/* Guards what follows, and is held for the length of a visit. */
static pthread_mutex_t exclusion = PTHREAD_MUTEX_INITIALIZER;
static struct lock_thread *favourite; /* NULL before the first and after its thread has ended */
static struct lock_thread *threads;   /* all that have taken a lock, and have yet to end */
static int64_t handovers_paid_until;
static bool has_opened, can_favour;
static pthread_key_t ending;

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

static void end_thread(void *thread)
{
    pthread_mutex_lock(&exclusion);
    lock_thread.favoured = false;
    if (favourite == thread)
        favourite = NULL;
    struct lock_thread **link = &threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = lock_thread.next;
    lock_thread.is_listed = false;
    pthread_mutex_unlock(&exclusion);
}

static void list_thread(void)
{
    if (has_opened) {
        lock_globals.have_several_callers = lock_globals.have_company = true;
    } else {
        long commands = membarrier(MEMBARRIER_CMD_QUERY);
        can_favour = commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED &&
                     pthread_key_create(&ending, end_thread) == 0;
        has_opened = true;
    }
    lock_thread.is_listed = true;
    if (!can_favour)
        return;
    if (pthread_setspecific(ending, &lock_thread))
        report_fatal("there is no memory to note a new thread");
    lock_thread.next = threads;
    threads = &lock_thread;
}

/* Stands in for the fence that other threads leave out, between their count and their flag. */
static void fence_other_threads(void)
{
    /* With several threads this takes milliseconds, so a lone one never pays for it. */
    static bool is_registered;
    is_registered = is_registered || !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        report_fatal("membarrier() has stopped working: %m. Let the seccomp filter allow it");
}

static void withdraw_favour(void)
{
    if (!favourite)
        return;
    favourite->favoured = false;
    fence_other_threads();
    /* Acquire: pairs with the release in biased_end(). */
    while (atomic_load_explicit(&favourite->biased_depth, memory_order_acquire))
        sched_yield();
}

static bool can_afford_handover(void)
{
    int64_t now = clock_nanoseconds();
    int64_t paid_until =
        larger(handovers_paid_until, now - HANDOVER_BURST * (int64_t)HANDOVER_INTERVAL);
    if (!can_favour || paid_until + HANDOVER_INTERVAL > now)
        return false;
    handovers_paid_until = paid_until + HANDOVER_INTERVAL;
    return true;
}

static void take_favour(void)
{
    withdraw_favour();
    favourite = can_afford_handover() ? &lock_thread : NULL;
    lock_thread.favoured = favourite != NULL;
    if (!favourite)
        lock_globals.have_several_callers = lock_globals.have_company = lock_globals.are_real =
            true;
}

/* Whether no other thread has taken a lock since the last review. */
static bool is_alone(void)
{
    static unsigned seen;
    unsigned before = seen;
    seen = 0;
    for (const struct lock_thread *thread = threads; thread; thread = thread->next)
        if (thread != &lock_thread)
            seen += atomic_load_explicit(&thread->shared_entries, memory_order_relaxed);
    return seen == before;
}

static void end_real_locks(void)
{
    lock_globals.are_real = false;
    fence_other_threads();
    /* Acquire: pairs with the release in shared_end(). */
    for (const struct lock_thread *thread = threads; thread; thread = thread->next)
        while (atomic_load_explicit(&thread->shared_depth, memory_order_acquire))
            sched_yield();
    favourite = &lock_thread;
    lock_thread.favoured = true;
}

static bool shared_try(void)
{
    int depth = atomic_load_explicit(&lock_thread.shared_depth, memory_order_relaxed);
    atomic_store_explicit(&lock_thread.shared_depth, depth + 1, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    /* Acquire: pairs with the store in take_favour(). */
    if (depth || atomic_load_explicit(&lock_globals.are_real, memory_order_acquire))
        return true;
    shared_end();
    return false;
}

static NEVER_INLINE bool begin_in_exclusion(bool reviews)
{
    lock_globals.kept_waiting++;
    pthread_mutex_lock(&exclusion);
    lock_globals.kept_waiting--;
    if (!lock_thread.is_listed)
        list_thread();
    if (!lock_globals.are_real && !lock_thread.favoured)
        take_favour();
    else if (lock_globals.are_real && reviews && is_alone() && can_afford_handover())
        end_real_locks();
    bool has_bias = biased_try();
    if (!has_bias)
        shared_try();
    pthread_mutex_unlock(&exclusion);
    return has_bias;
}

bool section_begin_slowly(void)
{
    if (atomic_load_explicit(&lock_thread.shared_depth, memory_order_relaxed))
        return !shared_try();
    unsigned entries = atomic_load_explicit(&lock_thread.shared_entries, memory_order_relaxed) + 1;
    atomic_store_explicit(&lock_thread.shared_entries, entries, memory_order_relaxed);
    bool reviews = entries % ENTRIES_PER_REVIEW == 0;
    if (lock_thread.is_listed && !reviews && shared_try())
        return false;
    return begin_in_exclusion(reviews);
}

void locks_begin_visit(void)
{
    pthread_mutex_lock(&exclusion);
    if (lock_globals.are_real) {
        if (!lock_thread.is_listed)
            list_thread();
        shared_try();
        pthread_mutex_unlock(&exclusion);
        return;
    }
    lock_globals.have_company = true;
    withdraw_favour();
    lock_thread.biased_depth = 1;
}

void locks_end_visit(void)
{
    if (!biased_depth()) {
        shared_end();
        return;
    }
    biased_end();
    if (favourite)
        favourite->favoured = true;
    pthread_mutex_unlock(&exclusion);
}

void lock_contend(struct lock *lock)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        cpu_relax();
        if (!atomic_load_explicit(&lock->state, memory_order_relaxed) && lock_seize(lock))
            return;
    }
    /* Acquire: pairs with the release in lock_open(). */
    while (atomic_exchange_explicit(&lock->state, HELD_WITH_SLEEPERS, memory_order_acquire))
        futex_wait(&lock->state, HELD_WITH_SLEEPERS, SECOND);
}

void lock_open(struct lock *lock)
{
    if (atomic_exchange_explicit(&lock->state, 0, memory_order_release) == HELD_WITH_SLEEPERS)
        futex_wake(&lock->state, 1);
}
