/* The same as recovery.F90, with only what Debian's MPICH declares too. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

int main(void)
{
    int rank = 0, count = 0, lost = 0, revoked = 0;
    MPI_Comm shrunk;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 2)
        raise(SIGKILL);
    MPI_Error_class(MPIX_Comm_agree(MPI_COMM_WORLD, &count), &lost);
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPI_Error_class(MPI_Barrier(MPI_COMM_WORLD), &revoked);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk);
    MPI_Comm_size(shrunk, &count);
    MPI_Comm_free(&shrunk);
    if (lost == MPIX_ERR_PROC_FAILED && revoked == MPIX_ERR_REVOKED)
        printf("survivors: %d\n", count);
    return MPI_Finalize();
}
