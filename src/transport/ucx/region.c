/* Registering memory, through the registration cache. */
#include "transport/ucx/worker.h"

#include "base/allocate.h"
#include "memory/device_range.h"

#include <stdlib.h>

enum {
    COPIED_LENGTH = 1024, /* UCX moves this much through its own buffers */
    LOCAL_HANDLES_SINCE = 14,
    ANY_GPU_CONTEXT_SINCE = 19, /* earlier ones need the memory's context to be current */
};

size_t ucx_carried_key_limit = sizeof((struct ucx_key){0}.packed);

static bool map(struct ucx_registration *registration, const struct cache_entry *entry)
{
    /* The NIC writes to the local side of a get, and a sender's buffer may be read-only. */
    unsigned rights =
        UCP_MEM_MAP_PROT_LOCAL_READ |
        (entry->access & (ACCESS_LOCAL | ACCESS_REMOTE_WRITE) ? UCP_MEM_MAP_PROT_LOCAL_WRITE : 0) |
        (entry->access & ACCESS_REMOTE_READ ? UCP_MEM_MAP_PROT_REMOTE_READ : 0) |
        (entry->access & ACCESS_REMOTE_WRITE ? UCP_MEM_MAP_PROT_REMOTE_WRITE : 0);
    ucp_mem_map_params_t how = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = (void *)entry->range.start,
        .length = entry->range.end - entry->range.start,
        .prot = rights,
        .memory_type = registration->memory_type};
    if (libucp.mem_map(ucx.context, &how, &registration->memory))
        return false;
    if (libucp.rkey_pack(ucx.context, registration->memory, &registration->packed,
                         &registration->packed_length)) {
        libucp.mem_unmap(ucx.context, registration->memory);
        return false;
    }
    struct ucx_key *key = &registration->key;
    *key = (struct ucx_key){.serial = ++ucx.serial, .transport = UCX_NUMBER};
    if (registration->packed_length <= ucx_carried_key_limit)
        key->length = (uint8_t)registration->packed_length;
    memcpy(key->packed, registration->packed, key->length);
    list_append(&ucx.registrations, &registration->link);
    return true;
}

static bool create(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    (void)registrar;
    const struct device_range *on_device = context;
    struct ucx_registration *registration = allocate(1, sizeof *registration);
    registration->memory_type = on_device ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
    if (on_device) {
        entry->access = ACCESS_LOCAL | ACCESS_REMOTE_READ;
        cache_note_device_range(entry, on_device);
    }
    network_lock(&ucx.network);
    bool is_mapped = map(registration, entry);
    network_unlock(&ucx.network);
    if (is_mapped)
        entry->handle = registration;
    else
        free(registration);
    return is_mapped;
}

static void destroy(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    struct ucx_registration *registration = entry->handle;
    network_lock(&ucx.network);
    if (ucx.context) {
        list_remove(&ucx.registrations, &registration->link);
        libucp.rkey_buffer_release(registration->packed);
        libucp.mem_unmap(ucx.context, registration->memory);
    }
    network_unlock(&ucx.network);
    free(registration);
}

static struct registrar registrar = {.create = create, .destroy = destroy};
static struct registrar device_registrar = {.create = create, .destroy = destroy};

/* UCX 1.13 ignores the handle of a put's or get's local side, and registers that for itself. */
static bool wants_local_handle(size_t length)
{
    return length > COPIED_LENGTH && (libucp.major > 1 || libucp.minor >= LOCAL_HANDLES_SINCE);
}

static bool take_entry(struct region *region, struct cache_entry *entry)
{
    if ((region->registration = entry))
        *(struct ucx_key *)region->key.words = ((struct ucx_registration *)entry->handle)->key;
    return entry;
}

bool ucx_register(void *base, size_t length, unsigned access, struct region *region)
{
    _Static_assert(sizeof(struct ucx_key) == sizeof region->key.words, "it must fit");
    *region = (struct region){.key.address = (uintptr_t)base, .beats_copying = true};
    if (!length || (access == ACCESS_LOCAL && !wants_local_handle(length)))
        return true;
    return take_entry(region, cache_acquire(&registrar, base, length, access));
}

static bool reaches_gpus(void)
{
    ucp_context_attr_t facts = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return (libucp.major > 1 || libucp.minor >= ANY_GPU_CONTEXT_SINCE) &&
           !libucp.context_query(ucx.context, &facts) &&
           facts.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
}

bool ucx_register_device(const struct device_range *range, struct region *region)
{
    *region = (struct region){.key.address = range->start};
    return reaches_gpus() && take_entry(region, cache_acquire_on_device(&device_registrar, range));
}

void ucx_deregister(struct region *region)
{
    if (region->registration)
        cache_release(region->registration);
}

ucp_mem_h ucx_memory_of(const struct region *region)
{
    const struct cache_entry *entry = region ? region->registration : NULL;
    return entry ? ((struct ucx_registration *)entry->handle)->memory : NULL;
}

ucs_memory_type_t ucx_memory_type_of(const struct region *region)
{
    const struct cache_entry *entry = region ? region->registration : NULL;
    return entry ? ((struct ucx_registration *)entry->handle)->memory_type : UCS_MEMORY_TYPE_HOST;
}

void ucx_regions_close(void)
{
    cache_flush(&registrar);
    cache_flush(&device_registrar);
}
