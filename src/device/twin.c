/* Telling where a buffer lies, and making twins and mirrors. */
#include "device/twin.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "datatype/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* A driver reserves address space in aligned multiples of this. */
    RESERVATION = 2 * MIB,
    RUNS_AT_ONCE = 64,
    MOST_PINNED_MIRROR = 32 * MIB,
};

static bool is_regular(const struct layout *layout)
{
    return !layout || (layout_is_regular(layout) && is_regular(layout->inner));
}

/* A type made of addresses may have its ends on the host, and something between them not. */
static struct device_allocation search_runs(const struct datatype *type, const void *address,
                                            int64_t offset, int64_t bytes)
{
    uintptr_t on_host[64] = {0};
    struct span runs[RUNS_AT_ONCE];
    for (int64_t done = 0; done < bytes;) {
        int count = datatype_runs(type, offset + done, bytes - done, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count; done += runs[i++].bytes) {
            void *run = displace(address, runs[i].first);
            uintptr_t region = (uintptr_t)run / RESERVATION + 1;
            uintptr_t *known = &on_host[region % COUNT_OF(on_host)];
            if (*known == region)
                continue;
            struct device_allocation allocation = allocation_at(run);
            if (allocation.is_on_device)
                return allocation;
            *known = region;
        }
    }
    return (struct device_allocation){0};
}

/* Of the elements that have any of the bytes; of just the bytes if they are one run. */
static struct span span_of(const struct datatype *type, int64_t offset, int64_t bytes)
{
    if (type->contiguous)
        return (struct span){type->true_lower_bound + offset, bytes};
    int64_t first = offset / type->size;
    struct span span = datatype_span(type, (offset + bytes - 1) / type->size + 1 - first);
    return (struct span){span.first + first * type->extent, span.bytes};
}

struct whereabouts whereabouts_of(const struct datatype *type, const void *address, int64_t offset,
                                  int64_t bytes)
{
    type = datatype_original(type);
    struct span span = span_of(type, offset, bytes);
    uintptr_t first = (uintptr_t)displace(address, span.first), end = first + (uintptr_t)span.bytes;
    struct device_allocation allocation = allocation_at((void *)first);
    if (allocation.is_on_device || type->contiguous)
        return (struct whereabouts){allocation, allocation.is_on_device && end <= allocation.end};
    allocation = allocation_at((void *)(end - 1));
    if (!allocation.is_on_device && span.bytes > RESERVATION && !is_regular(type->layout))
        allocation = search_runs(type, address, offset, bytes);
    return (struct whereabouts){allocation, false};
}

struct device *device_with(const struct datatype *type, const void *address, int64_t offset,
                           int64_t bytes)
{
    struct whereabouts where = whereabouts_of(type, address, offset, bytes);
    return where.is_whole ? device_for(&where.allocation) : NULL;
}

static bool is_memory(void *address, bool may_be_host)
{
    char byte;
    return is_on_device(address) ||
           (may_be_host && (process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                                             &(struct iovec){address, 1}, 1, 0) == 1 ||
                            errno != EFAULT));
}

static int check_ends(struct buffer data, const struct device_allocation *allocation)
{
    struct span span = datatype_span(data.type, data.count);
    void *first = displace(data.address, span.first);
    bool may_be_host = !data.type->contiguous;
    if (is_memory(first, may_be_host) && is_memory(displace(first, span.bytes - 1), may_be_host))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_BUFFER,
                "%" PRId64 " of %s span %" PRId64 " bytes from %p, but the allocation on GPU %d "
                "has %zu bytes from %p; pass a smaller count, or allocate more",
                data.count, datatype_label(data.type), span.bytes, first, allocation->ordinal,
                (size_t)(allocation->end - allocation->start), (void *)allocation->start);
}

static void destroy(struct object *object)
{
    struct twin *twin = (struct twin *)object;
    for (struct link *link = twin->scratch.first, *next; link; link = next) {
        next = link->next;
        block_give_back((struct device_block *)link);
    }
    object_release(twin->bytes);
    object_release(twin->type.original);
    free(twin);
}

struct datatype *twin_create(struct datatype *type, struct device *device)
{
    static const struct twin_handlers handlers = {twin_move, twin_copy, twin_apply, twin_convert};
    struct twin *twin = allocate(1, sizeof *twin);
    datatype_make_twin(&twin->type, type, &handlers);
    object_init(&twin->type.annotated.object, OBJECT_DATATYPE, destroy);
    twin->device = device;
    return &twin->type;
}

int twin_consider(struct datatype **twin, struct datatype *type, struct buffer data,
                  bool may_be_short)
{
    int64_t reach = 0; /* what is wrong with a count is for the core to say */
    if (!driver_was_found() || !type || !data.type || data.count <= 0 || !data.type->size ||
        __builtin_mul_overflow(data.count, larger(data.type->size, llabs(data.type->extent)),
                               &reach) ||
        reach > INT64_MAX / 4)
        return MPI_SUCCESS;
    struct whereabouts where = whereabouts_of(data.type, data.address, 0, buffer_bytes(data));
    if (!where.allocation.is_on_device)
        return MPI_SUCCESS;
    int error = where.is_whole || (may_be_short && data.type->contiguous)
                    ? MPI_SUCCESS
                    : check_ends(data, &where.allocation);
    if (error)
        return error;
    struct device *device = device_try(&where.allocation);
    if (!device)
        return MPI_ERR_BUFFER;
    if (!*twin)
        *twin = twin_create(type, device);
    return MPI_SUCCESS;
}

int twin_check_bytes(void *address, int64_t bytes)
{
    struct buffer data = buffer_of_bytes(address, bytes);
    struct datatype *twin = NULL;
    int error = twin_consider(&twin, data.type, data, false);
    object_release(twin);
    return error;
}

struct buffer buffer_anywhere(struct buffer data)
{
    struct datatype *twin = NULL;
    if (!data.type->original && twin_consider(&twin, data.type, data, true))
        report_fatal("%s", failure_take_explanation());
    if (twin)
        data.type = twin;
    else
        object_retain(data.type);
    return data;
}

void *twin_scratch(struct datatype *twin, int64_t bytes)
{
    struct device_block *block = bytes ? block_take(twin_device(twin), bytes, false) : NULL;
    if (!block)
        return NULL;
    list_append(&((struct twin *)twin)->scratch, &block->link);
    return block->address;
}

struct buffer twin_packed_form(struct buffer data)
{
    struct twin *twin = (struct twin *)data.type;
    if (!twin->bytes)
        twin->bytes = twin_create(datatype_predefined(NUMBER_MPI_BYTE), twin->device);
    return (struct buffer){data.type->original->contiguous
                               ? datatype_first_byte(data.type, data.address)
                               : twin_scratch(twin->bytes, buffer_bytes(data)),
                           buffer_bytes(data), twin->bytes};
}

int mirror_open(struct mirror *mirror, struct buffer data, bool is_filled, bool on_device)
{
    struct span room = datatype_room(data.type, data.count);
    struct device *device = twin_device(data.type);
    *mirror = (struct mirror){data, on_device ? block_take(device, room.bytes, false) : NULL, NULL};
    if (!mirror->block) {
        mirror->buffer.type = data.type->original;
        if (room.bytes <= MOST_PINNED_MIRROR)
            mirror->block = block_take(device, room.bytes, true);
    }
    if (!mirror->block && !(mirror->heap = aligned_alloc(CACHE_LINE, (size_t)room.bytes)))
        return FAIL(
            MPI_ERR_NO_MEM,
            "there is no memory for a copy on the host of a GPU's buffer that spans %" PRId64
            " bytes; pass less at once",
            room.bytes);
    mirror->buffer.address = displace(mirror->heap ?: mirror->block->address, -room.first);
    if (is_filled)
        twin_copy(mirror->buffer.type, mirror->buffer.address, data.type, data.address,
                  buffer_bytes(data));
    return MPI_SUCCESS;
}

void mirror_close(struct mirror *mirror, struct buffer data, int64_t bytes)
{
    if (mirror->block || mirror->heap)
        twin_copy(data.type, data.address, mirror->buffer.type, mirror->buffer.address, bytes);
    block_give_back(mirror->block);
    free(mirror->heap);
}
