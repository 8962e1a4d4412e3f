/* Device memory as another process of the host maps it, or as a network registers it. */
#pragma once

#include "device/device.h"
#include "memory/device_range.h"

struct device_key {
    struct export_handle handle;
    uint64_t id, start, end; /* of the allocation, in its owner */
    /* Rises when the owner notices that it has freed something that it exported. A mapping keeps
     * such memory in use, so others then drop theirs. */
    uint64_t generation;
};

/* False if the driver refuses. */
bool device_export(struct device *device, const struct device_allocation *allocation,
                   struct device_key *key);

/* For `bytes` at an address in the allocation. */
struct device_range device_range_of(const struct device_allocation *allocation, const void *address,
                                    int64_t bytes);

/* Maps the allocation of peer number `owner` for a device, or finds it in the registration cache.
 * The entry's handle is its start. NULL if the device cannot reach it. */
struct cache_entry *device_import(struct device *device, int owner, const struct device_key *key);
