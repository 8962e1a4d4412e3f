#include "datatype/signature.h"

#include "datatype/recipe.h"

bool signature_walk(const struct datatype *type, int64_t count, signature_visitor *visit,
                    void *context)
{
    if (!count || !type->size)
        return true;
    if (type->basic && type->basic->basic_count == 1)
        return visit(type->basic, count * type->basic_count, context);
    const struct recipe *recipe = type->recipe;
    if (recipe->type_count == 1)
        return signature_walk(recipe->types[0], count * recipe_repeats(type, 0), visit, context);
    for (int64_t element = 0; element < count; element++)
        for (int64_t i = 0; i < recipe->type_count; i++)
            if (!signature_walk(recipe->types[i], recipe_repeats(type, i), visit, context))
                return false;
    return true;
}
