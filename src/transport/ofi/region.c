/* Registering memory with every rail, through the registration cache. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "memory/cache.h"
#include "memory/shareable.h"

#include <stdlib.h>

struct registration {
    struct fid_mr *by_rail[OFI_RAIL_LIMIT];
    uint64_t keys[OFI_RAIL_LIMIT];
};

static void close_registration(struct registration *registration)
{
    for (int rail = 0; rail < OFI_RAIL_LIMIT; rail++)
        if (registration->by_rail[rail])
            fi_close(&registration->by_rail[rail]->fid);
    free(registration);
}

static bool create(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    (void)registrar, (void)context;
    uint64_t access = (entry->access & ACCESS_LOCAL ? FI_READ | FI_WRITE : 0) |
                      (entry->access & ACCESS_REMOTE_READ ? FI_REMOTE_READ : 0) |
                      (entry->access & ACCESS_REMOTE_WRITE ? FI_REMOTE_WRITE : 0);
    if (access & FI_REMOTE_WRITE && ofi.nics[0].reads_back)
        access |= FI_REMOTE_READ;
    struct registration *registration = allocate(1, sizeof *registration);
    bool registered = true;
    network_lock(&ofi.network);
    for (int rail = 0; registered && rail < ofi.address.count; rail++) {
        registration->by_rail[rail] = nic_register(&ofi.nics[rail], (void *)entry->range.start,
                                                   entry->range.end - entry->range.start, access);
        registered = registration->by_rail[rail];
        if (registered)
            registration->keys[rail] = fi_mr_key(registration->by_rail[rail]);
    }
    if (registered)
        entry->handle = registration;
    else
        close_registration(registration);
    network_unlock(&ofi.network);
    return registered;
}

static void destroy(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    network_lock(&ofi.network);
    close_registration(entry->handle);
    network_unlock(&ofi.network);
}

static struct registrar registrar = {.create = create, .destroy = destroy};
static struct registrar unwatched_registrar = {
    .create = create, .destroy = destroy, .has_own_cache = true};

/* On an old kernel, the first store to a private page after a fork leaves the NIC with the child's
 * copy. A window lives long enough for that, so it goes by messages. */
static bool fork_would_move(const void *base, size_t length)
{
    struct shareable_place place;
    return !libfabric.is_fork_safe && !ofi.uses_sockets && !shareable_locate(base, length, &place);
}

bool ofi_register(void *base, size_t length, unsigned access, struct region *region)
{
    const struct fi_info *info = ofi.nics[0].info;
    if (!(info->caps & FI_RMA) || (access & ACCESS_REMOTE_WRITE && fork_would_move(base, length)))
        return false;
    *region = (struct region){.key.address = (uintptr_t)base, .beats_copying = true};
    if (!(info->domain_attr->mr_mode & FI_MR_LOCAL))
        access &= ~(unsigned)ACCESS_LOCAL;
    if (!length || !access)
        return true;
    struct cache_entry *entry = region->registration = cache_acquire(
        libfabric.has_cache ? &unwatched_registrar : &registrar, base, length, access);
    if (!entry)
        return false;
    const struct registration *registration = entry->handle;
    memcpy(region->key.words, registration->keys, sizeof registration->keys);
    region->key.words[KEY_REGISTERED_AT] = entry->range.start;
    region->key.words[KEY_TRANSPORT] = OFI_NUMBER;
    return true;
}

void ofi_deregister(struct region *region)
{
    if (region->registration)
        cache_release(region->registration);
}

void *region_descriptor(const struct region *region, int rail)
{
    const struct cache_entry *entry = region ? region->registration : NULL;
    return entry ? fi_mr_desc(((struct registration *)entry->handle)->by_rail[rail]) : NULL;
}

void regions_close(void)
{
    cache_flush(&registrar);
    cache_flush(&unwatched_registrar);
}
