#include "base/lock.h"

#include "base/futex.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

enum { HELD_WITH_SLEEPERS = 2, SPINS_BEFORE_SLEEP = 100 };

struct lock_globals lock_globals;
FAST_THREAD_LOCAL struct lock_thread lock_thread;

/* Held by the thread that keeps the favoured one out. */
static pthread_mutex_t exclusion = PTHREAD_MUTEX_INITIALIZER;

static bool bias_is_possible(void)
{
#if defined(__SANITIZE_THREAD__) /* it does not model membarrier() */
    return false;
#else
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
#endif
}

/* Acquire: pairs with the store that ends the bias in solo_begin_slowly(). */
static bool locks_are_shared(void)
{
    return atomic_load_explicit(&lock_globals.mode, memory_order_acquire) == LOCKS_SHARED;
}

void locks_switch_on(void)
{
    if (!locks_are_off())
        return;
    pthread_mutex_lock(&exclusion);
    if (locks_are_off()) {
        lock_thread.favoured = bias_is_possible();
        atomic_store(&lock_globals.mode, lock_thread.favoured ? LOCKS_BIASED : LOCKS_SHARED);
    }
    pthread_mutex_unlock(&exclusion);
}

static void exclude_favoured_thread(void)
{
    atomic_store(&lock_globals.wanted, true);
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    /* Acquire: pairs with the release in solo_end(). */
    while (atomic_load_explicit(&lock_globals.favoured_depth, memory_order_acquire))
        sched_yield();
}

bool solo_begin_slowly(void)
{
    if (!lock_thread.favoured && locks_are_shared())
        return false;

    atomic_store(&lock_globals.kept_waiting, true);
    pthread_mutex_lock(&exclusion);
    atomic_store(&lock_globals.kept_waiting, false);
    if (locks_are_shared()) {
        lock_thread.favoured = false;
    } else if (lock_thread.favoured) { /* a visit has just ended */
        atomic_store(&lock_globals.favoured_depth, 1);
        lock_thread.solo_depth = 1;
    } else {
        exclude_favoured_thread();
        atomic_store(&lock_globals.mode, LOCKS_SHARED);
    }
    pthread_mutex_unlock(&exclusion);
    return lock_thread.favoured;
}

void locks_begin_visit(void)
{
    pthread_mutex_lock(&exclusion);
    if (locks_are_shared()) {
        pthread_mutex_unlock(&exclusion);
        return;
    }
    exclude_favoured_thread();
    lock_thread.solo_depth = 1;
}

void locks_end_visit(void)
{
    if (!lock_thread.solo_depth)
        return;
    lock_thread.solo_depth = 0;
    atomic_store_explicit(&lock_globals.wanted, false, memory_order_release);
    pthread_mutex_unlock(&exclusion);
}

void lock_contend(struct lock *lock)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        cpu_relax();
        if (!atomic_load_explicit(&lock->state, memory_order_relaxed) && lock_seize(lock))
            return;
    }
    /* Acquire: pairs with the release in lock_release(). */
    while (atomic_exchange_explicit(&lock->state, HELD_WITH_SLEEPERS, memory_order_acquire))
        futex_wait(&lock->state, HELD_WITH_SLEEPERS, SECOND);
}

void lock_wake_one(struct lock *lock)
{
    futex_wake(&lock->state, 1);
}
