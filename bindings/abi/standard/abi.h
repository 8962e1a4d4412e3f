/* The standard ABI. A predefined handle is its number, and any other is its object's address. */
#pragma once

#include "message/status.h"
#include "support/predefined.h"

#define STANDARD_ABI
enum { IS_STANDARD_ABI = true, IS_MPICH_ABI = false, IS_OPENMPI_ABI = false };

typedef uintptr_t abi_handle;
typedef uintptr_t MPI_File;
typedef struct status MPI_Status;
typedef int partition_count;

ALWAYS_INLINE void *handle_in(uintptr_t handle, enum object_kind kind)
{
    bool is_mostly_predefined = kind == OBJECT_COMM || kind == OBJECT_DATATYPE || kind == OBJECT_OP;
    return object_if_kind(__builtin_expect(handle < PREDEFINED_NUMBERS, is_mostly_predefined)
                              ? first_numbered[handle]
                              : (void *)handle,
                          kind);
}

ALWAYS_INLINE abi_handle predefined_handle(int number)
{
    return (abi_handle)number;
}

ALWAYS_INLINE abi_handle dynamic_handle(struct object *object)
{
    return (abi_handle)object;
}

static inline int predefined_number(uintptr_t handle, enum object_kind kind)
{
    return handle < PREDEFINED_NUMBERS && predefined_names[handle] ? (int)handle : 0;
}
