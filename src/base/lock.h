/* Locks that cost nothing until a second thread really uses the library.
 *
 * OFF     One thread at a time, by the program's promise. A lock is one test of the mode.
 * BIASED  Threads are allowed, but only the one that switched locks on has come. It counts its
 *         nesting with plain stores. Another thread pays for both: it raises a flag, interrupts
 *         the favoured thread with membarrier(), and waits for the count to reach zero. The
 *         progress thread does that for the length of a visit; any other makes the mode SHARED.
 * SHARED  Every lock is real, for good.
 *
 * Locks are not recursive. Hold one briefly: never wait, or call a user's function, under it. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

/* All zeroes is an open lock. */
struct lock {
    atomic_uint state;
};

enum lock_mode { LOCKS_OFF, LOCKS_BIASED, LOCKS_SHARED };

struct lock_globals {
    _Atomic enum lock_mode mode;
    atomic_bool wanted;       /* another thread asks the favoured one to keep out */
    atomic_bool kept_waiting; /* the favoured thread waits for a visit to end */
    atomic_int favoured_depth;
};

struct lock_thread {
    int solo_depth;
    bool favoured;
};

INTERNAL struct lock_globals lock_globals;
INTERNAL FAST_THREAD_LOCAL struct lock_thread lock_thread;

/* Allows threads from now on. Call it outside any lock; later calls do nothing. */
void locks_switch_on(void);

/* Brackets the progress thread's use of the library without ending the bias. */
void locks_begin_visit(void);
void locks_end_visit(void);

bool solo_begin_slowly(void);
void lock_contend(struct lock *lock);
void lock_wake_one(struct lock *lock);

ALWAYS_INLINE bool locks_are_off(void)
{
    return atomic_load_explicit(&lock_globals.mode, memory_order_relaxed) == LOCKS_OFF;
}

/* solo_begin() for a fast path that has a slow one behind it: calls nothing, and may say no. */
ALWAYS_INLINE bool solo_try(void)
{
    if (LIKELY(locks_are_off()))
        return true;
    if (lock_thread.solo_depth) {
        lock_thread.solo_depth++;
        return true;
    }
    if (!lock_thread.favoured)
        return false;
    atomic_store_explicit(&lock_globals.favoured_depth, 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the other thread's membarrier is the fence */
    /* Acquire: pairs with the release in locks_end_visit(). */
    if (LIKELY(!atomic_load_explicit(&lock_globals.wanted, memory_order_acquire))) {
        lock_thread.solo_depth = 1;
        return true;
    }
    atomic_store_explicit(&lock_globals.favoured_depth, 0, memory_order_release);
    return false;
}

/* True if no other thread can touch the library until solo_end(), so that plain operations may
 * stand in for locks and atomics. After false there is nothing to end. */
ALWAYS_INLINE bool solo_begin(void)
{
    return LIKELY(solo_try()) || solo_begin_slowly();
}

ALWAYS_INLINE void solo_end(void)
{
    if (LIKELY(locks_are_off()))
        return;
    if (--lock_thread.solo_depth == 0)
        atomic_store_explicit(&lock_globals.favoured_depth, 0, memory_order_release);
}

/* Acquire: pairs with the release in lock_release(). */
ALWAYS_INLINE bool lock_seize(struct lock *lock)
{
    unsigned open = 0;
    return atomic_compare_exchange_strong_explicit(&lock->state, &open, 1, memory_order_acquire,
                                                   memory_order_relaxed);
}

ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (!solo_begin() && !lock_seize(lock))
        lock_contend(lock);
}

/* Succeeds whenever locks are not real, even if this thread holds the lock. */
ALWAYS_INLINE bool lock_try(struct lock *lock)
{
    return solo_begin() ||
           (!atomic_load_explicit(&lock->state, memory_order_relaxed) && lock_seize(lock));
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    if (LIKELY(locks_are_off() || lock_thread.solo_depth))
        solo_end();
    else if (atomic_exchange_explicit(&lock->state, 0, memory_order_release) > 1)
        lock_wake_one(lock);
}

ALWAYS_INLINE int solo_count_add(atomic_int *count, int change)
{
    int value = atomic_load_explicit(count, memory_order_relaxed) + change;
    atomic_store_explicit(count, value, memory_order_relaxed);
    return value;
}

/* Adds to a count that threads share, and returns the new value. */
ALWAYS_INLINE int shared_count_add(atomic_int *count, int change)
{
    /* Acquire and release: whoever sees zero sees all that the other holders wrote. */
    if (!solo_begin())
        return atomic_fetch_add_explicit(count, change, memory_order_acq_rel) + change;
    int value = solo_count_add(count, change);
    solo_end();
    return value;
}
