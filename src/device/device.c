#include "device/device.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "base/settings.h"

#include <pthread.h>
#include <stdlib.h>

enum { LEAST_BLOCK = 4 * KIB, BLOCK_STEP = 32 * MIB };

/* On the device, and pinned. The first holds the scratch of an allreduce of 1 GiB. */
static const int64_t idle_limits[] = {512 * MIB, 64 * MIB};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for the list, and idle blocks */
static struct device *devices;

bool device_is_alive(struct device *device)
{
    if (!device->is_lost && allocation_at(device->canary).id != device->canary_id)
        device->is_lost = true;
    return !device->is_lost;
}

static struct device *find_device(const void *context, int ordinal)
{
    struct device *device = devices;
    while (device && !((context ? device->context == context
                                : device->is_default && device->ordinal == ordinal) &&
                       device_is_alive(device)))
        device = device->next;
    return device;
}

static int open_device(void *context, int ordinal, struct device **result)
{
    const struct device_driver *driver = found_driver;
    struct device device = {.next = devices, .context = context, .ordinal = ordinal};
    int status = driver->open(context, &device.queue);
    if (status)
        return status;
    status = driver->allocate(device.queue, LEAST_BLOCK, true, &device.canary);
    device.is_lost = status; /* it is listed all the same, since it owns the queue */
    device.canary_id = allocation_at(device.canary).id;
    devices = allocate_bytes(sizeof device);
    *devices = device;
    *result = status ? NULL : devices;
    return status;
}

struct device *device_try(const struct device_allocation *allocation)
{
    const struct device_driver *driver = found_driver;
    if (driver_lack) {
        failure_explain("a buffer is on a GPU, but %s lacks %s; install a newer driver, or pass "
                        "host memory",
                        driver->library, driver_lack);
        return NULL;
    }
    void *context = allocation->context;
    int ordinal = allocation->ordinal, status = DRIVER_DONE;
    pthread_mutex_lock(&mutex);
    struct device *device = find_device(context, ordinal);
    if (!device && !context && !(status = driver->default_context(ordinal, &context)))
        device = find_device(context, ordinal);
    if (!device && !status)
        status = open_device(context, ordinal, &device);
    if (device && !allocation->context)
        device->is_default = true;
    pthread_mutex_unlock(&mutex);
    if (!device)
        failure_explain("a buffer is on GPU %d, where the driver refuses Weft a stream or pinned "
                        "memory (%s); look for an earlier error on that GPU, or pass host memory",
                        ordinal, driver->explain(status));
    return device;
}

struct device *device_for(const struct device_allocation *allocation)
{
    struct device *device = device_try(allocation);
    if (!device)
        report_fatal("%s", failure_take_explanation());
    return device;
}

static void insist(const struct device *device, int status, const char *work)
{
    if (status)
        report_fatal("%s failed on GPU %d with %s. One of the program's kernels has failed before, "
                     "or a buffer is too short or was freed while MPI had it",
                     work, device->ordinal, found_driver->explain(status));
}

void device_copy(struct device *device, void *to, const void *from, int64_t bytes)
{
    counter_add(&counters.device_copies, 1);
    insist(device, found_driver->copy(device->queue, to, from, (size_t)bytes), "a copy");
}

bool device_launch(struct device *device, struct kernel kernel,
                   uint64_t arguments[static KERNEL_ARGUMENTS])
{
    int status = found_driver->launch(device->queue, kernel, arguments);
    if (status == DRIVER_NO_KERNEL)
        return false;
    counter_add(&counters.device_kernels, 1);
    insist(device, status, "starting a kernel");
    return true;
}

void device_finish(struct device *device)
{
    insist(device, found_driver->finish(device->queue), "moving data");
}

static void destroy_block(struct device_block *block)
{
    struct device *device = block->device;
    if (block->address && device_is_alive(device))
        found_driver->release(device->queue, block->address, block->is_pinned);
    if (block->event && device_is_alive(device))
        found_driver->forget(device->queue, block->event);
    free(block);
}

static void leave_idle(struct device_block *block)
{
    list_remove(&block->device->idle, &block->link);
    block->device->idle_bytes[block->is_pinned] -= block->bytes;
}

/* The oldest go first. Under the mutex. */
static void trim(struct device *device, bool is_pinned, int64_t limit)
{
    for (struct link *link = device->idle.first; link && device->idle_bytes[is_pinned] > limit;) {
        struct device_block *block = (struct device_block *)link;
        link = link->next;
        if (block->is_pinned == is_pinned) {
            leave_idle(block);
            destroy_block(block);
        }
    }
}

static int64_t block_size(int64_t bytes)
{
    int64_t size = bytes ? LEAST_BLOCK : 0;
    while (size < smaller(bytes, BLOCK_STEP))
        size *= 2;
    return bytes > size ? (int64_t)round_up((size_t)bytes, BLOCK_STEP) : size;
}

static struct device_block *new_block(struct device *device, int64_t bytes, bool is_pinned)
{
    void *address = NULL;
    if (bytes && found_driver->allocate(device->queue, (size_t)bytes, is_pinned, &address))
        return NULL;
    struct device_block *block = allocate_bytes(sizeof *block);
    *block = (struct device_block){
        .device = device, .address = address, .bytes = bytes, .is_pinned = is_pinned};
    return block;
}

struct device_block *block_take(struct device *device, int64_t bytes, bool is_pinned)
{
    bytes = block_size(bytes);
    pthread_mutex_lock(&mutex);
    struct device_block *block = (struct device_block *)device->idle.last;
    while (block && (block->bytes != bytes || block->is_pinned != is_pinned))
        block = (struct device_block *)block->link.previous;
    if (block) {
        leave_idle(block);
    } else if (!(block = new_block(device, bytes, is_pinned)) && device->idle_bytes[is_pinned]) {
        trim(device, is_pinned, 0);
        block = new_block(device, bytes, is_pinned);
    }
    pthread_mutex_unlock(&mutex);
    return block;
}

void block_give_back(struct device_block *block)
{
    if (!block)
        return;
    struct device *device = block->device;
    bool is_pinned = block->is_pinned;
    block->is_marked = false;
    pthread_mutex_lock(&mutex);
    if (block->bytes > idle_limits[is_pinned]) {
        destroy_block(block);
    } else {
        list_append(&device->idle, &block->link);
        device->idle_bytes[is_pinned] += block->bytes;
        trim(device, is_pinned, idle_limits[is_pinned]);
    }
    pthread_mutex_unlock(&mutex);
}

void block_mark(struct device_block *block)
{
    insist(block->device, found_driver->mark(block->device->queue, &block->event), "an event");
    block->is_marked = true;
}

bool block_is_reached(struct device_block *block, bool waits)
{
    int status = block->is_marked ? found_driver->reach(block->device->queue, block->event, waits)
                                  : DRIVER_DONE;
    block->is_marked = status == DRIVER_NOT_YET;
    if (!block->is_marked)
        insist(block->device, status, "moving data");
    return !block->is_marked;
}

bool device_has_caught_up(struct device *device)
{
    return found_driver->is_idle(device->queue);
}

void device_catch_up(struct device *device)
{
    if (device_has_caught_up(device))
        return;
    struct device_block *mark = block_take(device, 0, false);
    block_mark(mark);
    block_is_reached(mark, true);
    block_give_back(mark);
}

void devices_rest(void)
{
    pthread_mutex_lock(&mutex);
    for (struct device *device = devices; device; device = device->next) {
        cache_flush(&device->importer);
        trim(device, false, -1);
        trim(device, true, -1);
    }
    pthread_mutex_unlock(&mutex);
}
