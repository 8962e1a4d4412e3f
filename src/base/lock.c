#include "base/lock.h"

#include "base/futex.h"
#include "base/report.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

enum {
    HELD_WITH_SLEEPERS = 2,
    SPINS_BEFORE_SLEEP = 100,
    HANDOVER_LIMIT = 8, /* enough for one thread to start MPI and another to use it */
};

struct lock_globals lock_globals;
FAST_THREAD_LOCAL struct lock_thread lock_thread;

/* Guards what follows, and is held for the length of a visit. */
static pthread_mutex_t exclusion = PTHREAD_MUTEX_INITIALIZER;
static struct lock_thread *favourite; /* NULL before the first and after its thread has ended */
static int favours;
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
    pthread_mutex_unlock(&exclusion);
}

static bool can_favour(void)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED &&
           pthread_key_create(&ending, end_thread) == 0;
}

static void withdraw_favour(void)
{
    if (!favourite)
        return;
    /* With several threads this takes milliseconds, so a lone one never pays for it. */
    static bool is_registered;
    is_registered = is_registered || !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    favourite->favoured = false;
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        report_fatal("membarrier() has stopped working: %m. Let the seccomp filter allow it");
    /* Acquire: pairs with the release in biased_end(). */
    while (atomic_load_explicit(&favourite->biased_depth, memory_order_acquire))
        sched_yield();
}

static void take_favour(void)
{
    bool is_first = favours++ == 0;
    if (!is_first)
        lock_globals.have_several_callers = lock_globals.have_company = true;
    withdraw_favour();
    if ((is_first ? can_favour() : favours <= HANDOVER_LIMIT) &&
        pthread_setspecific(ending, &lock_thread) == 0) {
        favourite = &lock_thread;
        lock_thread.favoured = true;
    } else {
        favourite = NULL;
        lock_globals.have_several_callers = lock_globals.have_company = true;
        lock_globals.are_real = true;
    }
}

bool biased_begin_slowly(void)
{
    if (lock_globals.are_real)
        return false;
    lock_globals.kept_waiting++;
    pthread_mutex_lock(&exclusion);
    lock_globals.kept_waiting--;
    if (!lock_globals.are_real && !lock_thread.favoured)
        take_favour();
    bool has_bias = biased_try();
    pthread_mutex_unlock(&exclusion);
    return has_bias;
}

void locks_begin_visit(void)
{
    pthread_mutex_lock(&exclusion);
    if (lock_globals.are_real) {
        pthread_mutex_unlock(&exclusion);
        return;
    }
    lock_globals.have_company = true;
    withdraw_favour();
    lock_thread.biased_depth = 1;
}

void locks_end_visit(void)
{
    if (!biased_depth())
        return;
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
    /* Acquire: pairs with the release in lock_release(). */
    while (atomic_exchange_explicit(&lock->state, HELD_WITH_SLEEPERS, memory_order_acquire))
        futex_wait(&lock->state, HELD_WITH_SLEEPERS, SECOND);
}

void lock_wake_one(struct lock *lock)
{
    futex_wake(&lock->state, 1);
}
