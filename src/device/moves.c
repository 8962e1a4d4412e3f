/* Packing, unpacking and copying, where either side may be on a device. */
#include "device/twin.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "datatype/layout.h"
#include "datatype/packing.h"

#include <pthread.h>
#include <stdlib.h>

enum { BOUNCE_BYTES = 4 * MIB, RUNS_AT_ONCE = 64, WIDEST_UNIT = 16 };

/* The runs of an irregular layout, as a kernel searches them on one device. */
struct run_table {
    struct object object;
    struct run_table *next; /* for another device */
    struct device_block *block;
    int64_t count;
    uint64_t alignment; /* all of its numbers, ORed */
};

static void destroy_table(struct object *object)
{
    struct run_table *table = (struct run_table *)object;
    object_release(table->next);
    block_give_back(table->block);
    free(table);
}

/* Of the type's first `bytes`. NULL if the device has no room. */
static struct run_table *new_table(struct device *device, const struct datatype *type,
                                   int64_t bytes)
{
    struct run_table table = {0};
    struct span *runs = NULL;
    for (int64_t done = 0, capacity = 0; done < bytes;) {
        if (table.count + RUNS_AT_ONCE > capacity)
            runs = reallocate(runs, capacity = 2 * capacity + RUNS_AT_ONCE, sizeof *runs);
        int count = datatype_runs(type, done, bytes - done, runs + table.count, RUNS_AT_ONCE);
        for (; count; count--, table.count++) {
            struct span run = runs[table.count];
            runs[table.count] = (struct span){done, run.first - type->origin};
            table.alignment |= (uint64_t)(done | (run.first - type->origin));
            done += run.bytes;
        }
    }
    struct run_table *made = NULL;
    if ((table.block = block_take(device, table.count * (int64_t)sizeof *runs, false))) {
        device_copy(device, table.block->address, runs, table.count * (int64_t)sizeof *runs);
        device_finish(device);
        *(made = allocate_bytes(sizeof table)) = table;
        object_init(&made->object, OBJECT_DATATYPE, destroy_table);
    }
    free(runs);
    return made;
}

/* `layout` is that of the type's first `bytes`. */
static const struct run_table *table_for(struct device *device, struct layout *layout,
                                         const struct datatype *type, int64_t bytes)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    struct run_table *table = (struct run_table *)layout->device_tables;
    while (table && table->block->device != device)
        table = table->next;
    if (!table && (table = new_table(device, type, bytes))) {
        table->next = (struct run_table *)layout->device_tables;
        layout->device_tables = &table->object;
    }
    pthread_mutex_unlock(&mutex);
    return table;
}

static bool launch_move(struct device *device, enum direction direction,
                        const struct datatype *type, void *address, int64_t offset, void *packed,
                        int64_t bytes)
{
    struct kernel kernel = {.direction = direction};
    uint64_t arguments[KERNEL_ARGUMENTS] = {bytes, (uintptr_t)displace(address, type->origin),
                                            (uintptr_t)packed, offset};
    struct layout array = {.stride = type->extent, .part_size = type->size, .inner = type->layout};
    struct layout *layout = offset + bytes > type->size ? &array : type->layout;
    int64_t part_size = type->size;
    for (; layout && layout_is_regular(layout) && kernel.levels < KERNEL_LEVELS; kernel.levels++) {
        arguments[6 + 2 * kernel.levels] = part_size = layout->part_size;
        arguments[7 + 2 * kernel.levels] = layout->stride;
        layout = layout->inner;
    }
    uint64_t alignment = WIDEST_UNIT;
    for (int i = 0; i < KERNEL_ARGUMENTS; i++)
        alignment |= arguments[i];
    if (layout) {
        const struct run_table *table = table_for(device, layout, type, part_size);
        if (!table)
            return false;
        kernel.has_table = true;
        arguments[4] = (uintptr_t)table->block->address;
        arguments[5] = table->count;
        alignment |= table->alignment;
    }
    kernel.unit = alignment & -alignment;
    arguments[0] /= kernel.unit;
    return device_launch(device, kernel, arguments);
}

static void queue_run(struct device *device, enum direction direction, void *run, void *packed,
                      int64_t bytes)
{
    device_copy(device, direction == PACK ? packed : run, direction == PACK ? run : packed, bytes);
}

/* With no device, the runs may lie anywhere, and each is finished before the next. */
static void move_by_runs(struct device *device, enum direction direction,
                         const struct datatype *type, void *address, int64_t offset, void *packed,
                         int64_t bytes)
{
    const struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    struct span runs[RUNS_AT_ONCE];
    for (int64_t done = 0; done < bytes;) {
        int count = datatype_runs(type, offset + done, bytes - done, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count; done += runs[i++].bytes) {
            void *run = displace(address, runs[i].first);
            if (device)
                queue_run(device, direction, run, displace(packed, done), runs[i].bytes);
            else
                twin_move(direction == PACK, byte, run, 0, displace(packed, done), runs[i].bytes);
        }
    }
}

void twin_queue_move(struct device *device, enum direction direction, const struct datatype *type,
                     void *address, int64_t offset, void *packed, int64_t bytes)
{
    type = datatype_original(type);
    if (type->contiguous || !launch_move(device, direction, type, address, offset, packed, bytes))
        move_by_runs(device, direction, type, address, offset, packed, bytes);
}

/* Memory for bytes on their way. Kernels can reach it if it is a block. */
struct bounce {
    struct device_block *block;
    void *address;
};

static struct bounce take_bounce(struct device *device, int64_t bytes, bool is_pinned)
{
    bytes = smaller(bytes, BOUNCE_BYTES);
    struct device_block *block = block_take(device, bytes, is_pinned);
    return (struct bounce){block, block ? block->address : allocate_bytes((size_t)bytes)};
}

static void give_back_bounce(struct bounce bounce)
{
    if (bounce.block)
        block_give_back(bounce.block);
    else
        free(bounce.address);
}

static void move_on_host(enum direction direction, const struct datatype *type, void *address,
                         int64_t offset, void *packed, int64_t bytes)
{
    if (direction == PACK)
        datatype_pack(type, address, offset, packed, bytes);
    else
        datatype_unpack(type, address, offset, packed, bytes);
}

/* For scattered data whose packed form is out of the reach of whoever can gather it: its `device`,
 * or else the host. */
static void move_by_bounce(struct device *device, struct device *packed_device,
                           enum direction direction, const struct datatype *type, void *address,
                           int64_t offset, void *packed, int64_t bytes)
{
    struct bounce bounce = take_bounce(device ?: packed_device, bytes, true);
    for (int64_t done = 0; done < bytes; done += BOUNCE_BYTES) {
        int64_t piece = smaller(bytes - done, BOUNCE_BYTES);
        if (direction == UNPACK)
            copy_anywhere(bounce.address, displace(packed, done), piece);
        if (device) {
            (bounce.block ? twin_queue_move : move_by_runs)(device, direction, type, address,
                                                            offset + done, bounce.address, piece);
            device_finish(device);
        } else {
            move_on_host(direction, type, address, offset + done, bounce.address, piece);
        }
        if (direction == PACK)
            copy_anywhere(displace(packed, done), bounce.address, piece);
    }
    give_back_bounce(bounce);
}

void twin_move(bool packs, const struct datatype *type, void *address, int64_t offset, void *packed,
               int64_t bytes)
{
    if (bytes <= 0)
        return;
    type = datatype_original(type);
    enum direction direction = packs ? PACK : UNPACK;
    struct whereabouts where = whereabouts_of(type, address, offset, bytes);
    struct device_allocation other = allocation_at(packed);
    struct device *device = where.allocation.is_on_device ? device_for(&where.allocation) : NULL;
    struct device *packed_device = other.is_on_device ? device_for(&other) : NULL;
    if (!device && !packed_device) {
        move_on_host(direction, type, address, offset, packed, bytes);
    } else if (type->contiguous || (where.is_whole && device == packed_device)) {
        if (device && packed_device && device != packed_device)
            device_catch_up(packed_device);
        twin_queue_move(device ?: packed_device, direction, type, address, offset, packed, bytes);
        device_finish(device ?: packed_device);
    } else if (device && !where.is_whole) {
        move_by_runs(NULL, direction, type, address, offset, packed, bytes);
    } else {
        move_by_bounce(device, packed_device, direction, type, address, offset, packed, bytes);
    }
}

void twin_copy(const struct datatype *to_type, void *to, const struct datatype *from_type,
               const void *from, int64_t bytes)
{
    struct device *device = twin_device(to_type->original ? to_type : from_type);
    to_type = datatype_original(to_type);
    from_type = datatype_original(from_type);
    if (bytes <= 0 || (to == from && to_type == from_type))
        return;
    if (to_type->contiguous) {
        twin_move(true, from_type, (void *)from, 0, datatype_first_byte(to_type, to), bytes);
    } else if (from_type->contiguous) {
        twin_move(false, to_type, to, 0, datatype_first_byte(from_type, from), bytes);
    } else {
        bool stays = device_with(to_type, to, 0, bytes) == device &&
                     device_with(from_type, from, 0, bytes) == device;
        struct bounce bounce = take_bounce(device, bytes, !stays);
        for (int64_t done = 0; done < bytes; done += BOUNCE_BYTES) {
            int64_t piece = smaller(bytes - done, BOUNCE_BYTES);
            twin_move(true, from_type, (void *)from, done, bounce.address, piece);
            twin_move(false, to_type, to, done, bounce.address, piece);
        }
        give_back_bounce(bounce);
    }
}

void copy_anywhere(void *to, const void *from, int64_t bytes)
{
    twin_move(true, datatype_predefined(NUMBER_MPI_BYTE), (void *)from, 0, to, bytes);
}

void twin_convert(bool packs, const struct datatype *type, void *address, int64_t bytes,
                  void *external)
{
    struct buffer data = {address, bytes / type->size, (struct datatype *)type};
    int64_t external_bytes = data.count * type->external_size;
    struct mirror mirror;
    if (mirror_open(&mirror, data, packs, false))
        report_fatal("%s", failure_take_explanation());
    void *converted = allocate_bytes((size_t)external_bytes);
    if (packs) {
        external32_pack(type->original, mirror.buffer.address, bytes, converted);
        copy_anywhere(external, converted, external_bytes);
    } else {
        copy_anywhere(converted, external, external_bytes);
        external32_unpack(type->original, mirror.buffer.address, bytes, converted);
    }
    free(converted);
    mirror_close(&mirror, data, packs ? 0 : bytes);
}
