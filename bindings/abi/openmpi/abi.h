/* The ABI of Open MPI. A handle is an address: of an object, or if it is predefined of an exported
 * stand-in. A program may copy the stand-ins at load, so each is known by its contents. */
#pragma once

#include "message/status.h"
#include "support/predefined.h"

#define OPENMPI_ABI
#define ABI_COLLECTIVES_MAY_ALIAS true
enum { IS_STANDARD_ABI = false, IS_MPICH_ABI = false, IS_OPENMPI_ABI = true };

typedef uintptr_t abi_handle;
typedef uintptr_t MPI_File;
typedef int64_t partition_count;

/* Fortran aligns it only as an array of integers. */
typedef struct __attribute__((packed, aligned(4))) {
    int source, tag, error;
    int cancelled;
    int64_t bytes;
} MPI_Status;

#define ABI_STATUS_IGNORE ((MPI_Status *)0)

/* A stand-in starts with this, where an object has its kind, and then has its number. */
enum { STAND_IN = 0x57ef70ff };

enum {
    GROUP_BYTES = 256,
    INFO_BYTES = 256,
    REQUEST_BYTES = 256,
    MESSAGE_BYTES = 256,
    COMM_BYTES = 512,
    DATATYPE_BYTES = 512,
    WINDOW_BYTES = 512,
    SESSION_BYTES = 512,
    ERRHANDLER_BYTES = 1024,
    FILE_BYTES = 1536,
    OP_BYTES = 2048,
};

#define EXPORTED_OBJECT(name, bytes, number) \
    EXPORT _Alignas(8) int name[(bytes) / sizeof(int)] = {STAND_IN, number}

INTERNAL const void *const predefined_addresses[PREDEFINED_NUMBERS];

ALWAYS_INLINE void *handle_in(uintptr_t handle, enum object_kind kind)
{
    if (UNLIKELY(handle < PREDEFINED_NUMBERS))
        return NULL;
    const int *words = (const int *)handle;
    return object_if_kind(words[0] == STAND_IN ? first_numbered[words[1]] : (void *)handle, kind);
}

ALWAYS_INLINE abi_handle predefined_handle(int number)
{
    return (abi_handle)predefined_addresses[number];
}

ALWAYS_INLINE abi_handle dynamic_handle(struct object *object)
{
    return (abi_handle)object;
}

static inline int predefined_number(uintptr_t handle, enum object_kind kind)
{
    const int *words = (const int *)handle;
    return handle >= PREDEFINED_NUMBERS && words[0] == STAND_IN ? words[1] : 0;
}

ALWAYS_INLINE void status_load_length(struct status *to, const MPI_Status *from)
{
    to->bytes = from->bytes;
    to->cancelled = from->cancelled;
}

ALWAYS_INLINE void status_store_length(MPI_Status *to, const struct status *from)
{
    to->bytes = from->bytes;
    to->cancelled = from->cancelled;
}
