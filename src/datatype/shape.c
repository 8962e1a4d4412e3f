#include "datatype/shape.h"

#include "object/habits.h"

static int64_t sum(struct shape *shape, int64_t a, int64_t b)
{
    int64_t result;
    shape->overflowed |= __builtin_add_overflow(a, b, &result);
    return result;
}

static int64_t difference(struct shape *shape, int64_t a, int64_t b)
{
    int64_t result;
    shape->overflowed |= __builtin_sub_overflow(a, b, &result);
    return result;
}

int64_t shape_product(struct shape *shape, int64_t a, int64_t b)
{
    int64_t result;
    shape->overflowed |= __builtin_mul_overflow(a, b, &result);
    return result;
}

struct shape shape_of(const struct datatype *type)
{
    int64_t data_end = type->true_lower_bound + type->true_extent;
    /* MPICH takes a resized type's bounds like any other's, where the standard has them prevail. */
    bool keeps_marks = habits != HABITS_OF_MPICH || !type->size || type->extent <= 0;
    bool lower_marked = type->lower_marked && keeps_marks;
    bool upper_marked = type->upper_marked && keeps_marks;
    bool counts_lead = habits == HABITS_OF_MPICH && !lower_marked;
    return (struct shape){
        .data = {type->origin, type->size, layout_retain(type->layout)},
        .data_begin = type->true_lower_bound,
        .data_end = data_end,
        .lead = counts_lead ? type->true_lower_bound - type->lower_bound : 0,
        .padding = upper_marked ? 0 : type->lower_bound + type->extent - data_end,
        .lower_mark = type->lower_bound,
        .upper_mark = type->lower_bound + type->extent,
        .lower_marked = lower_marked,
        .upper_marked = upper_marked,
        .alignment = type->alignment,
    };
}

static void move_bounds(struct shape *shape, int64_t lower_by, int64_t upper_by)
{
    if (shape->data.size) {
        shape->data_begin = sum(shape, shape->data_begin, lower_by);
        shape->data_end = sum(shape, shape->data_end, upper_by);
        difference(shape, shape->data_end, shape->data_begin);
    }
    if (shape->lower_marked)
        shape->lower_mark = sum(shape, shape->lower_mark, lower_by);
    if (shape->upper_marked)
        shape->upper_mark = sum(shape, shape->upper_mark, upper_by);
}

void shape_shift(struct shape *shape, int64_t displacement)
{
    move_bounds(shape, displacement, displacement);
    if (shape->data.size)
        shape->data.origin = sum(shape, shape->data.origin, displacement);
}

void shape_repeat(struct shape *shape, int64_t count, int64_t stride)
{
    if (count == 0) {
        layout_release(shape->data.layout);
        *shape = (struct shape){0};
        return;
    }
    int64_t last = shape_product(shape, count - 1, stride);
    move_bounds(shape, smaller(last, 0), larger(last, 0));
    shape_product(shape, count, shape->data.size);
    if (!shape->overflowed)
        piece_repeat(&shape->data, count, stride);
}

void shape_resize(struct shape *shape, int64_t lower_bound, int64_t extent)
{
    shape->lower_marked = shape->upper_marked = true;
    shape->lower_mark = lower_bound;
    shape->upper_mark = sum(shape, lower_bound, extent);
}

static void include_marks(struct shape *whole, const struct shape *part)
{
    if (part->lower_marked && (!whole->lower_marked || part->lower_mark < whole->lower_mark))
        whole->lower_mark = part->lower_mark;
    if (part->upper_marked && (!whole->upper_marked || part->upper_mark > whole->upper_mark))
        whole->upper_mark = part->upper_mark;
    whole->lower_marked |= part->lower_marked;
    whole->upper_marked |= part->upper_marked;
}

void shape_row_add(struct shape_row *row, const struct shape *shape, int64_t displacement)
{
    struct shape part = *shape, *whole = &row->whole;
    shape_shift(&part, displacement);
    whole->overflowed |= part.overflowed;
    include_marks(whole, &part);
    if (!part.data.size)
        return;
    bool first = !whole->data.size;
    int64_t led_begin = difference(whole, part.data_begin, part.lead);
    if (!first)
        led_begin = smaller(led_begin, difference(whole, whole->data_begin, whole->lead));
    whole->data_begin = first ? part.data_begin : smaller(whole->data_begin, part.data_begin);
    whole->lead = difference(whole, whole->data_begin, led_begin);
    int64_t padded_end = sum(whole, part.data_end, part.padding);
    if (!first)
        padded_end = larger(padded_end, sum(whole, whole->data_end, whole->padding));
    whole->data_end = first ? part.data_end : larger(whole->data_end, part.data_end);
    whole->padding = difference(whole, padded_end, whole->data_end);
    whole->data.size = sum(whole, whole->data.size, part.data.size);
    whole->alignment = (uint8_t)larger(whole->alignment, part.alignment);
    difference(whole, whole->data_end, whole->data_begin);
    if (!whole->overflowed) {
        layout_retain(part.data.layout);
        piece_row_add(&row->pieces, part.data);
    }
}

struct shape shape_row_join(struct shape_row *row)
{
    row->whole.data = piece_row_join(&row->pieces);
    return row->whole;
}

/* A bound that is not marked is the outermost entry of the type map, the other mark included. */
static int64_t lower_bound_of(struct shape *shape)
{
    if (shape->lower_marked)
        return shape->lower_mark;
    int64_t begin = difference(shape, shape->data_begin, shape->lead);
    if (!shape->upper_marked)
        return begin;
    return shape->data.size ? smaller(begin, shape->upper_mark) : shape->upper_mark;
}

static int64_t extent_of(struct shape *shape, int64_t lower_bound, bool is_mixed)
{
    if (shape->upper_marked)
        return difference(shape, shape->upper_mark, lower_bound);
    if (!shape->data.size) /* programs that use MPI_LB alone expect the upper bound to stay 0 */
        return difference(shape, 0, lower_bound);
    /* MPICH and Open MPI count the padding of the last part, and MPICH rounds up only structs. */
    int64_t end = sum(shape, shape->data_end, habits == HABITS_OF_STANDARD ? 0 : shape->padding);
    int64_t extent = larger(difference(shape, end, lower_bound), 0);
    if (habits == HABITS_OF_MPICH && !is_mixed)
        return extent;
    return sum(shape, extent, -extent & (shape->alignment - 1));
}

bool shape_settle(struct shape *shape, struct datatype *type, bool is_mixed)
{
    int64_t lower_bound = lower_bound_of(shape), extent = extent_of(shape, lower_bound, is_mixed);
    sum(shape, lower_bound, extent);
    if (shape->overflowed) {
        layout_release(shape->data.layout);
        return false;
    }
    type->size = shape->data.size;
    type->origin = shape->data.origin;
    type->layout = shape->data.layout;
    type->lower_bound = lower_bound;
    type->extent = extent;
    type->true_lower_bound = shape->data_begin;
    type->true_extent = shape->data_end - shape->data_begin;
    type->lower_marked = shape->lower_marked;
    type->upper_marked = shape->upper_marked;
    type->alignment = shape->alignment;
    type->contiguous = !type->size || (!type->layout && extent == type->size);
    return true;
}
