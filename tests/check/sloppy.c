#include "sloppy.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

void sloppy_work(int rank)
{
    int value = 0;
    MPI_Comm never_freed;
    MPI_Comm_dup(WORLD, &never_freed);
    MPI_Bcast(&value, 1, rank ? MPI_UNSIGNED : MPI_INT, 0, WORLD);
    /* It relies on buffering, and on the root's leaving a broadcast early. */
    MPI_Send(&value, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Recv(&value, 1, MPI_FLOAT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, never_freed, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, never_freed);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 0, never_freed);
}
