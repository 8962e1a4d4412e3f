/* Checks each constructor's arguments and records them as a recipe. */
#include "datatype/constructors.h"

#include "base/report.h"
#include "datatype/recipe.h"
#include "object/attribute.h"

#include <inttypes.h>

/* The C type that an argument has in a constructor's int form. */
enum argument_width { ALWAYS_INT, INT_OR_COUNT, AINT_OR_COUNT };

#define ANY_VALUE INT64_MIN

struct argument {
    const char *name;
    enum argument_width form;
    int64_t least;
    int64_t value; /* a scalar's, or an array's length */
    bool is_array;
    struct numbers array;
};

/* The arguments end at the first without a name. */
struct call {
    int combiner;
    bool large;
    struct argument arguments[MOST_ARGUMENTS];
};

static struct argument one(const char *name, enum argument_width form, int64_t least, int64_t value)
{
    return (struct argument){.name = name, .form = form, .least = least, .value = value};
}

static struct argument many(const char *name, enum argument_width form, int64_t least,
                            int64_t length, struct numbers array)
{
    return (struct argument){name, form, least, length, true, array};
}

static struct argument count_of(int64_t count)
{
    return one("count", INT_OR_COUNT, 0, count);
}

static struct argument length_of(int64_t length)
{
    return one("blocklength", INT_OR_COUNT, 0, length);
}

static struct argument lengths_of(int64_t count, struct numbers lengths)
{
    return many("array_of_blocklengths", INT_OR_COUNT, 0, count, lengths);
}

static struct argument displacements_of(enum argument_width form, int64_t count,
                                        struct numbers values)
{
    return many("array_of_displacements", form, ANY_VALUE, count, values);
}

static struct numbers ints(const int *values)
{
    return (struct numbers){values, false};
}

static int check_argument(const struct argument *argument, int error_class)
{
    if (!argument->is_array && argument->value < argument->least)
        return FAIL(error_class, "%s is %" PRId64 "; it must be at least %" PRId64, argument->name,
                    argument->value, argument->least);
    if (!argument->is_array)
        return MPI_SUCCESS;
    if (argument->value > 0 && !argument->array.values)
        return FAIL(MPI_ERR_ARG, "%s is NULL; it must hold %" PRId64 " values", argument->name,
                    argument->value);
    for (int64_t i = 0; i < argument->value; i++)
        if (numbers_at(argument->array, i) < argument->least)
            return FAIL(MPI_ERR_ARG, "%s[%" PRId64 "] is %" PRId64 "; it must be at least %" PRId64,
                        argument->name, i, numbers_at(argument->array, i), argument->least);
    return MPI_SUCCESS;
}

static int check_types(int64_t count, struct datatype *const *types)
{
    if (count > 0 && !types)
        return FAIL(MPI_ERR_ARG, "array_of_types is NULL; it must hold %" PRId64 " types", count);
    for (int64_t i = 0; i < count; i++)
        if (!types[i])
            return FAIL(MPI_ERR_TYPE, "old type %" PRId64 " is MPI_DATATYPE_NULL; give a real type",
                        i);
    return MPI_SUCCESS;
}

static enum argument_kind kind_of(enum argument_width form, bool large)
{
    if (large && form != ALWAYS_INT)
        return ARGUMENT_LARGE_COUNT;
    return form == AINT_OR_COUNT ? ARGUMENT_ADDRESS : ARGUMENT_INTEGER;
}

static int64_t values_in(const struct argument *argument)
{
    return argument->is_array ? argument->value : 1;
}

static int record(const struct call *call, int64_t type_count, struct datatype *const *types,
                  struct recipe **recorded)
{
    int argument_count = 0, error = MPI_SUCCESS;
    int64_t value_count = 0;
    for (; !error && argument_count < MOST_ARGUMENTS; argument_count++) {
        const struct argument *argument = &call->arguments[argument_count];
        if (!argument->name)
            break;
        bool is_count = argument_count == 0 && argument->form == INT_OR_COUNT;
        error = check_argument(argument, is_count ? MPI_ERR_COUNT : MPI_ERR_ARG);
        value_count += error ? 0 : values_in(argument);
    }
    if (error || (error = check_types(type_count, types)))
        return error;
    struct recipe *recipe = *recorded = recipe_allocate(value_count, type_count);
    if (!recipe)
        return FAIL(MPI_ERR_NO_MEM, "no memory for a type of %" PRId64 " values", value_count);
    recipe->combiner = call->combiner;
    recipe->argument_count = argument_count;
    int64_t *next = recipe->values;
    for (int i = 0; i < argument_count; i++) {
        const struct argument *argument = &call->arguments[i];
        recipe->arguments[i].kind = kind_of(argument->form, call->large);
        recipe->arguments[i].first = next - recipe->values;
        recipe->arguments[i].length = values_in(argument);
        for (int64_t j = 0; j < values_in(argument); j++)
            *next++ = argument->is_array ? numbers_at(argument->array, j) : argument->value;
    }
    for (int64_t i = 0; i < type_count; i++)
        object_retain(recipe->types[i] = types[i]);
    return MPI_SUCCESS;
}

static int derive(const struct call *call, struct datatype *old, struct datatype **made)
{
    struct recipe *recipe;
    int error = record(call, 1, &old, &recipe);
    return error ? error : recipe_build(recipe, made);
}

int datatype_contiguous(int64_t count, struct datatype *old, struct datatype **made, bool large)
{
    return derive(&(struct call){MPI_COMBINER_CONTIGUOUS, large, {count_of(count)}}, old, made);
}

int datatype_vector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                    struct datatype **made, bool large)
{
    struct call call = {
        MPI_COMBINER_VECTOR,
        large,
        {count_of(count), length_of(length), one("stride", INT_OR_COUNT, ANY_VALUE, stride)}};
    return derive(&call, old, made);
}

int datatype_hvector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                     struct datatype **made, bool large)
{
    struct call call = {
        MPI_COMBINER_HVECTOR,
        large,
        {count_of(count), length_of(length), one("stride", AINT_OR_COUNT, ANY_VALUE, stride)}};
    return derive(&call, old, made);
}

int datatype_indexed(int64_t count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_INDEXED,
                        large,
                        {count_of(count), lengths_of(count, lengths),
                         displacements_of(INT_OR_COUNT, count, displacements)}};
    return derive(&call, old, made);
}

int datatype_hindexed(int64_t count, struct numbers lengths, struct numbers displacements,
                      struct datatype *old, struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_HINDEXED,
                        large,
                        {count_of(count), lengths_of(count, lengths),
                         displacements_of(AINT_OR_COUNT, count, displacements)}};
    return derive(&call, old, made);
}

int datatype_indexed_block(int64_t count, int64_t length, struct numbers displacements,
                           struct datatype *old, struct datatype **made, bool large)
{
    struct call call = {
        MPI_COMBINER_INDEXED_BLOCK,
        large,
        {count_of(count), length_of(length), displacements_of(INT_OR_COUNT, count, displacements)}};
    return derive(&call, old, made);
}

int datatype_hindexed_block(int64_t count, int64_t length, struct numbers displacements,
                            struct datatype *old, struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_HINDEXED_BLOCK,
                        large,
                        {count_of(count), length_of(length),
                         displacements_of(AINT_OR_COUNT, count, displacements)}};
    return derive(&call, old, made);
}

int datatype_struct(int64_t count, struct numbers lengths, struct numbers displacements,
                    struct datatype **types, struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_STRUCT,
                        large,
                        {count_of(count), lengths_of(count, lengths),
                         displacements_of(AINT_OR_COUNT, count, displacements)}};
    struct recipe *recipe;
    int error = record(&call, count, types, &recipe);
    return error ? error : recipe_build(recipe, made);
}

static int check_order(int order)
{
    if (order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN)
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_ARG, "order is %d; it must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
}

/* Builds the recipe, unless a further check of it ended in `error`. */
static int build_unless(int error, struct recipe *recipe, struct datatype **made)
{
    if (!error)
        return recipe_build(recipe, made);
    recipe_free(recipe);
    return error;
}

int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes,
                      struct numbers starts, int order, struct datatype *old,
                      struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_SUBARRAY,
                        large,
                        {one("ndims", ALWAYS_INT, 1, dimensions),
                         many("array_of_sizes", INT_OR_COUNT, 0, dimensions, sizes),
                         many("array_of_subsizes", INT_OR_COUNT, 0, dimensions, subsizes),
                         many("array_of_starts", INT_OR_COUNT, 0, dimensions, starts),
                         one("order", ALWAYS_INT, ANY_VALUE, order)}};
    struct recipe *recipe;
    int error = record(&call, 1, &old, &recipe);
    if (error)
        return error;
    error = check_order(order);
    for (int i = 0; !error && i < dimensions; i++)
        if (numbers_at(subsizes, i) > numbers_at(sizes, i) - numbers_at(starts, i))
            error = FAIL(MPI_ERR_ARG,
                         "in dimension %d, %" PRId64 " elements from %" PRId64
                         " on reach past the array's size, %" PRId64,
                         i, numbers_at(subsizes, i), numbers_at(starts, i), numbers_at(sizes, i));
    return build_unless(error, recipe, made);
}

static int check_distribution(int dimension, int64_t size, int distribution, int argument,
                              int processes, int default_argument)
{
    if (distribution == MPI_DISTRIBUTE_NONE)
        return MPI_SUCCESS;
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return FAIL(MPI_ERR_ARG,
                    "array_of_distribs[%d] is %d; it must be MPI_DISTRIBUTE_BLOCK, "
                    "MPI_DISTRIBUTE_CYCLIC or MPI_DISTRIBUTE_NONE",
                    dimension, distribution);
    if (argument == default_argument)
        return MPI_SUCCESS;
    if (argument < 1)
        return FAIL(MPI_ERR_ARG,
                    "array_of_dargs[%d] is %d; it must be positive or MPI_DISTRIBUTE_DFLT_DARG",
                    dimension, argument);
    if (distribution == MPI_DISTRIBUTE_BLOCK && (int64_t)argument * processes < size)
        return FAIL(MPI_ERR_ARG,
                    "array_of_dargs[%d] is %d, but %d such blocks do not cover %" PRId64
                    " elements; use longer blocks or MPI_DISTRIBUTE_CYCLIC",
                    dimension, argument, processes, size);
    return MPI_SUCCESS;
}

static int check_grid(int size, int rank, int dimensions, const int *processes)
{
    int64_t product = 1;
    for (int i = 0; i < dimensions && product <= size; i++)
        product *= processes[i];
    if (product != size)
        return FAIL(MPI_ERR_ARG, "the product of array_of_psizes must equal size, which is %d",
                    size);
    if (rank >= size)
        return FAIL(MPI_ERR_RANK, "rank is %d; it must be below size, which is %d", rank, size);
    return MPI_SUCCESS;
}

int datatype_darray(int size, int rank, int dimensions, struct numbers sizes,
                    const int *distributions, const int *arguments, const int *processes, int order,
                    struct datatype *old, struct datatype **made, bool large, int default_argument)
{
    struct call call = {
        MPI_COMBINER_DARRAY,
        large,
        {one("size", ALWAYS_INT, 1, size), one("rank", ALWAYS_INT, 0, rank),
         one("ndims", ALWAYS_INT, 1, dimensions),
         many("array_of_gsizes", INT_OR_COUNT, 0, dimensions, sizes),
         many("array_of_distribs", ALWAYS_INT, ANY_VALUE, dimensions, ints(distributions)),
         many("array_of_dargs", ALWAYS_INT, ANY_VALUE, dimensions, ints(arguments)),
         many("array_of_psizes", ALWAYS_INT, 1, dimensions, ints(processes)),
         one("order", ALWAYS_INT, ANY_VALUE, order)}};
    struct recipe *recipe;
    int error = record(&call, 1, &old, &recipe);
    if (error)
        return error;
    recipe->default_argument = default_argument;
    if (!(error = check_order(order)))
        error = check_grid(size, rank, dimensions, processes);
    for (int i = 0; !error && i < dimensions; i++)
        error = check_distribution(i, numbers_at(sizes, i), distributions[i], arguments[i],
                                   processes[i], default_argument);
    return build_unless(error, recipe, made);
}

int datatype_resized(struct datatype *old, int64_t lower_bound, int64_t extent,
                     struct datatype **made, bool large)
{
    struct call call = {MPI_COMBINER_RESIZED,
                        large,
                        {one("lb", AINT_OR_COUNT, ANY_VALUE, lower_bound),
                         one("extent", AINT_OR_COUNT, ANY_VALUE, extent)}};
    return derive(&call, old, made);
}

int datatype_duplicate(struct datatype *old, struct datatype **made)
{
    struct datatype *copy;
    int error = derive(&(struct call){.combiner = MPI_COMBINER_DUP}, old, &copy);
    if (error)
        return error;
    copy->committed = old->committed;
    copy->element = old->element;
    if ((error = attributes_copy(old, copy))) {
        object_release(copy);
        copy = NULL;
    }
    *made = copy;
    return error;
}

/* The layout has been normal since the type was made. */
int datatype_commit(struct datatype **type)
{
    if (!*type)
        return FAIL(MPI_ERR_TYPE, "the datatype is MPI_DATATYPE_NULL; give a real type");
    if (!(*type)->committed)
        (*type)->committed = true;
    return MPI_SUCCESS;
}

static bool is_permanent(const struct datatype *type)
{
    if (object_is_predefined(&type->annotated.object))
        return true;
    int combiner = type->recipe->combiner;
    return combiner == MPI_COMBINER_F90_INTEGER || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX;
}

int datatype_free(struct datatype **type)
{
    struct datatype *freed = *type;
    if (!freed)
        return FAIL(MPI_ERR_TYPE, "the datatype is MPI_DATATYPE_NULL; was it freed already?");
    if (is_permanent(freed))
        return FAIL(MPI_ERR_TYPE, "%s is predefined and cannot be freed", datatype_label(freed));
    int handles = shared_count_add(&freed->handles, -1), error = MPI_SUCCESS;
    if (handles < 0)
        error = FAIL(MPI_ERR_TYPE, "the datatype was freed already, through a copy of its handle");
    else if (handles == 0)
        error = attributes_delete_all(freed);
    if (error) {
        shared_count_add(&freed->handles, 1);
        return error;
    }
    object_release(freed);
    *type = NULL;
    return MPI_SUCCESS;
}

struct datatype *datatype_hand_out(struct datatype *type)
{
    if (!is_permanent(type)) {
        object_retain(type);
        shared_count_add(&type->handles, 1);
    }
    return type;
}
