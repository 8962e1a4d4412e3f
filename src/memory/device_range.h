/* Memory on a GPU, for a network to register. Its addresses come back after a free with no word
 * from the kernel, so a registration goes by the allocation's number. */
#pragma once

#include "base/hash.h"
#include "memory/cache.h"

struct device_range {
    uintptr_t start, end;
    uint64_t id;         /* of the allocation */
    uint64_t generation; /* rises when one that was registered is found to have been freed */
};

static inline struct cache_entry *cache_acquire_on_device(struct registrar *registrar,
                                                          const struct device_range *range)
{
    return cache_acquire_in(registrar, hash_mix(hash_mix(0, range->id), range->generation) | 1,
                            range->start, range->end, range);
}

/* For such a registrar's `create`, whose context is the range. */
static inline void cache_note_device_range(struct cache_entry *entry,
                                           const struct device_range *range)
{
    entry->generation = range->generation;
    cache_flush_older(entry->registrar, entry->owner, entry->generation);
}
