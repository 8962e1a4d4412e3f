#include "datatype/packing.h"

#include "base/report.h"

#include <inttypes.h>
#include <string.h>

static int total_size(int64_t count, int64_t element_size, int64_t *size)
{
    if (count < 0 || __builtin_mul_overflow(count, element_size, size))
        return FAIL(MPI_ERR_COUNT,
                    "the count is %" PRId64 "; it must not be negative, and so many elements of "
                    "%" PRId64 " bytes must fit 64 bits",
                    count, element_size);
    return MPI_SUCCESS;
}

/* Finds the bytes of `count` elements in a packed buffer, and moves `position` past them. */
static int advance(const void *packed, int64_t packed_size, int64_t *position, int64_t count,
                   int64_t element_size, char **place)
{
    int64_t bytes;
    int error = total_size(count, element_size, &bytes);
    if (error)
        return error;
    if (*position < 0 || packed_size < 0)
        return FAIL(MPI_ERR_ARG,
                    "position is %" PRId64 " and the packed buffer's size is %" PRId64
                    "; neither may be negative",
                    *position, packed_size);
    if (bytes > 0 && !packed)
        return FAIL(MPI_ERR_ARG, "the packed buffer is NULL; it must hold %" PRId64 " bytes",
                    bytes);
    if (bytes > 0 && bytes > packed_size - *position)
        return FAIL(MPI_ERR_TRUNCATE,
                    "the data takes %" PRId64 " bytes from position %" PRId64
                    ", but the packed buffer ends at %" PRId64,
                    bytes, *position, packed_size);
    *place = bytes ? (char *)packed + *position : NULL;
    *position += bytes;
    return MPI_SUCCESS;
}

int packing_pack(const void *buffer, int64_t count, struct datatype *type, void *packed,
                 int64_t packed_size, int64_t *position)
{
    char *place;
    int error = advance(packed, packed_size, position, count, type->size, &place);
    if (!error)
        datatype_pack(type, buffer, 0, place, count * type->size);
    return error;
}

int packing_unpack(const void *packed, int64_t packed_size, int64_t *position, void *buffer,
                   int64_t count, struct datatype *type)
{
    char *place;
    int error = advance(packed, packed_size, position, count, type->size, &place);
    if (!error)
        datatype_unpack(type, buffer, 0, place, count * type->size);
    return error;
}

int packing_size(int64_t count, struct datatype *type, int64_t *size)
{
    return total_size(count, type->size, size);
}

static int check_representation(const char *representation)
{
    if (representation && strcmp(representation, "external32") == 0)
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\"; it must be \"external32\"",
                representation ? representation : "");
}

int packing_pack_external(const char *representation, const void *buffer, int64_t count,
                          struct datatype *type, void *packed, int64_t packed_size,
                          int64_t *position)
{
    char *place;
    int error = check_representation(representation);
    if (!error &&
        !(error = advance(packed, packed_size, position, count, type->external_size, &place)))
        external32_pack(type, buffer, count * type->size, place);
    return error;
}

int packing_unpack_external(const char *representation, const void *packed, int64_t packed_size,
                            int64_t *position, void *buffer, int64_t count, struct datatype *type)
{
    char *place;
    int error = check_representation(representation);
    if (!error &&
        !(error = advance(packed, packed_size, position, count, type->external_size, &place)))
        external32_unpack(type, buffer, count * type->size, place);
    return error;
}

int packing_external_size(const char *representation, int64_t count, struct datatype *type,
                          int64_t *size)
{
    int error = check_representation(representation);
    return error ? error : total_size(count, type->external_size, size);
}
