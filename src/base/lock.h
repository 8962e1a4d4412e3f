/* Biased locks, which cost next to nothing while one thread at a time uses the library.
 *
 * The first thread to take a lock is favoured: it only counts its nesting, with plain stores.
 * Another thread pays for both. It withdraws the favour, interrupts that thread with membarrier(),
 * and waits for its count to reach zero. The progress thread does so for the length of a visit. Any
 * other takes the favour over. If that happens often, every lock is real until one thread is alone
 * again. No thread level is relied on, since any thread may open a session or make an info at any
 * time.
 *
 * Locks are not recursive. Hold one briefly, and never wait under it. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

/* All zeroes is an open lock. */
struct lock {
    atomic_uint state;
};

struct lock_globals {
    atomic_bool are_real;
    atomic_bool have_several_callers; /* of the program's threads */
    atomic_bool have_company;         /* those, or the progress thread */
    atomic_int kept_waiting;          /* threads that wait for a visit to end */
};

struct lock_thread {
    atomic_int biased_depth;
    atomic_bool favoured;
    atomic_int shared_depth;    /* its nesting while locks are real */
    atomic_uint shared_entries; /* shows others that it is at work */
    struct lock_thread *next;
    bool is_listed;
};

INTERNAL struct lock_globals lock_globals;
INTERNAL FAST_THREAD_LOCAL struct lock_thread lock_thread;

/* Brackets the progress thread's use of the library without ending the bias. */
void locks_begin_visit(void);
void locks_end_visit(void);

bool section_begin_slowly(void);
void lock_contend(struct lock *lock);
void lock_open(struct lock *lock);

/* Whether another thread may be asleep in the library. Each says so before its first lock. */
ALWAYS_INLINE bool locks_have_company(void)
{
    return atomic_load_explicit(&lock_globals.have_company, memory_order_relaxed);
}

/* Whether several threads seem to call at once. It may change at any time. */
ALWAYS_INLINE bool locks_are_real(void)
{
    return atomic_load_explicit(&lock_globals.are_real, memory_order_relaxed);
}

ALWAYS_INLINE int biased_depth(void)
{
    return atomic_load_explicit(&lock_thread.biased_depth, memory_order_relaxed);
}

/* Release: pairs with the acquire in withdraw_favour(). */
ALWAYS_INLINE void biased_end(void)
{
    atomic_store_explicit(&lock_thread.biased_depth, biased_depth() - 1, memory_order_release);
}

/* section_begin() for a fast path that has a slow one behind it: calls nothing, and may say no. */
ALWAYS_INLINE bool biased_try(void)
{
    int depth = biased_depth();
    atomic_store_explicit(&lock_thread.biased_depth, depth + 1, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* the other thread's membarrier is the fence */
    /* Acquire: pairs with the store in locks_end_visit(). */
    if (LIKELY(atomic_load_explicit(&lock_thread.favoured, memory_order_acquire)) || depth)
        return true;
    biased_end();
    return false;
}

/* Begins a use of what threads share. True if it has the bias: no other thread can touch the
 * library until it ends, so that plain operations may stand in for locks and atomics. */
ALWAYS_INLINE bool section_begin(void)
{
    return LIKELY(biased_try()) || section_begin_slowly();
}

/* Release: pairs with the acquire in end_real_locks(). */
ALWAYS_INLINE void shared_end(void)
{
    int depth = atomic_load_explicit(&lock_thread.shared_depth, memory_order_relaxed);
    atomic_store_explicit(&lock_thread.shared_depth, depth - 1, memory_order_release);
}

ALWAYS_INLINE void section_end(bool has_bias)
{
    if (LIKELY(has_bias))
        biased_end();
    else
        shared_end();
}

/* Acquire: pairs with the release in lock_open(). */
ALWAYS_INLINE bool lock_seize(struct lock *lock)
{
    unsigned open = 0;
    return atomic_compare_exchange_strong_explicit(&lock->state, &open, 1, memory_order_acquire,
                                                   memory_order_relaxed);
}

ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (!section_begin() && !lock_seize(lock))
        lock_contend(lock);
}

/* Succeeds whenever locks are not real, even if this thread holds the lock. */
ALWAYS_INLINE bool lock_try(struct lock *lock)
{
    if (section_begin() ||
        (!atomic_load_explicit(&lock->state, memory_order_relaxed) && lock_seize(lock)))
        return true;
    shared_end();
    return false;
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    bool has_bias = biased_depth();
    if (UNLIKELY(!has_bias))
        lock_open(lock);
    section_end(has_bias);
}

ALWAYS_INLINE int biased_count_add(atomic_int *count, int change)
{
    int value = atomic_load_explicit(count, memory_order_relaxed) + change;
    atomic_store_explicit(count, value, memory_order_relaxed);
    return value;
}

/* Adds to a count that threads share, and returns the new value. */
ALWAYS_INLINE int shared_count_add(atomic_int *count, int change)
{
    /* Acquire and release: whoever sees zero sees all that the other holders wrote. */
    bool has_bias = section_begin();
    int value = LIKELY(has_bias)
                    ? biased_count_add(count, change)
                    : atomic_fetch_add_explicit(count, change, memory_order_acq_rel) + change;
    section_end(has_bias);
    return value;
}
