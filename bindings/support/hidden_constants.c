/* Constants that hide in arrays and behind pointers. */
#include "datatype/queries.h"
#include "support/binding.h"

#include <string.h>

void translate_each(int *values, int64_t count, int (*translate)(int value))
{
    for (int64_t i = 0; !IS_STANDARD_ABI && values && i < count; i++)
        values[i] = translate(values[i]);
}

const int *translated_copy(struct scratch *room, int64_t count, const int *values,
                           int (*translate)(int value))
{
    if (IS_STANDARD_ABI)
        return values;
    int *copy = scratch_take(room, count, sizeof *copy);
    for (int64_t i = 0; i < count; i++)
        copy[i] = translate(values[i]);
    return copy;
}

void buffer_address_out(void *address)
{
    void **buffer = address;
    *buffer = (void *)buffer_out((intptr_t)*buffer);
}

int contents_out(int error, struct datatype *type, int *integers)
{
    if (error)
        return error;
    int64_t count, unused;
    int combiner;
    datatype_get_envelope(type, &count, &unused, &unused, &unused, &combiner);
    if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY)
        integers[count - 1] = order_out(integers[count - 1]);
    if (combiner == MPI_COMBINER_DARRAY) {
        int64_t dimensions = integers[2];
        int *distributions = &integers[count - 1 - 3 * dimensions];
        translate_each(distributions, dimensions, distribution_out);
    }
    return MPI_SUCCESS;
}

intptr_t attribute_value_out(int keyval, intptr_t value)
{
    switch (keyval) {
    case MPI_HOST:
    case MPI_IO:
        return rank_out((int)value);
    case MPI_LASTUSEDCODE:
        return error_out((int)value);
    case MPI_WIN_CREATE_FLAVOR:
        return flavor_out((int)value);
    case MPI_WIN_MODEL:
        return model_out((int)value);
    default:
        return value;
    }
}

/* A program may keep the pointer that it gets, so each value has a lasting place. */
static const void *lasting_integer(int keyval, int value)
{
    static const int small[] = {-4, -3, -2, -1, 0, 1, 2, 3, 4};
    static atomic_int last_used_code;
    if (keyval != MPI_LASTUSEDCODE)
        return &small[value - small[0]];
    atomic_store_explicit(&last_used_code, value, memory_order_relaxed);
    return &last_used_code;
}

int attribute_read(void *object, int keyval, void *value, int *flag)
{
    int error = attribute_get(object, keyval, value, flag);
    if (error || !*flag || keyval >= PREDEFINED_NUMBERS || keyval == MPI_WIN_BASE ||
        keyval == MPI_WIN_SIZE)
        return error;
    const int **integer = value;
    int translated = (int)attribute_value_out(keyval, **integer);
    if (translated != **integer)
        *integer = lasting_integer(keyval, translated);
    return MPI_SUCCESS;
}

int status_copy(const void *from, void *to)
{
    if (!from || status_is_ignored(from))
        return refuse_status("the source");
    if (!to || status_is_ignored(to))
        return refuse_null("the destination");
    memcpy(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}
