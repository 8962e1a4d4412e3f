/* Fortran's sentinels are variables in common blocks, known by their addresses. A program's own
 * copy of a block takes the place of the library's, so these are reached through the GOT. */
#pragma once

#include "support/binding.h"

#ifdef MPICH_ABI

#include "fortran/mpich/blocks.h"

enum { STATUS_INTEGERS = sizeof(MPI_Status) / sizeof(int) };

INTERNAL struct common_blocks common_blocks;

#define FORTRAN_BOTTOM (&common_blocks.first[0])
#define FORTRAN_IN_PLACE (&common_blocks.first[1])
#define FORTRAN_STATUS_IGNORE (&common_blocks.first[2])
#define FORTRAN_STATUSES_IGNORE (&common_blocks.second[0])
#define FORTRAN_ERRCODES_IGNORE (&common_blocks.second[STATUS_INTEGERS])
#define FORTRAN_ARGVS_NULL (&common_blocks.characters[0])
#define FORTRAN_ARGV_NULL (&common_blocks.characters[1])
#define FORTRAN_UNWEIGHTED common_blocks.unweighted
#define FORTRAN_WEIGHTS_EMPTY common_blocks.weights_empty
#define FORTRAN_BUFFER_AUTOMATIC common_blocks.buffer_automatic

#else

EXPORT extern int mpi_fortran_bottom_[], mpi_fortran_in_place_[], mpi_fortran_status_ignore_[],
    mpi_fortran_statuses_ignore_[], mpi_fortran_errcodes_ignore_[], mpi_fortran_unweighted_[],
    mpi_fortran_weights_empty_[], mpi_fortran_buffer_automatic_[];
EXPORT extern char mpi_fortran_argvs_null_[], mpi_fortran_argv_null_[];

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

#endif

/* Each gives the ABI's C sentinel for Fortran's, and any other address as it is. */

ALWAYS_INLINE void *buffer_from_fortran(void *buffer)
{
    if (UNLIKELY(buffer == FORTRAN_IN_PLACE))
        return (void *)ABI_MPI_IN_PLACE;
    if (UNLIKELY(buffer == FORTRAN_BUFFER_AUTOMATIC))
        return (void *)buffer_out((intptr_t)MPI_BUFFER_AUTOMATIC);
    return UNLIKELY(buffer == FORTRAN_BOTTOM) ? MPI_BOTTOM : buffer;
}

ALWAYS_INLINE MPI_Status *status_from_fortran(void *status)
{
    bool ignored = status == FORTRAN_STATUS_IGNORE || status == FORTRAN_STATUSES_IGNORE;
    return ignored ? ABI_STATUS_IGNORE : status;
}

static inline int *weights_from_fortran(void *weights)
{
    if (weights == FORTRAN_UNWEIGHTED)
        return (int *)ABI_MPI_UNWEIGHTED;
    return weights == FORTRAN_WEIGHTS_EMPTY ? (int *)ABI_MPI_WEIGHTS_EMPTY : weights;
}

static inline int *error_codes_from_fortran(void *codes)
{
    return codes == FORTRAN_ERRCODES_IGNORE ? NULL : codes;
}

static inline void address_to_fortran(void **address)
{
    if ((intptr_t)*address == buffer_out((intptr_t)MPI_BUFFER_AUTOMATIC))
        *address = FORTRAN_BUFFER_AUTOMATIC;
}
