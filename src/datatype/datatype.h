/* Layouts of data in memory, and moving bytes between a layout and its packed form. */
#pragma once

#include "object/object.h"

struct datatype {
    struct annotated annotated;
    int64_t size; /* packed bytes of one element */
    int64_t lower_bound, extent;
    int64_t true_lower_bound, true_extent;
    bool committed;
    /* Any count of elements is one run of bytes, in packed order, from true_lower_bound on. */
    bool contiguous;
};

/* The predefined type with the standard handle `number`, such as NUMBER_MPI_BYTE. */
static inline struct datatype *datatype_predefined(int number)
{
    return (struct datatype *)first_numbered[number];
}

/* The first byte of contiguous data. `buffer` may be MPI_BOTTOM, hence no pointer arithmetic. */
static inline char *datatype_first_byte(const struct datatype *type, const void *buffer)
{
    return (char *)((uintptr_t)buffer + (uintptr_t)type->true_lower_bound);
}

/* Copy bytes [offset, offset + bytes) of the packed form of the elements at `buffer`. The range
 * may start and end anywhere, even inside a basic element. */
void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t bytes);
void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t bytes);

/* Copies the first `bytes` packed bytes from one layout to another. */
void datatype_copy(const struct datatype *to_type, void *to, const struct datatype *from_type,
                   const void *from, int64_t bytes);
