/* MPI-1's removed functions, which old programs still import from the two older ABIs. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include "check.h"

#if defined(OPEN_MPI) && !defined(MPI_UB)
extern struct ompi_predefined_datatype_t ompi_mpi_ub;
#define MPI_UB ((MPI_Datatype)&ompi_mpi_ub)
#endif

int main(void)
{
#ifndef MPI_ABI_VERSION
    MPI_Init(NULL, NULL);
    MPI_Aint address, extent, bound;
    MPI_Address(&address, &address);
    CHECK(address == (MPI_Aint)&address);

    MPI_Datatype padded, vector;
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){4, 24}, (MPI_Datatype[]){MPI_INT, MPI_UB},
                    &padded);
    MPI_Type_extent(padded, &extent);
    MPI_Type_lb(padded, &bound);
    CHECK(extent == 20 && bound == 4);
    MPI_Type_hvector(2, 1, 100, padded, &vector);
    MPI_Type_ub(vector, &bound);
    CHECK_EQUAL(bound, 124);
    MPI_Type_free(&padded);
    MPI_Type_free(&vector);

    MPI_Errhandler handler;
    MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler_get(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Finalize();
#endif
    return 0;
}
