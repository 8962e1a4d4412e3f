/* Walks over any range of a type's packed bytes. There is no cursor to keep: finding an offset
 * costs a division or a binary search at each level of the layout. */
#include "datatype/blocks.h"
#include "datatype/datatype.h"
#include "datatype/layout.h"
#include "hardware/copy.h"

enum {
    FEW_PARTS = 16,
    BATCH_BYTES = 4096, /* of memory, which must stay in the first cache while it is revisited */
    BOUNCE_BYTES = 8192,
};

static void move_strided(enum direction direction, char *memory, int64_t stride, char *packed,
                         int64_t packed_stride, int64_t size, int64_t count)
{
    if (direction == PACK)
        blocks_copy_strided(packed, packed_stride, memory, stride, size, count);
    else
        blocks_copy_strided(memory, stride, packed, packed_stride, size, count);
}

static void move_run(enum direction direction, char *memory, char *packed, int64_t bytes)
{
    copy_bytes(direction == PACK ? packed : memory, direction == PACK ? memory : packed,
               (size_t)bytes, COPY_PLAIN);
}

/* An array of small records moves field by field, so that each loop has one block size. */
static void move_records(enum direction direction, const struct layout *array, char *memory,
                         char *packed, int64_t count)
{
    const struct layout *record = array->inner;
    int64_t batch = larger(BATCH_BYTES / larger(array->stride, array->part_size), 8);
    for (int64_t done = 0; done < count; done += batch)
        for (int64_t field = 0; field < record->count; field++)
            move_strided(
                direction, memory + (done * array->stride + layout_displacement(record, field)),
                array->stride, packed + done * array->part_size + layout_start(record, field),
                array->part_size, layout_part_size(record, field), smaller(batch, count - done));
}

/* Moves `count` whole parts. */
static void move_parts(enum direction direction, const struct layout *layout, char *memory,
                       int64_t first, int64_t count, char *packed)
{
    bool regular = layout_is_regular(layout), flat = layout_is_flat(layout);
    if (regular && flat) {
        move_strided(direction, memory + first * layout->stride, layout->stride, packed,
                     layout->part_size, layout->part_size, count);
    } else if (regular && layout_is_flat(layout->inner) &&
               layout->inner->count <= smaller(FEW_PARTS, count)) {
        move_records(direction, layout, memory + first * layout->stride, packed, count);
    } else if (flat && !layout->starts) {
        blocks_move_listed(direction, memory, layout->displacements + first, packed,
                           layout->part_size, count);
    } else if (flat && layout->displacements) {
        blocks_move_uneven(direction, memory, layout->displacements + first, packed,
                           layout->starts + first, count);
    } else {
        for (int64_t part = first; part < first + count; part++) {
            const struct layout *inner = layout_inner(layout, part);
            char *place = memory + layout_displacement(layout, part);
            if (inner)
                move_parts(direction, inner, place, 0, inner->count, packed);
            else
                move_run(direction, place, packed, layout_part_size(layout, part));
            packed += layout_part_size(layout, part);
        }
    }
}

/* The rest of a first part, then whole parts, then the start of a last one. */
static void move_range(enum direction direction, const struct layout *layout, char *memory,
                       int64_t offset, char *packed, int64_t bytes)
{
    if (!layout) {
        move_run(direction, memory + offset, packed, bytes);
        return;
    }
    int64_t end = offset + bytes, part = offset ? layout_find(layout, offset) : 0;
    int64_t within = offset - layout_start(layout, part);
    if (within) {
        int64_t head = smaller(bytes, layout_part_size(layout, part) - within);
        move_range(direction, layout_inner(layout, part),
                   memory + layout_displacement(layout, part), within, packed, head);
        if (head == bytes)
            return;
        part++;
    }
    int64_t last = layout_find(layout, end), last_start = layout_start(layout, last);
    if (last > part)
        move_parts(direction, layout, memory, part, last - part,
                   packed + (layout_start(layout, part) - offset));
    if (end > last_start)
        move_range(direction, layout_inner(layout, last),
                   memory + layout_displacement(layout, last), 0, packed + (last_start - offset),
                   end - last_start);
}

/* An endless array of the type. Its count is never read. */
static struct layout array_of(const struct datatype *type)
{
    return (struct layout){.stride = type->extent, .part_size = type->size, .inner = type->layout};
}

static void move(enum direction direction, const struct datatype *type, const void *buffer,
                 int64_t offset, const void *packed, int64_t bytes)
{
    if (bytes == 0)
        return;
    if (UNLIKELY(type->original)) {
        type->handlers->move(direction == PACK, type, (void *)buffer, offset, (void *)packed,
                             bytes);
        return;
    }
    char *memory = (char *)((uintptr_t)buffer + (uintptr_t)type->origin);
    struct layout array = array_of(type);
    bool within_one = type->contiguous || offset + bytes <= type->size;
    move_range(direction, within_one ? type->layout : &array, memory, offset, (char *)packed,
               bytes);
}

void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t bytes)
{
    move(PACK, type, buffer, offset, packed, bytes);
}

void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t bytes)
{
    move(UNPACK, type, buffer, offset, packed, bytes);
}

void datatype_copy(const struct datatype *to_type, void *to, const struct datatype *from_type,
                   const void *from, int64_t bytes)
{
    if (to_type->contiguous) {
        datatype_pack(from_type, from, 0, datatype_first_byte(to_type, to), bytes);
    } else if (from_type->contiguous) {
        datatype_unpack(to_type, to, 0, datatype_first_byte(from_type, from), bytes);
    } else if (to_type->original || from_type->original) {
        (to_type->original ? to_type : from_type)
            ->handlers->copy(to_type, to, from_type, from, bytes);
    } else {
        _Alignas(CACHE_LINE) char bounce[BOUNCE_BYTES];
        for (int64_t done = 0; done < bytes; done += BOUNCE_BYTES) {
            int64_t piece = smaller(bytes - done, BOUNCE_BYTES);
            datatype_pack(from_type, from, done, bounce, piece);
            datatype_unpack(to_type, to, done, bounce, piece);
        }
    }
}

struct span datatype_room(const struct datatype *type, int64_t count)
{
    struct span span = datatype_span(type, count);
    int64_t first = smaller(span.first, type->lower_bound) & -(int64_t)CACHE_LINE;
    int64_t end = larger(span.first + span.bytes, type->lower_bound + count * type->extent);
    return (struct span){first, (int64_t)round_up((size_t)(end - first), CACHE_LINE)};
}

struct run_list {
    struct span *runs;
    int count, capacity;
};

/* False once the list is full. */
static bool add_run(struct run_list *list, int64_t first, int64_t bytes)
{
    struct span *next = list->runs + list->count;
    if (list->count && next[-1].first + next[-1].bytes == first)
        next[-1].bytes += bytes;
    else if (list->count < list->capacity)
        list->runs[list->count++] = (struct span){first, bytes};
    else
        return false;
    return true;
}

static bool list_runs(struct run_list *list, const struct layout *layout, int64_t origin,
                      int64_t offset, int64_t bytes)
{
    int64_t part = offset ? layout_find(layout, offset) : 0;
    for (int64_t within = offset - layout_start(layout, part); bytes > 0; part++, within = 0) {
        const struct layout *inner = layout_inner(layout, part);
        int64_t place = origin + layout_displacement(layout, part);
        int64_t piece = smaller(bytes, layout_part_size(layout, part) - within);
        if (inner ? !list_runs(list, inner, place, within, piece)
                  : !add_run(list, place + within, piece))
            return false;
        bytes -= piece;
    }
    return true;
}

int datatype_runs(const struct datatype *type, int64_t offset, int64_t bytes, struct span *runs,
                  int capacity)
{
    struct run_list list = {runs, 0, capacity};
    struct layout array = array_of(type);
    if (bytes > 0 && type->contiguous)
        add_run(&list, type->origin + offset, bytes);
    else if (bytes > 0)
        list_runs(&list, &array, type->origin, offset, bytes);
    return list.count;
}

/* How far past the first byte of a layout of `size` bytes the next may start, or -1 if it does not
 * ascend. */
static int64_t ascent(const struct layout *layout, int64_t size, bool may_overlap)
{
    if (!layout)
        return may_overlap ? 0 : size;
    int64_t reach = ascent(layout_inner(layout, 0), layout_part_size(layout, 0), may_overlap);
    int64_t checked = layout_is_regular(layout) ? 2 : layout->count;
    for (int64_t part = 1; reach >= 0 && part < checked; part++) {
        const struct layout *inner = layout_inner(layout, part);
        if (layout_displacement(layout, part) - layout_displacement(layout, part - 1) < reach)
            return -1;
        if (!inner || inner != layout_inner(layout, part - 1))
            reach = ascent(inner, layout_part_size(layout, part), may_overlap);
    }
    return reach < 0 ? -1 : layout_displacement(layout, layout->count - 1) + reach;
}

bool datatype_ascends(const struct datatype *type, bool may_overlap)
{
    return ascent(type->layout, type->size, may_overlap) >= 0;
}
