/* What generated entry points for Fortran may use, besides what those for C do. */
#pragma once

#include "fortran/sectioned_call.h"
#include "fortran/sentinels.h"
#include "support/integers.h"

/* MPICH's Fortran calls pass through C's names, where profilers wait for them. */
#ifdef MPICH_ABI
#define C_ENTRY(name) name
#else
#define C_ENTRY(name) P##name
#endif

EXPORT int C_ENTRY(MPI_Pcontrol)(int level, ...);

/* Passes on a handle that a C entry point has changed. */
static inline void handle_to_fortran(int *integer, uintptr_t handle, uintptr_t before,
                                     enum object_kind kind)
{
    if (handle != before)
        *integer = handle_to_integer(handle, kind);
}

/* What an output holds until it is written. */
#define UNWRITTEN_HANDLE ((abi_handle)1)

COLD int refuse_integer(const char *name, int64_t index, int integer, enum object_kind kind);

/* Fortran's strings are padded with blanks, and have no terminator. The caller frees each result.
 */

char *text_from_fortran(const char *text, size_t length, bool keep_indent);

/* Room for any string that a call may write. text_to_fortran() copies it, if one was written. */
char *text_room(size_t length);
void text_to_fortran(char *text, size_t length, const char *room);

/* The arguments of a spawn, which only the root reads. With a `count` of 0, a blank string ends
 * the list. */
char **strings_from_fortran(const char *texts, size_t length, int count, int comm, int root);
char ***string_lists_from_fortran(const char *texts, size_t length, int count, int comm, int root);

static inline void indices_to_fortran(int *indices, int count)
{
    for (int i = 0; i < count; i++)
        indices[i] += indices[i] >= 0;
}

int attribute_read_address(void *object, int keyval, int64_t *value, int *flag);
int attribute_read_integer(void *object, int keyval, int *value, int *flag);

/* The trampolines for Fortran's subroutines. */
errhandler_trampoline call_errhandler_fortran;
attribute_copy_trampoline call_attribute_copy_fortran, call_attribute_copy_fortran_old;
attribute_delete_trampoline call_attribute_delete_fortran, call_attribute_delete_fortran_old;
op_trampoline call_reduction_fortran, call_reduction_large_fortran;
generalized_query_trampoline call_request_query_fortran;
generalized_free_trampoline call_request_free_fortran;
generalized_cancel_trampoline call_request_cancel_fortran;
__typeof__(call_datarep_extent) call_datarep_extent_fortran;
__typeof__(call_datarep_conversion) call_datarep_conversion_fortran,
    call_datarep_conversion_large_fortran;

/* NULL for MPI_CONVERSION_FN_NULL. */
void *datarep_conversion_function_from_fortran(void *function);
