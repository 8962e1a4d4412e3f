/* A profiler, which counts the barriers that pass through it from C and from Fortran. */
#include <mpi.h>
#include <stdio.h>

void pmpi_barrier_(MPI_Fint *comm, MPI_Fint *error);
void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error);

static int from_c, from_fortran;

int MPI_Barrier(MPI_Comm comm)
{
    from_c++;
    return PMPI_Barrier(comm);
}

void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error)
{
    from_fortran++;
    pmpi_barrier_(comm, error);
}

int MPI_Finalize(void)
{
    int error = PMPI_Finalize();
    printf("%d from C, %d from Fortran\n", from_c, from_fortran);
    return error;
}
