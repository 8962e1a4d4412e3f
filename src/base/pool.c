#include "base/pool.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { BLOCK_BYTES = 8192 };

/* A block's first line links it to the previous block; items fill the rest. */
void pool_grow(struct pool_shard *shard, size_t size)
{
    size_t stride = round_up(size + sizeof(struct pool_trailer), CACHE_LINE);
    size_t count = BLOCK_BYTES / stride + 1;
    char *block = allocate_aligned(CACHE_LINE + count * stride);
    *(void **)block = shard->blocks;
    shard->blocks = block;
    while (count--) {
        struct pool_trailer *trailer = (void *)(block + CACHE_LINE + count * stride + size);
        *trailer = (struct pool_trailer){shard->free, shard};
        shard->free = trailer;
    }
}

struct pool_shard *pool_shard_of_thread(struct pool *pool)
{
    static atomic_uint threads_seen;
    static FAST_THREAD_LOCAL unsigned ordinal;
    if (!ordinal)
        ordinal = atomic_fetch_add_explicit(&threads_seen, 1, memory_order_relaxed) + 1;
    return &pool->shards[ordinal % POOL_SHARDS];
}

void pool_clear(struct pool *pool)
{
    for (struct pool_shard *shard = pool->shards; shard < pool->shards + POOL_SHARDS; shard++) {
        while (shard->blocks) {
            void *block = shard->blocks;
            shard->blocks = *(void **)block;
            free(block);
        }
        shard->free = NULL;
    }
}
