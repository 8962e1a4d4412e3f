/* Datatypes as bytes, for the target of a one-sided operation. Every field is a 64-bit word. */
#include "base/allocate.h"
#include "datatype/layout.h"
#include "datatype/recipe.h"

#include <string.h>

enum { HAS_DISPLACEMENTS = 1, HAS_STARTS = 2, HAS_INNERS = 4 };

/* What stands in the place of a layout. */
enum { ONE_RUN, SAME_AS_LAST, LAYOUT_FOLLOWS };

/* With no `bytes` it only measures. */
struct type_writer {
    char *bytes;
    size_t size;
};

static void put_words(struct type_writer *writer, const int64_t *words, int64_t count)
{
    if (writer->bytes)
        memcpy(writer->bytes + writer->size, words, (size_t)count * sizeof *words);
    writer->size += (size_t)count * sizeof *words;
}

static void put(struct type_writer *writer, int64_t word)
{
    put_words(writer, &word, 1);
}

static void get_words(const char **serial, int64_t *words, int64_t count)
{
    memcpy(words, *serial, (size_t)count * sizeof *words);
    *serial += (size_t)count * sizeof *words;
}

static int64_t get(const char **serial)
{
    int64_t word;
    get_words(serial, &word, 1);
    return word;
}

static int64_t *get_array(const char **serial, int64_t count)
{
    int64_t *words = allocate_bytes((size_t)count * sizeof *words);
    get_words(serial, words, count);
    return words;
}

static void put_layout(struct type_writer *writer, const struct layout *layout,
                       const struct layout *last)
{
    put(writer, !layout ? ONE_RUN : layout == last ? SAME_AS_LAST : LAYOUT_FOLLOWS);
    if (!layout || layout == last)
        return;
    put(writer, layout->count);
    put(writer, layout->stride);
    put(writer, layout->part_size);
    put(writer, (layout->displacements ? HAS_DISPLACEMENTS : 0) |
                    (layout->starts ? HAS_STARTS : 0) | (layout->inners ? HAS_INNERS : 0));
    if (layout->displacements)
        put_words(writer, layout->displacements, layout->count);
    if (layout->starts)
        put_words(writer, layout->starts, layout->count + 1);
    put_layout(writer, layout->inner, NULL);
    for (int64_t part = 0; layout->inners && part < layout->count; part++)
        put_layout(writer, layout->inners[part], part ? layout->inners[part - 1] : NULL);
}

static struct layout *get_layout(const char **serial, struct layout *last)
{
    int64_t mark = get(serial);
    if (mark != LAYOUT_FOLLOWS)
        return mark == SAME_AS_LAST ? layout_retain(last) : NULL;
    struct layout *layout = allocate(1, sizeof *layout);
    layout->references = 1;
    layout->count = get(serial);
    layout->stride = get(serial);
    layout->part_size = get(serial);
    int64_t arrays = get(serial);
    if (arrays & HAS_DISPLACEMENTS)
        layout->displacements = get_array(serial, layout->count);
    if (arrays & HAS_STARTS)
        layout->starts = get_array(serial, layout->count + 1);
    if (arrays & HAS_INNERS)
        layout->inners = allocate((size_t)layout->count, sizeof(struct layout *));
    layout->inner = get_layout(serial, NULL);
    for (int64_t part = 0; layout->inners && part < layout->count; part++)
        layout->inners[part] = get_layout(serial, part ? layout->inners[part - 1] : NULL);
    return layout;
}

static int64_t predefined_number(const struct datatype *type)
{
    const struct object *object = &type->annotated.object;
    return object_is_predefined(object) ? object->number : 0;
}

static size_t put_type(const struct datatype *type, void *serial)
{
    struct type_writer writer = {serial, 0};
    put(&writer, predefined_number(type));
    if (predefined_number(type))
        return writer.size;
    put(&writer, type->basic ? predefined_number(type->basic) : 0);
    put(&writer, type->size);
    put(&writer, type->lower_bound);
    put(&writer, type->extent);
    put(&writer, type->true_lower_bound);
    put(&writer, type->true_extent);
    put(&writer, type->origin);
    put(&writer, type->contiguous);
    put_layout(&writer, type->layout, NULL);
    return writer.size;
}

size_t datatype_serial_size(const struct datatype *type)
{
    return put_type(type, NULL);
}

void datatype_serialize(const struct datatype *type, void *serial)
{
    put_type(type, serial);
}

struct datatype *datatype_deserialize(const void *serial)
{
    const char *next = serial;
    int number = (int)get(&next);
    if (number)
        return datatype_predefined(number);
    struct datatype *type = datatype_create();
    type->committed = true;
    type->basic = datatype_predefined((int)get(&next));
    type->size = get(&next);
    type->lower_bound = get(&next);
    type->extent = get(&next);
    type->true_lower_bound = get(&next);
    type->true_extent = get(&next);
    type->origin = get(&next);
    type->contiguous = get(&next);
    type->layout = get_layout(&next, NULL);
    return type;
}
