/* Fortran's sentinels are variables in common blocks, known by their addresses. A program's own
 * copy of a block takes the place of the library's, so these are reached through the GOT. */
#pragma once

#include "support/binding.h"

enum { STATUS_INTEGERS = sizeof(MPI_Status) / sizeof(int) };

/* EACH(type, the block's name, its length) */
#ifdef MPICH_ABI

#define COMMON_BLOCKS(EACH)                  \
    EACH(int, mpipriv1, 2 + STATUS_INTEGERS) \
    EACH(int, mpipriv2, STATUS_INTEGERS + 1) \
    EACH(int, mpifcmb5, 1)                   \
    EACH(int, mpifcmb9, 1)                   \
    EACH(int, mpifcmba, 1)                   \
    EACH(char, mpiprivc, 2)

#define FORTRAN_BOTTOM (&mpipriv1_[0])
#define FORTRAN_IN_PLACE (&mpipriv1_[1])
#define FORTRAN_STATUS_IGNORE (&mpipriv1_[2])
#define FORTRAN_STATUSES_IGNORE (&mpipriv2_[0])
#define FORTRAN_ERRCODES_IGNORE (&mpipriv2_[STATUS_INTEGERS])
#define FORTRAN_ARGVS_NULL (&mpiprivc_[0])
#define FORTRAN_ARGV_NULL (&mpiprivc_[1])
#define FORTRAN_UNWEIGHTED mpifcmb5_
#define FORTRAN_WEIGHTS_EMPTY mpifcmb9_
#define FORTRAN_BUFFER_AUTOMATIC mpifcmba_

/* MPICH's mpi_f08 has a second set: EACH(type, sentinel, its length, its symbol) */
#define LINK_CONSTANT(name) "__mpi_f08_link_constants_MOD_mpi_" name
#define F08_SENTINELS(EACH)                                                         \
    EACH(int, BOTTOM, 1, "MPIR_F08_MPI_BOTTOM")                                     \
    EACH(int, IN_PLACE, 1, "MPIR_F08_MPI_IN_PLACE")                                 \
    EACH(int, STATUS_IGNORE, STATUS_INTEGERS, "MPIR_F08_MPI_STATUS_IGNORE_OBJ")     \
    EACH(int, STATUSES_IGNORE, STATUS_INTEGERS, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ") \
    EACH(int, ERRCODES_IGNORE, 1, LINK_CONSTANT("errcodes_ignore"))                 \
    EACH(char, ARGVS_NULL, 1, LINK_CONSTANT("argvs_null"))                          \
    EACH(char, ARGV_NULL, 1, LINK_CONSTANT("argv_null"))                            \
    EACH(int, UNWEIGHTED, 1, LINK_CONSTANT("unweighted"))                           \
    EACH(int, WEIGHTS_EMPTY, 1, LINK_CONSTANT("weights_empty"))                     \
    EACH(int, BUFFER_AUTOMATIC, 1, LINK_CONSTANT("buffer_automatic"))

#define DECLARE_F08_SENTINEL(type, name, length, symbol) \
    EXPORT extern type F08_##name[length] __asm__(symbol);
F08_SENTINELS(DECLARE_F08_SENTINEL)

#define IS_SENTINEL(address, name) ((address) == FORTRAN_##name || (address) == F08_##name)

#else

#define COMMON_BLOCKS(EACH)                                 \
    EACH(int, mpi_fortran_in_place, 1)                      \
    EACH(int, mpi_fortran_bottom, 1)                        \
    EACH(int, mpi_fortran_status_ignore, STATUS_INTEGERS)   \
    EACH(int, mpi_fortran_statuses_ignore, STATUS_INTEGERS) \
    EACH(int, mpi_fortran_errcodes_ignore, 1)               \
    EACH(int, mpi_fortran_unweighted, 1)                    \
    EACH(int, mpi_fortran_weights_empty, 1)                 \
    EACH(int, mpi_fortran_buffer_automatic, 1)              \
    EACH(char, mpi_fortran_argvs_null, 1)                   \
    EACH(char, mpi_fortran_argv_null, 1)

#define FORTRAN_BOTTOM mpi_fortran_bottom_
#define FORTRAN_IN_PLACE mpi_fortran_in_place_
#define FORTRAN_STATUS_IGNORE mpi_fortran_status_ignore_
#define FORTRAN_STATUSES_IGNORE mpi_fortran_statuses_ignore_
#define FORTRAN_ERRCODES_IGNORE mpi_fortran_errcodes_ignore_
#define FORTRAN_ARGVS_NULL mpi_fortran_argvs_null_
#define FORTRAN_ARGV_NULL mpi_fortran_argv_null_
#define FORTRAN_UNWEIGHTED mpi_fortran_unweighted_
#define FORTRAN_WEIGHTS_EMPTY mpi_fortran_weights_empty_
#define FORTRAN_BUFFER_AUTOMATIC mpi_fortran_buffer_automatic_

#define F08_SENTINELS(EACH)
#define F08_BUFFER_AUTOMATIC FORTRAN_BUFFER_AUTOMATIC
#define IS_SENTINEL(address, name) ((address) == FORTRAN_##name)

#endif

#define DECLARE_BLOCK(type, name, length) EXPORT extern type name##_[length];
COMMON_BLOCKS(DECLARE_BLOCK)

/* A process has further copies of the blocks if libraries were loaded privately, as by Python, or
 * were compiled with other underscores. Pages of calling code are noted here while there are none,
 * so the first call from a new library looks for its copies and later calls pay one comparison. */
enum { CALLER_PAGE_BITS = 12, CALLER_SLOTS = 256 };
INTERNAL atomic_uintptr_t known_caller_pages[CALLER_SLOTS];

void *sentinel_search_copies(void *address, uintptr_t caller_page);

/* For an address in any copy of a block, that in the library's own. Any other stays as it is. */
ALWAYS_INLINE void *sentinel_original(void *address)
{
    uintptr_t page = (uintptr_t)__builtin_return_address(0) >> CALLER_PAGE_BITS;
    uintptr_t known =
        atomic_load_explicit(&known_caller_pages[page % CALLER_SLOTS], memory_order_relaxed);
    return LIKELY(known == page) ? address : sentinel_search_copies(address, page);
}

/* Each gives the ABI's C sentinel for Fortran's, and any other address as it is. */

ALWAYS_INLINE void *buffer_from_fortran(void *buffer)
{
    buffer = sentinel_original(buffer);
    if (UNLIKELY(IS_SENTINEL(buffer, IN_PLACE)))
        return (void *)ABI_MPI_IN_PLACE;
    if (UNLIKELY(IS_SENTINEL(buffer, BUFFER_AUTOMATIC)))
        return (void *)buffer_out((intptr_t)MPI_BUFFER_AUTOMATIC);
    return UNLIKELY(IS_SENTINEL(buffer, BOTTOM)) ? MPI_BOTTOM : buffer;
}

ALWAYS_INLINE MPI_Status *status_from_fortran(void *status)
{
    status = sentinel_original(status);
    bool ignored = IS_SENTINEL(status, STATUS_IGNORE) || IS_SENTINEL(status, STATUSES_IGNORE);
    return ignored ? ABI_STATUS_IGNORE : status;
}

ALWAYS_INLINE int *weights_from_fortran(void *weights)
{
    weights = sentinel_original(weights);
    if (IS_SENTINEL(weights, UNWEIGHTED))
        return (int *)ABI_MPI_UNWEIGHTED;
    return IS_SENTINEL(weights, WEIGHTS_EMPTY) ? (int *)ABI_MPI_WEIGHTS_EMPTY : weights;
}

ALWAYS_INLINE int *error_codes_from_fortran(void *codes)
{
    codes = sentinel_original(codes);
    return IS_SENTINEL(codes, ERRCODES_IGNORE) ? NULL : codes;
}

static inline void address_to_fortran(void **address)
{
    if ((intptr_t)*address == buffer_out((intptr_t)MPI_BUFFER_AUTOMATIC))
        *address = F08_BUFFER_AUTOMATIC;
}
