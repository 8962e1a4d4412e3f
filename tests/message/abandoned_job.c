/* Transfers whose requests were freed have ended when MPI_Comm_disconnect returns. */
// run: 2
// run: 2 WEFT_TRANSPORTS=tcp
// silent
#include "message/support.h"

int main(void)
{
    int rank = start_mpi(MPI_THREAD_SINGLE);
    for (int bytes = 4; bytes <= 16 * MIB; bytes *= 16) {
        MPI_Comm comm;
        MPI_Request request;
        void *buffer = rank ? untouched_bytes((size_t)bytes) : patterned_bytes(bytes, 1);
        OK(MPI_Comm_dup(WORLD, &comm));
        for (int i = 0; i < 5; i++) /* later barriers are on shared memory, and do not poll */
            OK(MPI_Barrier(comm));
        if (rank)
            OK(MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, comm, &request));
        else
            OK(MPI_Isend(buffer, bytes, MPI_BYTE, 1, 0, comm, &request));
        OK(MPI_Request_free(&request));
        OK(MPI_Comm_disconnect(&comm));
        CHECK_PATTERN(buffer, bytes, 1);
        write_pattern(buffer, bytes, 2);
        free(buffer);
    }
    return MPI_Finalize();
}
