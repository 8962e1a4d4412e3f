#include "datatype/rescale.h"

#include "base/report.h"
#include "datatype/recipe.h"

#include <string.h>

static int rescale_basic(struct datatype *type, basic_sizer *size_of, const void *context,
                         struct datatype **scaled)
{
    int64_t size;
    int error = size_of(type, &size, context);
    if (error)
        return error;
    struct datatype *basic = *scaled = datatype_create();
    basic->size = basic->extent = basic->true_extent = size;
    basic->contiguous = true;
    basic->basic_count = basic->alignment = 1;
    return MPI_SUCCESS;
}

int datatype_rescale(struct datatype *type, basic_sizer *size_of, const void *context,
                     struct datatype **scaled)
{
    const struct recipe *old = type->recipe;
    if (!old && !type->size) {
        *scaled = type;
        return MPI_SUCCESS;
    }
    if (!old || (old->type_count == 0 && type->size))
        return rescale_basic(type, size_of, context, scaled);
    struct recipe *recipe = recipe_allocate(old->value_count, old->type_count);
    if (!recipe)
        return FAIL(MPI_ERR_NO_MEM, "no memory to describe a datatype in the file");
    struct datatype **types = recipe->types;
    memcpy(recipe, old, sizeof *old + (size_t)old->value_count * sizeof(int64_t));
    recipe->types = types;
    for (int64_t i = 0; i < old->type_count; i++) {
        if (i > 0 && old->types[i] == old->types[i - 1]) {
            object_retain(types[i] = types[i - 1]);
            continue;
        }
        int error = datatype_rescale(old->types[i], size_of, context, &types[i]);
        if (error) {
            recipe_free(recipe);
            return error;
        }
    }
    /* A pair's index follows its value with no gap. */
    if (type->basic == type)
        recipe->values[recipe->arguments[2].first + 1] = types[0]->size;
    return recipe_build(recipe, scaled);
}
