/* The standard's portable representation: big-endian, with IEEE floats and fixed sizes. */
#include "datatype/blocks.h"
#include "datatype/packing.h"
#include "datatype/quad.h"
#include "datatype/signature.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the conversions swap every number");

enum { CHUNK_BYTES = 4096 };

/* One number of a basic type: all of it, or half of a complex one. */
struct number {
    int size, external_size;
    bool is_signed, is_long_double;
};

static struct number number_in(const struct datatype *primitive)
{
    enum element element = primitive->element;
    int numbers = element >= ELEMENT_HALF_COMPLEX && element <= ELEMENT_QUAD_COMPLEX ? 2 : 1;
    return (struct number){
        .size = (int)primitive->size / numbers,
        .external_size = (int)primitive->external_size / numbers,
        .is_signed = element >= ELEMENT_INT8 && element <= ELEMENT_INT128,
        .is_long_double = element == ELEMENT_LONG_DOUBLE || element == ELEMENT_LONG_DOUBLE_COMPLEX,
    };
}

static void reverse(char *to, const char *from, int size)
{
    if (size == 8) {
        uint64_t word;
        memcpy(&word, from, 8);
        memcpy(to, &(uint64_t){__builtin_bswap64(word)}, 8);
    } else if (size == 4) {
        uint32_t word;
        memcpy(&word, from, 4);
        memcpy(to, &(uint32_t){__builtin_bswap32(word)}, 4);
    } else {
        for (int i = 0; i < size; i++)
            to[i] = from[size - 1 - i];
    }
}

/* An integer that is shorter in external32 keeps its low bytes, as the standard says. */
static void export_number(struct number number, char *external, const char *native)
{
    quad wide;
    if (number.is_long_double) {
        long double value;
        memcpy(&value, native, sizeof value);
        wide = value;
        native = (const char *)&wide;
    }
    reverse(external, native, number.external_size);
}

static void import_number(struct number number, char *native, const char *external)
{
    reverse(native, external, number.external_size);
    if (number.external_size < number.size)
        memset(native + number.external_size, number.is_signed && external[0] & 0x80 ? 0xff : 0,
               (size_t)(number.size - number.external_size));
    if (number.is_long_double) {
        quad wide;
        memcpy(&wide, native, sizeof wide);
        memcpy(native, &(long double){(long double)wide}, sizeof(long double));
    }
}

struct conversion {
    enum direction direction;
    const struct datatype *type;
    void *buffer;
    int64_t offset, end; /* in the native packed form */
    char *external;
};

static bool convert(struct datatype *primitive, int64_t count, void *context)
{
    struct conversion *conversion = context;
    struct number number = number_in(primitive);
    char native[CHUNK_BYTES];
    int64_t left = smaller(count * primitive->size, conversion->end - conversion->offset);
    for (; left > 0; left -= CHUNK_BYTES) {
        int64_t bytes = smaller(left, CHUNK_BYTES);
        if (conversion->direction == PACK)
            datatype_pack(conversion->type, conversion->buffer, conversion->offset, native, bytes);
        for (int64_t at = 0; at < bytes; at += number.size) {
            if (conversion->direction == PACK)
                export_number(number, conversion->external, native + at);
            else
                import_number(number, native + at, conversion->external);
            conversion->external += number.external_size;
        }
        if (conversion->direction == UNPACK)
            datatype_unpack(conversion->type, conversion->buffer, conversion->offset, native,
                            bytes);
        conversion->offset += bytes;
    }
    return conversion->offset < conversion->end;
}

static void convert_all(struct conversion conversion)
{
    if (conversion.end > 0 && conversion.type->original)
        conversion.type->handlers->convert(conversion.direction == PACK, conversion.type,
                                           conversion.buffer, conversion.end, conversion.external);
    else if (conversion.end > 0)
        signature_walk(conversion.type, (conversion.end - 1) / conversion.type->size + 1, convert,
                       &conversion);
}

void external32_pack(const struct datatype *type, const void *buffer, int64_t bytes, void *packed)
{
    convert_all((struct conversion){PACK, type, (void *)buffer, 0, bytes, packed});
}

void external32_unpack(const struct datatype *type, void *buffer, int64_t bytes, const void *packed)
{
    convert_all((struct conversion){UNPACK, type, buffer, 0, bytes, (char *)packed});
}
