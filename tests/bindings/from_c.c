/* The C half of interfaces.F90. */
#include <mpi.h>

void meet_c_(MPI_Fint *integer, const int *keyval, const MPI_Fint *ignore, int *wrong);

/* Reads the attribute that Fortran set, and sets one for it to read. */
void meet_c_(MPI_Fint *integer, const int *keyval, const MPI_Fint *ignore, int *wrong)
{
    MPI_Comm comm = MPI_Comm_f2c(*integer);
    MPI_Aint *value;
    int flag;
    MPI_Comm_get_attr(comm, *keyval, &value, &flag);
    int is_ignored = ignore == MPI_F_STATUS_IGNORE;
#ifdef MPICH /* whose mpi_f08 has sentinels of its own */
    is_ignored |= ignore == (MPI_Fint *)MPI_F08_STATUS_IGNORE;
#endif
    *wrong = !flag || *value != -5 || MPI_Comm_c2f(comm) != *integer || !is_ignored;
    MPI_Comm_set_attr(comm, *keyval, (void *)1234);
}
