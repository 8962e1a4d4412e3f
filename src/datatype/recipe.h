/* A constructor's arguments. A type is built from its recipe alone, and keeps it for decoding and
 * as the record of its type signature. */
#pragma once

#include "datatype/datatype.h"

/* Which of MPI_Type_get_contents' arrays an argument is returned in. */
enum argument_kind { ARGUMENT_INTEGER, ARGUMENT_ADDRESS, ARGUMENT_LARGE_COUNT, ARGUMENT_KINDS };

enum {
    MOST_ARGUMENTS = 8,
    DEEPEST_NESTING = 10000, /* what recursion can afford on a thread's stack */
};

struct recipe {
    int combiner;
    int default_argument; /* a darray's MPI_DISTRIBUTE_DFLT_DARG, which differs between ABIs */
    int argument_count;
    struct {
        enum argument_kind kind;
        int64_t first, length; /* in `values` */
    } arguments[MOST_ARGUMENTS];
    int64_t value_count, type_count;
    struct datatype **types; /* retained; stored after the values */
    int64_t values[];
};

/* The numeric argument at `position` among the constructor's; a scalar is an array of one. */
static inline const int64_t *recipe_argument(const struct recipe *recipe, int position)
{
    return recipe->values + recipe->arguments[position].first;
}

/* How many elements of recipe->types[index] the type's signature has in that place. */
static inline int64_t recipe_repeats(const struct datatype *type, int64_t index)
{
    const struct recipe *recipe = type->recipe;
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        return recipe_argument(recipe, 1)[index];
    return type->size ? type->size / recipe->types[index]->size : 0;
}

/* A zeroed recipe with room for its values and types, or NULL. */
struct recipe *recipe_allocate(int64_t value_count, int64_t type_count);
void recipe_free(struct recipe *recipe);

/* Makes the type of a recipe whose arguments are valid, and takes the recipe over either way. */
int recipe_build(struct recipe *recipe, struct datatype **made);

/* A derived type with no data, one reference and one handle. */
struct datatype *datatype_create(void);
