/* Sends 8-byte messages that are all there before their receives start, so that nothing waits and
 * callgrind's counts repeat. test_cost.py counts what counted() runs. */
// run: 2
#include "message/support.h"

#include <signal.h>
#include <unistd.h>

enum { MESSAGES = 500 };

static int rank, other_process;
static sigset_t turn;

static void await_turn(void)
{
    int signal_number = 0;
    CHECK_EQUAL(sigwait(&turn, &signal_number), 0);
}

static void pass_turn(void)
{
    CHECK_EQUAL(kill(other_process, SIGUSR1), 0);
}

static void send_all(void)
{
    for (int64_t i = 0; i < MESSAGES; i++)
        MPI_Send(&i, 1, MPI_INT64_T, 1, 0, WORLD);
}

static void receive_all(void)
{
    for (int64_t i = 0, value = -1; i < MESSAGES; i++) {
        MPI_Recv(&value, 1, MPI_INT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
}

void counted(void (*work)(void));

__attribute__((noinline)) void counted(void (*work)(void))
{
    work();
    __asm__ volatile(""); /* no tail call, so that callgrind sees it return */
}

int main(void)
{
    sigemptyset(&turn);
    sigaddset(&turn, SIGUSR1);
    CHECK_EQUAL(sigprocmask(SIG_BLOCK, &turn, NULL), 0);
    rank = start_mpi(MPI_THREAD_SINGLE);
    void (*volatile work)(void) = rank ? receive_all : send_all;
    work(); /* earns the sender its ring */
    other_process = getpid();
    OK(MPI_Sendrecv_replace(&other_process, 1, MPI_INT, !rank, 1, !rank, 1, WORLD,
                            MPI_STATUS_IGNORE));

    if (rank == 1)
        pass_turn();
    await_turn();
    counted(work);
    if (rank == 0)
        pass_turn();
    return MPI_Finalize();
}
