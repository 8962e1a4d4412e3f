#include "comm/tally.h"

#include "base/allocate.h"
#include "message/context.h"

#include <stdlib.h>

struct tally_entry {
    uint64_t key, uses; /* no uses marks a free entry */
};

static struct lock tally_lock;

static struct tally_entry *entry_for(const struct tally *tally, uint64_t key)
{
    for (uint64_t probe = key;; probe++) {
        struct tally_entry *entry = &tally->entries[probe & (tally->capacity - 1)];
        if (!entry->uses || entry->key == key)
            return entry;
    }
}

static void grow(struct tally *tally)
{
    struct tally old = *tally;
    tally->capacity = old.capacity ? 2 * old.capacity : 4;
    tally->entries = allocate(tally->capacity, sizeof *tally->entries);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i].uses)
            *entry_for(tally, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint64_t tally_next_context(struct tally *tally, uint64_t key)
{
    lock_acquire(&tally_lock);
    if (tally->count >= tally->capacity - tally->capacity / 4)
        grow(tally);
    struct tally_entry *entry = entry_for(tally, key);
    tally->count += !entry->uses;
    entry->key = key;
    uint64_t context = context_derive(key, CONTEXT_USE, ++entry->uses);
    lock_release(&tally_lock);
    return context;
}

void tally_clear(struct tally *tally)
{
    free(tally->entries);
    *tally = (struct tally){0};
}
