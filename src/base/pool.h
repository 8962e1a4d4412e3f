/* Free lists of line-aligned items of one size, which grow and never shrink until cleared.
 * Each thread has a shard of its own choosing, so threads rarely meet on a lock. */
#pragma once

#include "base/lock.h"

enum { POOL_SHARDS = 8 };

struct pool_shard {
    _Alignas(CACHE_LINE) struct lock lock;
    struct pool_trailer *free;
    void *blocks;
};

/* Follows each item, so that a free item keeps its contents. A new item is all zeroes. */
struct pool_trailer {
    struct pool_trailer *next_free;
    struct pool_shard *home;
};

/* All zeroes is an empty pool. Every call on one pool gives the same `size`, a multiple of 8. */
struct pool {
    struct pool_shard shards[POOL_SHARDS];
};

void pool_grow(struct pool_shard *shard, size_t size);
struct pool_shard *pool_shard_of_thread(struct pool *pool);

/* Frees every item, taken or not. */
void pool_clear(struct pool *pool);

/* For a caller that has the bias or holds the shard's lock. */
ALWAYS_INLINE void *pool_take_from(struct pool_shard *shard, size_t size)
{
    if (UNLIKELY(!shard->free))
        pool_grow(shard, size);
    struct pool_trailer *trailer = shard->free;
    shard->free = trailer->next_free;
    return (char *)trailer - size;
}

ALWAYS_INLINE void *pool_take(struct pool *pool, size_t size)
{
    if (LIKELY(biased_try())) {
        void *item = pool_take_from(pool->shards, size);
        biased_end();
        return item;
    }
    struct pool_shard *shard = pool_shard_of_thread(pool);
    lock_acquire(&shard->lock);
    void *item = pool_take_from(shard, size);
    lock_release(&shard->lock);
    return item;
}

ALWAYS_INLINE struct pool_trailer *pool_trailer_of(void *item, size_t size)
{
    return (struct pool_trailer *)((char *)item + size);
}

ALWAYS_INLINE void pool_give_back_biased(void *item, size_t size)
{
    struct pool_trailer *trailer = pool_trailer_of(item, size);
    trailer->next_free = trailer->home->free;
    trailer->home->free = trailer;
}

ALWAYS_INLINE void pool_give_back(void *item, size_t size)
{
    struct pool_shard *shard = pool_trailer_of(item, size)->home;
    lock_acquire(&shard->lock);
    pool_give_back_biased(item, size);
    lock_release(&shard->lock);
}
