#include "fortran/sentinels.h"

/* As strictly as gfortran aligns a common block, or the linker would warn. */
#define BLOCK _Alignas(64)

#ifdef MPICH_ABI

BLOCK int mpipriv1_[2 + STATUS_INTEGERS], mpipriv2_[STATUS_INTEGERS + 1];
BLOCK int mpifcmb5_[1], mpifcmb9_[1], mpifcmba_[1];
BLOCK char mpiprivc_[2];

struct common_blocks common_blocks = VISIBLE_BLOCKS;

EXPORT int *MPI_F_STATUS_IGNORE = &mpipriv1_[2], *MPI_F_STATUSES_IGNORE = mpipriv2_;
EXPORT int *MPI_F08_STATUS_IGNORE = &mpipriv1_[2], *MPI_F08_STATUSES_IGNORE = mpipriv2_;

void mpirinitc_(const struct common_blocks *blocks)
{
    common_blocks = *blocks;
    MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
    MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
}

#else

BLOCK int mpi_fortran_bottom_[1], mpi_fortran_in_place_[1], mpi_fortran_buffer_automatic_[1];
BLOCK int mpi_fortran_status_ignore_[sizeof(MPI_Status) / sizeof(int)];
BLOCK int mpi_fortran_statuses_ignore_[sizeof(MPI_Status) / sizeof(int)];
BLOCK int mpi_fortran_errcodes_ignore_[1], mpi_fortran_unweighted_[1],
    mpi_fortran_weights_empty_[1];
BLOCK char mpi_fortran_argvs_null_[1], mpi_fortran_argv_null_[1];

#endif

#ifdef OPENMPI_ABI
EXPORT int *MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT int *MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
EXPORT int *MPI_F08_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT int *MPI_F08_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
#endif
