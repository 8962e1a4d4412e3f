#include "datatype/queries.h"

#include "base/report.h"
#include "datatype/constructors.h"
#include "datatype/recipe.h"
#include "object/name.h"

#include <inttypes.h>

const char *datatype_label(const struct datatype *type)
{
    const char *name = type->annotated.name;
    if (name && *name)
        return name;
    return type->element && type->basic != type ? datatype_label(type->basic) : "a derived type";
}

int datatype_get_size(struct datatype *type, int64_t *size)
{
    *size = type->size;
    return MPI_SUCCESS;
}

int datatype_get_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent)
{
    *lower_bound = type->lower_bound;
    *extent = type->extent;
    return MPI_SUCCESS;
}

int datatype_get_true_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent)
{
    *lower_bound = type->true_lower_bound;
    *extent = type->true_extent;
    return MPI_SUCCESS;
}

int datatype_get_extent_only(struct datatype *type, int64_t *extent)
{
    *extent = type->extent;
    return MPI_SUCCESS;
}

int datatype_get_lower_bound(struct datatype *type, int64_t *bound)
{
    *bound = type->lower_bound;
    return MPI_SUCCESS;
}

int datatype_get_upper_bound(struct datatype *type, int64_t *bound)
{
    *bound = type->lower_bound + type->extent;
    return MPI_SUCCESS;
}

int datatype_set_name(struct datatype *type, const char *name)
{
    return name_set(type, name);
}

int datatype_get_name(struct datatype *type, char *name, int capacity, int *length)
{
    return name_get("MPI_DATATYPE_NULL", type, name, capacity, length);
}

int address_get(const void *location, int64_t *address)
{
    *address = (int64_t)(intptr_t)location;
    return MPI_SUCCESS;
}

static const struct recipe *recipe_to_report(const struct datatype *type)
{
    static const struct recipe named = {.combiner = MPI_COMBINER_NAMED};
    return object_is_predefined(&type->annotated.object) ? &named : type->recipe;
}

static int64_t values_of_kind(const struct recipe *recipe, enum argument_kind kind)
{
    int64_t count = 0;
    for (int i = 0; i < recipe->argument_count; i++)
        count += recipe->arguments[i].kind == kind ? recipe->arguments[i].length : 0;
    return count;
}

static int refuse_large_type(void)
{
    return FAIL(MPI_ERR_TYPE, "a large-count constructor made this type; decode it with the _c "
                              "forms of MPI_Type_get_envelope and MPI_Type_get_contents");
}

int datatype_get_envelope(struct datatype *type, int64_t *integers, int64_t *addresses,
                          int64_t *large_counts, int64_t *types, int *combiner)
{
    const struct recipe *recipe = recipe_to_report(type);
    if (large_counts)
        *large_counts = values_of_kind(recipe, ARGUMENT_LARGE_COUNT);
    else if (values_of_kind(recipe, ARGUMENT_LARGE_COUNT))
        return refuse_large_type();
    *integers = values_of_kind(recipe, ARGUMENT_INTEGER);
    *addresses = values_of_kind(recipe, ARGUMENT_ADDRESS);
    *types = recipe->type_count;
    *combiner = recipe->combiner;
    return MPI_SUCCESS;
}

static int check_room(const char *name, const void *array, int64_t room, int64_t needed)
{
    if (needed && (room < needed || !array))
        return FAIL(MPI_ERR_ARG,
                    "array_of_%s has room for %" PRId64 ", but the type has %" PRId64
                    "; ask MPI_Type_get_envelope first",
                    name, array ? room : 0, needed);
    return MPI_SUCCESS;
}

int datatype_get_contents(struct datatype *type, int64_t max_integers, int64_t max_addresses,
                          int64_t max_large_counts, int64_t max_types, int *integers,
                          int64_t *addresses, int64_t *large_counts, struct datatype **types)
{
    const struct recipe *recipe = recipe_to_report(type);
    if (recipe->combiner == MPI_COMBINER_NAMED)
        return FAIL(MPI_ERR_TYPE, "%s is a named type, which has no contents",
                    datatype_label(type));
    int64_t large_needed = values_of_kind(recipe, ARGUMENT_LARGE_COUNT);
    if (large_needed && !large_counts)
        return refuse_large_type();
    if (check_room("integers", integers, max_integers, values_of_kind(recipe, ARGUMENT_INTEGER)) ||
        check_room("addresses", addresses, max_addresses,
                   values_of_kind(recipe, ARGUMENT_ADDRESS)) ||
        check_room("large_counts", large_counts, max_large_counts, large_needed) ||
        check_room("datatypes", types, max_types, recipe->type_count))
        return MPI_ERR_ARG;
    for (int i = 0; i < recipe->argument_count; i++) {
        const int64_t *values = recipe_argument(recipe, i);
        for (int64_t j = 0; j < recipe->arguments[i].length; j++) {
            if (recipe->arguments[i].kind == ARGUMENT_INTEGER)
                *integers++ = (int)values[j];
            else if (recipe->arguments[i].kind == ARGUMENT_ADDRESS)
                *addresses++ = values[j];
            else
                *large_counts++ = values[j];
        }
    }
    for (int64_t i = 0; i < recipe->type_count; i++)
        types[i] = datatype_hand_out(recipe->types[i]);
    return MPI_SUCCESS;
}

/* A stretch of a type signature, measured both ways. */
struct prefix {
    int64_t bytes, elements;
};

/* The longest prefix of whole basic elements within `limit`, which is in bytes or in elements. */
static struct prefix prefix_within(const struct datatype *type, int64_t limit, bool in_bytes)
{
    struct prefix prefix = {0, 0};
    while (type->size) {
        int64_t whole = limit / (in_bytes ? type->size : type->basic_count);
        prefix.bytes += whole * type->size;
        prefix.elements += whole * type->basic_count;
        limit -= whole * (in_bytes ? type->size : type->basic_count);
        if (limit == 0 || type->basic_count == 1)
            break;
        for (int64_t i = 0;; i++) {
            const struct datatype *member = type->recipe->types[i];
            int64_t repeats = recipe_repeats(type, i);
            int64_t measure = repeats * (in_bytes ? member->size : member->basic_count);
            if (limit < measure) {
                type = member;
                break;
            }
            prefix.bytes += repeats * member->size;
            prefix.elements += repeats * member->basic_count;
            limit -= measure;
        }
    }
    return prefix;
}

int64_t datatype_elements_in(const struct datatype *type, int64_t bytes)
{
    struct prefix prefix = prefix_within(type, bytes, true);
    return prefix.bytes == bytes ? prefix.elements : MPI_UNDEFINED;
}

int64_t datatype_whole_elements_in(const struct datatype *type, int64_t bytes)
{
    return prefix_within(type, bytes, true).elements;
}

int64_t datatype_bytes_of(const struct datatype *type, int64_t elements)
{
    if (type->size && elements / type->basic_count > INT64_MAX / type->size - 1)
        return -1;
    return prefix_within(type, elements, false).bytes;
}
