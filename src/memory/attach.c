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

/* Older mappings may show segments that their owner has closed, and would only hold address space.
 */
static bool map(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    const struct shareable_place *place = context;
    entry->owner = place->segment.secret;
    entry->generation = place->generation;
    cache_flush_older(registrar, entry->owner, entry->generation);
    entry->handle = segment_attach(&place->segment, entry->range.start, length_of(entry));
    return entry->handle;
}

static void unmap(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    munmap(entry->handle, length_of(entry));
}

static struct registrar mapper = {.create = map, .destroy = unmap};

void *shareable_attach(const struct shareable_place *place, size_t length,
                       struct attachment **attachment)
{
    if (place->offset >= place->segment_size || length > place->segment_size - place->offset)
        return NULL;
    uint64_t space = hash_mix(place->segment.secret, place->segment.inode);
    struct cache_entry *entry =
        cache_acquire_in(&mapper, space ? space : 1, place->offset & ~(uint64_t)(HUGE_PAGE - 1),
                         round_up(place->offset + (length ? length : 1), HUGE_PAGE), place);
    *attachment = (struct attachment *)entry;
    return entry ? (char *)entry->handle + (place->offset - entry->range.start) : NULL;
}

static void release(struct attachment *attachment, size_t longest_kept)
{
    struct cache_entry *entry = (struct cache_entry *)attachment;
    /* The owner may now give the pages back, and no unmapping here would tell a NIC's entries. */
    cache_forget(entry->handle, length_of(entry));
    if (length_of(entry) > longest_kept)
        cache_discard(entry);
    else
        cache_release(entry);
}

void shareable_release(struct attachment *attachment)
{
    release(attachment, SIZE_MAX);
}

void shareable_detach(struct attachment *attachment)
{
    const struct cache_entry *entry = (struct cache_entry *)attachment;
    if (length_of(entry) <= HUGE_PAGE) /* tells other libraries' caches, as unmapping would */
        madvise(entry->handle, length_of(entry), MADV_DONTNEED);
    release(attachment, HUGE_PAGE);
}

void shareable_forget_owner(const struct segment_name *name)
{
    cache_flush_older(&mapper, name->secret, UINT64_MAX);
}
