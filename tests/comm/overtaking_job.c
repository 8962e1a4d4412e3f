/* A receive that a revocation has failed does not leave its message to a later call, even to one
 * that began before the revocation. The naps make that order of events likely. */
// run: 2 WEFT_PROGRESS_THREAD=off
// run: 2 WEFT_PROGRESS_THREAD=off WEFT_TRANSPORTS=tcp
#include "message/support.h"

#include <mpi-ext.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

enum { NAP = 40 /* milliseconds */ };

static MPI_Comm comm;

static void nap(int count)
{
    poll(NULL, 0, count * NAP);
}

static void linger(int signal_number)
{
    (void)signal_number;
    nap(5);
}

static void *probe(void *unused)
{
    CHECK_ERROR(MPI_Probe(1, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    return unused;
}

static void receive_and_revoke(void)
{
    MPI_Request request;
    pthread_t prober;
    OK(MPI_Irecv(NULL, 0, MPI_INT, 1, 0, comm, &request));
    CHECK_EQUAL(pthread_create(&prober, NULL, probe, NULL), 0);
    nap(1);
    CHECK_EQUAL(pthread_kill(prober, SIGUSR1), 0);
    nap(1);
    OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    nap(1);
    OK(MPIX_Comm_revoke(comm));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    OK(MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
    pthread_join(prober, NULL);
}

static void send_when_told(void)
{
    OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
    MPI_Send(NULL, 0, MPI_INT, 0, 0, comm);
    OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD));
}

int main(void)
{
    signal(SIGUSR1, linger);
    start_mpi(MPI_THREAD_MULTIPLE);
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    OK(MPI_Barrier(WORLD));
    if (rank_in(WORLD))
        send_when_told();
    else
        receive_and_revoke();
    OK(MPI_Comm_free(&comm));
    return MPI_Finalize();
}
