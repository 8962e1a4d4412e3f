/* A fair reader-writer lock: each takes a ticket, and is admitted once all the earlier holders that
 * it conflicts with have left. It works in shared memory and says nothing of how to wait.
 *
 * Both words count writers in their low half and readers in their high half. They are sums modulo
 * 2^64 of the same terms, so a carry or a wrap affects both alike. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

/* All zeroes is an open lock. */
struct ticket_lock {
    _Atomic uint64_t taken, returned;
};

struct ticket {
    uint64_t number;
    bool exclusive;
};

static inline uint64_t ticket_weight(bool exclusive)
{
    return exclusive ? 1 : UINT64_C(1) << 32;
}

static inline struct ticket ticket_take(struct ticket_lock *lock, bool exclusive)
{
    return (struct ticket){
        atomic_fetch_add_explicit(&lock->taken, ticket_weight(exclusive), memory_order_relaxed),
        exclusive};
}

/* Pairs with ticket_return(). Both are sequentially consistent, so that a waiter that announces
 * itself and then asks is either admitted or seen by the holder that leaves. */
static inline bool ticket_is_admitted(struct ticket_lock *lock, struct ticket ticket)
{
    uint64_t returned = atomic_load(&lock->returned);
    return ticket.exclusive ? returned == ticket.number
                            : (uint32_t)returned == (uint32_t)ticket.number;
}

/* Enters as a reader, unless that would mean waiting. */
static inline bool ticket_try_shared(struct ticket_lock *lock)
{
    uint64_t taken = atomic_load(&lock->taken);
    while (ticket_is_admitted(lock, (struct ticket){taken, false}))
        if (atomic_compare_exchange_weak(&lock->taken, &taken, taken + ticket_weight(false)))
            return true;
    return false;
}

static inline void ticket_return(struct ticket_lock *lock, bool exclusive)
{
    atomic_fetch_add(&lock->returned, ticket_weight(exclusive));
}
