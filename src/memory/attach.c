/* Peers' shareable memory, mapped through the registration cache. A mapping shows the peer's file,
 * so it stays right when the peer frees and allocates again. */
#include "base/hash.h"
#include "memory/arena.h"
#include "memory/cache.h"
#include "memory/shareable.h"

#include <sys/mman.h>

static size_t length_of(const struct cache_entry *entry)
{
    return entry->range.end - entry->range.start;
}

static bool map(struct registrar *registrar, struct cache_entry *entry, const void *name)
{
    (void)registrar;
    entry->handle = segment_attach(name, entry->range.start, length_of(entry));
    return entry->handle;
}

static void unmap(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    munmap(entry->handle, length_of(entry));
}

static struct registrar mapper = {map, unmap};

void *shareable_attach(const struct shareable_place *place, size_t length,
                       struct attachment **attachment)
{
    if (place->offset >= place->segment_size || length > place->segment_size - place->offset)
        return NULL;
    uint64_t space = hash_mix(hash_mix(0, (uint64_t)place->segment.process), place->segment.inode);
    struct cache_entry *entry = cache_acquire_in(
        &mapper, space ? space : 1, place->offset & ~(uint64_t)(HUGE_PAGE - 1),
        round_up(place->offset + (length ? length : 1), HUGE_PAGE), &place->segment);
    *attachment = (struct attachment *)entry;
    return entry ? (char *)entry->handle + (place->offset - entry->range.start) : NULL;
}

void shareable_release(struct attachment *attachment)
{
    struct cache_entry *entry = (struct cache_entry *)attachment;
    /* The owner may now give the pages back, and no unmapping here would tell a NIC's entries. */
    cache_forget(entry->handle, length_of(entry));
    cache_release(entry);
}
