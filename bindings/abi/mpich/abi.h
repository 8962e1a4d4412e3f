/* The ABI of MPICH and Intel MPI. A handle is an int, the same in C and Fortran. */
#pragma once

#include "message/status.h"
#include "support/predefined.h"

#define MPICH_ABI
enum { IS_STANDARD_ABI = false, IS_MPICH_ABI = true, IS_OPENMPI_ABI = false };

typedef unsigned abi_handle;
typedef uintptr_t MPI_File; /* a pointer by its type, which holds the same as any other handle */
typedef int64_t partition_count;

typedef struct {
    uint32_t low_bytes;
    uint32_t high_bytes_and_cancelled;
    int source, tag, error;
} MPI_Status;

typedef int MPIX_Grequest_poll_function(void *extra_state, MPI_Status *status);
typedef int MPIX_Grequest_wait_function(int count, void **extra_states, double timeout,
                                        MPI_Status *statuses);

#define ABI_STATUS_IGNORE ((MPI_Status *)1)
#define ABI_COMM_WORLD 0x44000000U

/* Added to the number of an object that is not predefined. */
#define DYNAMIC_HANDLES 0xc0000000U

ALWAYS_INLINE int predefined_number(abi_handle handle, enum object_kind kind)
{
    int number = predefined_numbers[kind - OBJECT_COMM][SLOT(handle)];
    return predefined_integers[number] == handle ? number : 0;
}

ALWAYS_INLINE void *handle_in(abi_handle handle, enum object_kind kind)
{
    if (kind == OBJECT_COMM && handle == ABI_COMM_WORLD)
        return first_numbered[NUMBER_MPI_COMM_WORLD];
    if (handle >= DYNAMIC_HANDLES)
        return object_if_kind(object_from_number(handle - DYNAMIC_HANDLES), kind);
    return first_numbered[predefined_number(handle, kind)];
}

ALWAYS_INLINE abi_handle predefined_handle(int number)
{
    return predefined_integers[number];
}

ALWAYS_INLINE abi_handle dynamic_handle(struct object *object)
{
    return DYNAMIC_HANDLES + (unsigned)object_number(object);
}

ALWAYS_INLINE void status_load_length(struct status *to, const MPI_Status *from)
{
    to->bytes = (int64_t)(from->high_bytes_and_cancelled >> 1) << 32 | from->low_bytes;
    to->cancelled = (int)(from->high_bytes_and_cancelled & 1);
}

ALWAYS_INLINE void status_store_length(MPI_Status *to, const struct status *from)
{
    to->low_bytes = (uint32_t)from->bytes;
    to->high_bytes_and_cancelled = (uint32_t)(from->bytes >> 32) << 1 | (from->cancelled & 1);
}
