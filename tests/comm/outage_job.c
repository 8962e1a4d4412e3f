/* outage_job SURVIVORS: the ranks from SURVIVORS on run the shell command in $OUTAGE. All shrink
 * until that many are left, say so, and exit with the status in $STATUS. */
#include "check.h"

#include <mpi-ext.h>

int main(int argc, char **argv)
{
    MPI_Comm comm, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int wanted = (int)strtol(argv[1], NULL, 10), count = 0;
    MPIX_Comm_agree(comm, &count);
    if (rank_in(comm) >= wanted)
        CHECK(system(getenv("OUTAGE")) != -1); // NOLINT(cert-env33-c)
    while (size_of(comm) > wanted) {
        /* Nothing ever comes, so only a failure ends this. */
        CHECK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
        MPIX_Comm_revoke(comm);
        CHECK_EQUAL(MPIX_Comm_shrink(comm, &survivors), MPI_SUCCESS);
        MPI_Comm_free(&comm);
        comm = survivors;
    }
    CHECK_EQUAL(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    printf("rank %d is one of %d\n", rank_in(MPI_COMM_WORLD), count);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    const char *status = getenv("STATUS");
    return status ? (int)strtol(status, NULL, 10) : 0;
}
