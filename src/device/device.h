/* A device as Weft works with it: a queue in one of the program's contexts, and spare memory.
 * Thread-safe. What has no other way ends the job if it fails, since the context is then lost. */
#pragma once

#include "device/presence.h"
#include "memory/cache.h"

struct device {
    struct device *next;
    void *context;
    int ordinal;
    bool is_default; /* it also serves memory that has no context */
    struct device_queue *queue;
    /* Pinned memory that goes with the context, and so tells when the program has destroyed that.
     */
    void *canary;
    uint64_t canary_id;
    atomic_bool is_lost;
    struct list idle; /* blocks, the least recently used first */
    int64_t idle_bytes[2];
    struct registrar importer; /* of other processes' memory; see sharing.h */
};

/* The driver is asked each time, so the answer is right however memory is freed and used again. */
static inline struct device_allocation allocation_at(const void *address)
{
    const struct device_driver *driver = found_driver;
    return driver ? driver->look_up(address) : (struct device_allocation){0};
}

static inline bool is_on_device(const void *address)
{
    return driver_was_found() && allocation_at(address).is_on_device;
}

/* For an allocation on a device. It lasts as long as the process. NULL, with an explanation, if
 * Weft cannot work there. */
struct device *device_try(const struct device_allocation *allocation);
struct device *device_for(const struct device_allocation *allocation);

/* False once its context is gone, and all that Weft had in it. */
bool device_is_alive(struct device *device);

/* These queue work, which device_finish() waits for. A launch is false if there is no such kernel.
 */
void device_copy(struct device *device, void *to, const void *from, int64_t bytes);
bool device_launch(struct device *device, struct kernel kernel,
                   uint64_t arguments[static KERNEL_ARGUMENTS]);
void device_finish(struct device *device);

/* Waits for the program's own copies too, before anything but this queue touches its memory. */
bool device_has_caught_up(struct device *device);
void device_catch_up(struct device *device);

/* Memory, and a mark in the queue. Blocks are kept for reuse, since allocating takes long and
 * freeing stalls the device. */
struct device_block {
    struct link link; /* its holder's to use */
    struct device *device;
    void *address;
    int64_t bytes;
    bool is_pinned, is_marked;
    void *event;
};

/* NULL if there is no memory. One of 0 bytes is only a mark, and never fails. */
struct device_block *block_take(struct device *device, int64_t bytes, bool is_pinned);

/* Accepts NULL. Only the device's queue may still be using it, and not if it is pinned. */
void block_give_back(struct device_block *block);

/* Whether the work that was queued before the latest mark is done. */
void block_mark(struct device_block *block);
bool block_is_reached(struct device_block *block, bool waits);

/* Frees the idle blocks and mappings. */
void devices_rest(void);
