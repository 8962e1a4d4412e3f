#include "device/sharing.h"

#include "base/hash.h"
#include "base/settings.h"

#include <pthread.h>

enum {
    EXPORT_LIMIT = 1024,
    /* A mapping costs nothing while its memory is in use, so a huge one must not fill the cache. */
    MOST_COUNTED = 256 * MIB,
};

/* An allocation that others may hold on to. */
struct export
{
    struct device_key key;
    bool has_handle;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct export exports[EXPORT_LIMIT];
static int export_count, next_checked;
static uint64_t generation;

static void drop_if_freed(int index)
{
    if (allocation_at((void *)exports[index].key.start).id == exports[index].key.id)
        return;
    exports[index] = exports[--export_count];
    generation++;
}

/* A new export looks at all the others, which it may have replaced; an old one at one, in turn. */
static struct export *export_of(const struct device_allocation *allocation)
{
    if (export_count > 1)
        drop_if_freed(next_checked = (next_checked + 1) % export_count);
    for (int i = 0; i < export_count; i++)
        if (exports[i].key.id == allocation->id)
            return &exports[i];
    for (int i = export_count; i--;)
        drop_if_freed(i);
    if (export_count == EXPORT_LIMIT) {
        export_count = 0;
        generation++;
    }
    exports[export_count] = (struct export){
        .key = {.id = allocation->id, .start = allocation->start, .end = allocation->end}};
    return &exports[export_count++];
}

bool device_export(struct device *device, const struct device_allocation *allocation,
                   struct device_key *key)
{
    pthread_mutex_lock(&mutex);
    struct export *export = export_of(allocation);
    if (!export->has_handle)
        export->has_handle =
            !found_driver->export(device->queue, allocation->start, &export->key.handle);
    bool has_handle = export->has_handle;
    *key = export->key;
    key->generation = generation;
    pthread_mutex_unlock(&mutex);
    return has_handle;
}

struct device_range device_range_of(const struct device_allocation *allocation, const void *address,
                                    int64_t bytes)
{
    pthread_mutex_lock(&mutex);
    export_of(allocation);
    struct device_range range = {(uintptr_t)address, (uintptr_t)address + (uintptr_t)bytes,
                                 allocation->id, generation};
    pthread_mutex_unlock(&mutex);
    return range;
}

struct import {
    struct device *device;
    int owner;
    const struct device_key *key;
};

/* An entry with no handle remembers that two devices cannot reach each other. */
static bool map(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    const struct import *import = context;
    entry->owner = (uint64_t)import->owner;
    entry->generation = import->key->generation;
    cache_flush_older(registrar, entry->owner, entry->generation);
    int status = found_driver->import(import->device->queue, &import->key->handle, &entry->handle);
    if (status)
        entry->handle = NULL;
    return status != DRIVER_NO_ROOM;
}

static void unmap(struct registrar *registrar, struct cache_entry *entry)
{
    struct device *device = CONTAINER_OF(registrar, struct device, importer);
    if (entry->handle && device_is_alive(device))
        found_driver->unimport(device->queue, entry->handle);
}

struct cache_entry *device_import(struct device *device, int owner, const struct device_key *key)
{
    pthread_mutex_lock(&mutex);
    if (!device->importer.create)
        device->importer = (struct registrar){.create = map, .destroy = unmap};
    pthread_mutex_unlock(&mutex);
    uint64_t space = hash_mix(hash_mix(hash_mix(0, (uint64_t)owner), key->id), key->generation) | 1;
    struct cache_entry *entry =
        cache_acquire_in(&device->importer, space, 0, smaller(key->end - key->start, MOST_COUNTED),
                         &(struct import){device, owner, key});
    if (!entry || entry->handle)
        return entry;
    cache_release(entry);
    return NULL;
}
