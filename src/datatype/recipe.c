#include "datatype/recipe.h"

#include "base/allocate.h"
#include "base/report.h"
#include "datatype/shape.h"
#include "object/attribute.h"

#include <stdlib.h>

struct recipe *recipe_allocate(int64_t value_count, int64_t type_count)
{
    size_t words = sizeof(struct recipe) / sizeof(int64_t) + (size_t)(value_count + type_count);
    struct recipe *recipe = calloc(words, sizeof(int64_t));
    if (!recipe)
        return NULL;
    recipe->value_count = value_count;
    recipe->type_count = type_count;
    recipe->types = (struct datatype **)(recipe->values + value_count);
    return recipe;
}

void recipe_free(struct recipe *recipe)
{
    for (int64_t i = 0; recipe && i < recipe->type_count; i++)
        object_release(recipe->types[i]);
    free(recipe);
}

static void destroy(struct object *object)
{
    struct datatype *type = (struct datatype *)object;
    annotated_clear(type);
    layout_release(type->layout);
    recipe_free(type->recipe);
    free(type);
}

struct datatype *datatype_create(void)
{
    struct datatype *type = allocate(1, sizeof *type);
    object_init(&type->annotated.object, OBJECT_DATATYPE, destroy);
    type->handles = 1;
    return type;
}

/* It borrows the layout and the recipe. */
void datatype_make_twin(struct datatype *twin, struct datatype *original,
                        const struct twin_handlers *handlers)
{
    object_retain(original);
    *twin = (struct datatype){.size = original->size,
                              .lower_bound = original->lower_bound,
                              .extent = original->extent,
                              .true_lower_bound = original->true_lower_bound,
                              .true_extent = original->true_extent,
                              .committed = true,
                              .element = original->element,
                              .basic = original->basic,
                              .original = original,
                              .origin = original->origin,
                              .layout = original->layout,
                              .recipe = original->recipe,
                              .basic_count = original->basic_count,
                              .external_size = original->external_size,
                              .handlers = handlers,
                              .alignment = original->alignment};
}

static int64_t scalar(const struct recipe *recipe, int position)
{
    return *recipe_argument(recipe, position);
}

static struct shape block_of(const struct datatype *type, int64_t length)
{
    struct shape block = shape_of(type);
    shape_repeat(&block, length, type->extent);
    return block;
}

static struct shape vector_shape(const struct recipe *recipe, int64_t unit)
{
    int64_t count = scalar(recipe, 0);
    struct shape shape = block_of(recipe->types[0], scalar(recipe, 1));
    shape_repeat(&shape, count, count > 1 ? shape_product(&shape, scalar(recipe, 2), unit) : 0);
    return shape;
}

/* The indexed constructors and struct. Equal blocks in a row share one layout. */
static struct shape listed_shape(const struct recipe *recipe, int64_t unit)
{
    const int64_t *lengths = recipe_argument(recipe, 1);
    const int64_t *displacements = recipe_argument(recipe, 2);
    const struct datatype *block_type = NULL;
    int64_t block_length = 0;
    struct shape block = {0};
    struct shape_row row = {0};
    for (int64_t i = 0; i < scalar(recipe, 0); i++) {
        const struct datatype *type = recipe->types[recipe->type_count > 1 ? i : 0];
        int64_t length = lengths[recipe->arguments[1].length > 1 ? i : 0];
        if (length == 0)
            continue;
        if (type != block_type || length != block_length) {
            layout_release(block.data.layout);
            block = block_of(type, length);
            block_type = type;
            block_length = length;
        }
        shape_row_add(&row, &block, shape_product(&row.whole, displacements[i], unit));
    }
    layout_release(block.data.layout);
    return shape_row_join(&row);
}

/* The dimension that is `step` places from the one that varies fastest. */
static int64_t dimension_at(int64_t step, int64_t dimensions, int64_t order)
{
    return order == MPI_ORDER_FORTRAN ? step : dimensions - 1 - step;
}

static struct shape subarray_shape(const struct recipe *recipe)
{
    int64_t dimensions = scalar(recipe, 0), stride = recipe->types[0]->extent;
    struct shape shape = shape_of(recipe->types[0]);
    for (int64_t step = 0; step < dimensions; step++) {
        int64_t dimension = dimension_at(step, dimensions, scalar(recipe, 4));
        shape_repeat(&shape, recipe_argument(recipe, 2)[dimension], stride);
        shape_shift(&shape, shape_product(&shape, recipe_argument(recipe, 3)[dimension], stride));
        stride = shape_product(&shape, stride, recipe_argument(recipe, 1)[dimension]);
    }
    shape_resize(&shape, 0, stride);
    return shape;
}

/* Deals `size` items, `stride` apart, to `processes` in blocks of `length`, and keeps one share. */
static struct shape deal(struct shape item, int64_t stride, int64_t size, int64_t length,
                         int64_t processes, int64_t process)
{
    int64_t full_blocks = size / length;
    int64_t own_blocks = full_blocks / processes + (process < full_blocks % processes);
    struct shape_row row = {0};
    struct shape full = item, partial = item;
    layout_retain(item.data.layout);
    shape_repeat(&full, own_blocks ? length : 0, stride);
    shape_repeat(&full, own_blocks, own_blocks > 1 ? processes * length * stride : 0);
    shape_row_add(&row, &full, own_blocks ? process * length * stride : 0);
    shape_repeat(&partial, process == full_blocks % processes ? size % length : 0, stride);
    shape_row_add(&row, &partial, full_blocks * length * stride);
    layout_release(full.data.layout);
    layout_release(partial.data.layout);
    return shape_row_join(&row);
}

static int64_t dealt_length(const struct recipe *recipe, int64_t dimension)
{
    int64_t size = larger(recipe_argument(recipe, 3)[dimension], 1);
    int64_t distribution = recipe_argument(recipe, 4)[dimension];
    int64_t argument = recipe_argument(recipe, 5)[dimension];
    if (distribution == MPI_DISTRIBUTE_NONE)
        return size;
    if (argument != recipe->default_argument)
        return argument;
    if (distribution == MPI_DISTRIBUTE_CYCLIC)
        return 1;
    return (size - 1) / recipe_argument(recipe, 6)[dimension] + 1;
}

/* The grid of processes is in row-major order, whatever the array's. */
static int64_t grid_coordinate(const struct recipe *recipe, int64_t dimension)
{
    const int64_t *processes = recipe_argument(recipe, 6);
    int64_t rank = scalar(recipe, 1);
    for (int64_t later = dimension + 1; later < scalar(recipe, 2); later++)
        rank /= processes[later];
    return rank % processes[dimension];
}

static struct shape darray_shape(const struct recipe *recipe)
{
    int64_t dimensions = scalar(recipe, 2), stride = recipe->types[0]->extent;
    struct shape shape = shape_of(recipe->types[0]);
    for (int64_t step = 0; step < dimensions; step++) {
        int64_t dimension = dimension_at(step, dimensions, scalar(recipe, 7));
        int64_t size = recipe_argument(recipe, 3)[dimension];
        int64_t next_stride = shape_product(&shape, stride, size);
        if (shape.overflowed)
            break;
        shape = deal(shape, stride, size, dealt_length(recipe, dimension),
                     recipe_argument(recipe, 6)[dimension], grid_coordinate(recipe, dimension));
        stride = next_stride;
    }
    shape_resize(&shape, 0, stride);
    return shape;
}

static struct shape resized_shape(const struct recipe *recipe)
{
    struct shape shape = shape_of(recipe->types[0]);
    shape_resize(&shape, scalar(recipe, 0), scalar(recipe, 1));
    return shape;
}

static struct shape recipe_shape(const struct recipe *recipe)
{
    switch (recipe->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return block_of(recipe->types[0], scalar(recipe, 0));
    case MPI_COMBINER_VECTOR:
        return vector_shape(recipe, recipe->types[0]->extent);
    case MPI_COMBINER_HVECTOR:
        return vector_shape(recipe, 1);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return listed_shape(recipe, recipe->types[0]->extent);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return listed_shape(recipe, 1);
    case MPI_COMBINER_SUBARRAY:
        return subarray_shape(recipe);
    case MPI_COMBINER_DARRAY:
        return darray_shape(recipe);
    case MPI_COMBINER_RESIZED:
        return resized_shape(recipe);
    default:
        return shape_of(recipe->types[0]);
    }
}

/* No sum overflows, because no basic type is longer in external32 than in memory. */
static void summarize_signature(struct datatype *type)
{
    const struct recipe *recipe = type->recipe;
    for (int64_t i = 0; i < recipe->type_count; i++) {
        const struct datatype *member = recipe->types[i];
        int64_t repeats = recipe_repeats(type, i);
        type->depth = (uint16_t)larger(type->depth, member->depth + 1);
        if (!repeats || !member->size)
            continue;
        type->basic = !type->basic_count || type->basic == member->basic ? member->basic : NULL;
        type->basic_count += repeats * member->basic_count;
        type->external_size += repeats * member->external_size;
    }
}

static const struct datatype *original_of(const struct datatype *type)
{
    while (type->recipe && type->recipe->combiner == MPI_COMBINER_DUP)
        type = type->recipe->types[0];
    return type;
}

static bool is_mixed(const struct recipe *recipe)
{
    for (int64_t i = 1; i < recipe->type_count; i++)
        if (original_of(recipe->types[i]) != original_of(recipe->types[0]))
            return true;
    return false;
}

int recipe_build(struct recipe *recipe, struct datatype **made)
{
    struct datatype *type = datatype_create();
    struct shape shape = recipe_shape(recipe);
    type->recipe = recipe;
    if (!shape_settle(&shape, type, is_mixed(recipe))) {
        object_release(type);
        return FAIL(MPI_ERR_ARG, "the new type's size or bounds would not fit 64 bits; check the "
                                 "counts, strides and displacements");
    }
    summarize_signature(type);
    if (type->depth > DEEPEST_NESTING) {
        object_release(type);
        return FAIL(MPI_ERR_TYPE,
                    "the new type would nest more than %d constructors; describe its members side "
                    "by side, in one struct",
                    DEEPEST_NESTING);
    }
    *made = type;
    return MPI_SUCCESS;
}
