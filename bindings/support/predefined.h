/* What the three descriptions of an ABI share: the generated tables of predefined handles.
 *
 * Each abi/NAME/abi.h defines `abi_handle`, MPI_File, MPI_Status and `partition_count`, and:
 *   handle_in()           the object of a handle; NULL if it is null, invalid or of another kind
 *   predefined_handle()   the handle with a predefined number; 0 if the ABI has none
 *   dynamic_handle()      the handle of any other object
 *   predefined_number()   the number of a predefined handle; 0 for any other */
#pragma once

#include "abi_constants.h"
#include "object/object.h"
#include "standard.h"

#define EXPORT __attribute__((visibility("default")))

enum { HANDLE_KINDS = OBJECT_SESSION - OBJECT_COMM + 1, SLOTS = 256 };

/* Tells apart the predefined handles of one kind, given as Fortran's integers. */
#define SLOT(integer) ((uint8_t)((integer) ^ (integer) >> 24))

INTERNAL const char *const predefined_names[PREDEFINED_NUMBERS];

/* From a predefined number to Fortran's integer and back. */
INTERNAL const unsigned predefined_integers[PREDEFINED_NUMBERS];
INTERNAL const uint16_t predefined_numbers[HANDLE_KINDS][SLOTS];

ALWAYS_INLINE int null_number(enum object_kind kind)
{
    static const uint16_t numbers[HANDLE_KINDS] = {
        NUMBER_MPI_COMM_NULL, NUMBER_MPI_GROUP_NULL,      NUMBER_MPI_DATATYPE_NULL,
        NUMBER_MPI_OP_NULL,   NUMBER_MPI_REQUEST_NULL,    NUMBER_MPI_MESSAGE_NULL,
        NUMBER_MPI_INFO_NULL, NUMBER_MPI_ERRHANDLER_NULL, NUMBER_MPI_WIN_NULL,
        NUMBER_MPI_FILE_NULL, NUMBER_MPI_SESSION_NULL,
    };
    return numbers[kind - OBJECT_COMM];
}

ALWAYS_INLINE void *object_if_kind(struct object *object, enum object_kind kind)
{
    return LIKELY(object && object->kind == kind) ? object : NULL;
}
