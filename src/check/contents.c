#include "check/contents.h"

#include "datatype/recipe.h"
#include "datatype/signature.h"

#include <inttypes.h>
#include <stdio.h>

static bool holds(const struct datatype *type, int number)
{
    if (type->basic || !type->size)
        return type->basic == datatype_predefined(number);
    for (int64_t i = 0; i < type->recipe->type_count; i++)
        if (recipe_repeats(type, i) && holds(type->recipe->types[i], number))
            return true;
    return false;
}

static bool add_run(struct datatype *primitive, int64_t count, void *context)
{
    struct contents *contents = context;
    int number = object_number(&primitive->annotated.object), run = 0;
    while (run < SHOWN_RUNS && contents->counts[run])
        run++;
    if (run && contents->types[run - 1] == number)
        run--;
    if (run == SHOWN_RUNS)
        return false;
    contents->types[run] = (uint16_t)number;
    contents->counts[run] += count;
    return true;
}

struct contents contents_of(const struct datatype *type, int64_t count, int64_t bytes)
{
    struct contents contents = {.bytes = bytes,
                                .hash = signature_hash(type, bytes),
                                .is_packed = holds(type, NUMBER_MPI_PACKED),
                                .is_untyped = holds(type, NUMBER_MPI_BYTE)};
    contents.has_more_runs = !signature_walk(type, count, add_run, &contents);
    return contents;
}

enum likeness contents_compare(const struct contents *sent, const struct contents *received)
{
    if (sent->bytes != received->bytes)
        return CONTENTS_DIFFER_IN_SIZE;
    if (sent->hash == received->hash || sent->is_packed || received->is_packed)
        return CONTENTS_MATCH;
    return sent->is_untyped || received->is_untyped ? CONTENTS_UNTYPED : CONTENTS_DIFFER_IN_TYPE;
}

struct phrase contents_describe(const struct contents *contents)
{
    struct phrase phrase = {"nothing"};
    int length = 0;
    for (int run = 0; run < SHOWN_RUNS && contents->counts[run]; run++)
        length += snprintf(phrase.text + length, sizeof phrase.text - (size_t)length,
                           "%s%" PRId64 " %.32s", run ? ", " : "", contents->counts[run],
                           datatype_label(datatype_predefined(contents->types[run])));
    if (contents->has_more_runs)
        snprintf(phrase.text + length, sizeof phrase.text - (size_t)length, ", ...");
    return phrase;
}
