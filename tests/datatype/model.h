/* Random datatypes, each beside its type map written out entry by entry as the standard defines. */
#pragma once

#include "datatype/constructors.h"
#include "random.h"

#include <stdlib.h>

enum { MOST_ENTRIES = 3000, MOST_BLOCKS = 40 };

/* The type is a primitive, MPI_LB or MPI_UB. */
struct entry {
    int number;
    int64_t displacement;
};

struct model {
    struct datatype *type;
    struct entry *entries;
    int64_t count;
};

struct bounds {
    int64_t size, lower, extent, true_lower, true_extent;
};

static int64_t entry_size(struct entry entry)
{
    return datatype_predefined(entry.number)->size;
}

static struct bounds model_bounds(const struct model *model)
{
    int64_t size = 0, alignment = 1, low = INT64_MAX, high = INT64_MIN;
    int64_t data_low = INT64_MAX, data_high = INT64_MIN, lower = INT64_MAX, upper = INT64_MIN;
    for (int64_t i = 0; i < model->count; i++) {
        int64_t at = model->entries[i].displacement, bytes = entry_size(model->entries[i]);
        low = smaller(low, at);
        high = larger(high, at + bytes);
        if (model->entries[i].number == NUMBER_MPI_LB)
            lower = smaller(lower, at);
        if (model->entries[i].number == NUMBER_MPI_UB)
            upper = larger(upper, at);
        if (bytes) {
            size += bytes;
            alignment = larger(alignment, bytes);
            data_low = smaller(data_low, at);
            data_high = larger(data_high, at + bytes);
        }
    }
    if (!model->count)
        return (struct bounds){0};
    lower = lower == INT64_MAX ? low : lower;
    if (upper == INT64_MIN)
        upper = lower + (high - lower + alignment - 1) / alignment * alignment;
    return (struct bounds){size, lower, upper - lower, size ? data_low : 0,
                           size ? data_high - data_low : 0};
}

static void model_add(struct model *model, int number, int64_t displacement)
{
    if ((model->count & (model->count - 1)) == 0)
        model->entries =
            realloc(model->entries, (size_t)(2 * model->count + 1) * sizeof(struct entry));
    model->entries[model->count++] = (struct entry){number, displacement};
}

/* Appends `length` elements of `old`, from `displacement` on. */
static void model_append(struct model *model, const struct model *old, int64_t length,
                         int64_t displacement)
{
    int64_t extent = length > 1 ? model_bounds(old).extent : 0;
    for (int64_t element = 0; element < length; element++)
        for (int64_t i = 0; i < old->count; i++)
            model_add(model, old->entries[i].number,
                      displacement + element * extent + old->entries[i].displacement);
}

static void model_resize(struct model *model, int64_t lower, int64_t extent)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < model->count; i++)
        if (entry_size(model->entries[i]))
            model->entries[kept++] = model->entries[i];
    model->count = kept;
    model_add(model, NUMBER_MPI_LB, lower);
    model_add(model, NUMBER_MPI_UB, lower + extent);
}

static void model_free(struct model *model)
{
    object_release(model->type);
    free(model->entries);
}

static struct numbers wide(const int64_t *values)
{
    return (struct numbers){values, true};
}

static int64_t between(uint64_t *seed, int64_t least, int64_t most)
{
    return least + random_below(seed, most - least + 1);
}

static struct model random_model(uint64_t *seed, int depth);

static struct model random_named(uint64_t *seed)
{
    static const int choices[][3] = {
        {NUMBER_MPI_CHAR, NUMBER_MPI_CHAR},
        {NUMBER_MPI_SHORT, NUMBER_MPI_SHORT},
        {NUMBER_MPI_INT, NUMBER_MPI_INT},
        {NUMBER_MPI_DOUBLE, NUMBER_MPI_DOUBLE},
        {NUMBER_MPI_INTEGER16, NUMBER_MPI_INTEGER16},
        {NUMBER_MPI_SHORT_INT, NUMBER_MPI_SHORT, 4},
        {NUMBER_MPI_DOUBLE_INT, NUMBER_MPI_DOUBLE, 8},
    };
    const int *choice = choices[random_below(seed, COUNT_OF(choices))];
    struct model model = {.type = datatype_predefined(choice[0])};
    model_add(&model, choice[1], 0);
    if (choice[2])
        model_add(&model, NUMBER_MPI_INT, choice[2]);
    return model;
}

static struct model random_vector(uint64_t *seed, const struct model *old)
{
    struct model model = {0};
    int64_t count = between(seed, 0, MOST_BLOCKS / between(seed, 1, 10));
    int64_t length = between(seed, 0, between(seed, 1, 12)), stride = between(seed, -3, 14);
    int64_t unit = model_bounds(old).extent;
    switch (random_below(seed, 3)) {
    case 0:
        datatype_contiguous(count, old->type, &model.type, false);
        length = stride = 1;
        break;
    case 1:
        datatype_vector(count, length, stride, old->type, &model.type, false);
        break;
    default:
        stride = stride * unit + between(seed, 0, 3);
        unit = 1;
        datatype_hvector(count, length, stride, old->type, &model.type, false);
    }
    for (int64_t i = 0; i < count; i++)
        model_append(&model, old, length, i * stride * unit);
    return model;
}

static struct model random_indexed(uint64_t *seed, const struct model *old)
{
    struct model model = {0};
    int64_t lengths[MOST_BLOCKS] = {1}, places[MOST_BLOCKS], next = between(seed, -4, 4);
    int64_t count = between(seed, 0, MOST_BLOCKS / between(seed, 1, 10));
    bool equal = random_below(seed, 2), in_bytes = random_below(seed, 2);
    int64_t extent = model_bounds(old).extent, gap = between(seed, 0, 2);
    bool evenly = random_below(seed, 4) == 0, backwards = random_below(seed, 4) == 0;
    for (int64_t i = 0; i < count; i++) {
        lengths[i] = equal && i ? lengths[0] : between(seed, 0, 5);
        places[i] = (backwards ? -next : next) * (in_bytes ? extent : 1);
        next += evenly ? 6 : lengths[i] + between(seed, 0, gap);
        model_append(&model, old, lengths[i], places[i] * (in_bytes ? 1 : extent));
    }
    if (equal)
        (in_bytes ? datatype_hindexed_block : datatype_indexed_block)(
            count, lengths[0], wide(places), old->type, &model.type, true);
    else
        (in_bytes ? datatype_hindexed : datatype_indexed)(count, wide(lengths), wide(places),
                                                          old->type, &model.type, true);
    return model;
}

static struct model random_struct(uint64_t *seed, int depth)
{
    struct model model = {0}, members[5];
    struct datatype *types[5];
    int64_t count = between(seed, 0, 5), lengths[5], places[5], next = between(seed, -8, 8);
    for (int64_t i = 0; i < count; i++) {
        members[i] = random_model(seed, (int)random_below(seed, depth));
        types[i] = members[i].type;
        lengths[i] = between(seed, 0, 3);
        places[i] = next;
        next += lengths[i] * model_bounds(&members[i]).extent + between(seed, 0, 1) * 5;
        model_append(&model, &members[i], lengths[i], places[i]);
    }
    datatype_struct(count, wide(lengths), wide(places), types, &model.type, true);
    for (int64_t i = 0; i < count; i++)
        model_free(&members[i]);
    return model;
}

/* A subarray or a darray: every cell of the array is asked whether it belongs. */
static struct model random_array(uint64_t *seed, const struct model *old)
{
    static const int kinds[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    struct model model = {0};
    int dimensions = (int)between(seed, 1, 3), rank = 0, size = 1;
    int order = random_below(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int distributions[3], arguments[3], processes[3], coordinates[3];
    int64_t sizes[3], subsizes[3], starts[3], blocks[3], cells = 1;
    bool dealt = random_below(seed, 2);
    for (int d = 0; d < dimensions; d++) {
        cells *= sizes[d] = between(seed, 1, 18 / dimensions);
        subsizes[d] = between(seed, 1, sizes[d]);
        starts[d] = between(seed, 0, sizes[d] - subsizes[d]);
        distributions[d] = kinds[random_below(seed, 3)];
        processes[d] = distributions[d] == MPI_DISTRIBUTE_NONE ? 1 : (int)between(seed, 1, 3);
        coordinates[d] = (int)random_below(seed, processes[d]);
        rank = rank * processes[d] + coordinates[d];
        size *= processes[d];
        int64_t more = between(seed, 0, 2), even = (sizes[d] + processes[d] - 1) / processes[d];
        blocks[d] = (distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : even) + more;
        arguments[d] = more ? (int)blocks[d] : -1;
    }
    int64_t extent = model_bounds(old).extent;
    for (int64_t cell = 0; cell < cells; cell++) {
        bool belongs = true;
        for (int64_t step = 0, rest = cell; step < dimensions; step++) {
            int64_t d = order == MPI_ORDER_C ? dimensions - 1 - step : step, at = rest % sizes[d];
            rest /= sizes[d];
            belongs &= dealt ? at / blocks[d] % processes[d] == coordinates[d]
                             : at >= starts[d] && at < starts[d] + subsizes[d];
        }
        model_append(&model, old, belongs, cell * extent);
    }
    model_resize(&model, 0, cells * extent);
    if (dealt)
        datatype_darray(size, rank, dimensions, wide(sizes), distributions, arguments, processes,
                        order, old->type, &model.type, true, -1);
    else
        datatype_subarray(dimensions, wide(sizes), wide(subsizes), wide(starts), order, old->type,
                          &model.type, true);
    return model;
}

static struct model random_resized(uint64_t *seed, const struct model *old)
{
    struct model model = {0};
    model_append(&model, old, 1, 0);
    if (random_below(seed, 4) == 0) {
        datatype_duplicate(old->type, &model.type);
        return model;
    }
    int64_t lower = between(seed, -8, 8), extent = model_bounds(old).true_extent;
    extent = random_below(seed, 3) ? extent + between(seed, 0, 1) * 9 : between(seed, -20, 20);
    model_resize(&model, lower, extent);
    datatype_resized(old->type, lower, extent, &model.type, false);
    return model;
}

static struct model random_model(uint64_t *seed, int depth)
{
    static struct model (*const constructors[])(uint64_t *, const struct model *) = {
        random_vector, random_indexed, random_array, random_resized};
    while (depth > 0) {
        struct model model;
        size_t choice = (size_t)random_below(seed, COUNT_OF(constructors) + 1);
        if (choice == COUNT_OF(constructors)) {
            model = random_struct(seed, depth);
        } else {
            struct model old = random_model(seed, depth - 1);
            model = constructors[choice](seed, &old);
            model_free(&old);
        }
        if (model.count <= MOST_ENTRIES && model_bounds(&model).true_extent < 1 << 16)
            return model;
        model_free(&model);
    }
    return random_named(seed);
}
