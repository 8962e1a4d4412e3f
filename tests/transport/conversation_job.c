/* Long payloads in patterns that move shared memory's buffers about: answers of every proportion,
 * and a rank that holds all of a sender's spool while it is away. */
// run: 3
// run: 3 WEFT_SHM_RINGS=1 WEFT_SHM_QUEUE_SIZE=8K
#include "message/support.h"

#include <signal.h>
#include <unistd.h>

enum { LONGEST = 100 * KIB, PHASES = 24, TURNS = 8 };

static int rank;
static void *out, *in;

static void send_pattern(int to, int bytes, uint64_t seed)
{
    write_pattern(out, bytes, seed);
    OK(MPI_Send(out, bytes, MPI_BYTE, to, 0, WORLD));
}

static void receive_pattern(int from, int bytes, uint64_t seed)
{
    MPI_Status status;
    OK(MPI_Recv(in, LONGEST, MPI_BYTE, from, 0, WORLD, &status));
    CHECK_STATUS(status, from, 0, bytes);
    CHECK_PATTERN(in, bytes, seed);
}

static int random_length(uint64_t *seed)
{
    return (int)random_below(seed, LONGEST >> random_below(seed, 6));
}

/* Each phase keeps its two lengths for long enough to settle, and leaves its buffers to the next.
 */
static void answers_of_any_proportion_arrive(void)
{
    uint64_t seed = 1;
    for (int phase = 0; phase < PHASES; phase++) {
        int asker = (int)random_below(&seed, 3);
        int answerer = (asker + 1 + (int)random_below(&seed, 2)) % 3;
        int question = random_length(&seed);
        int answer = phase % 2 ? question : random_length(&seed);
        for (int turn = 0; turn < TURNS; turn++) {
            uint64_t pattern = random_next(&seed);
            if (rank == asker) {
                send_pattern(answerer, question, pattern);
                receive_pattern(answerer, answer, ~pattern);
            } else if (rank == answerer) {
                receive_pattern(asker, question, pattern);
                send_pattern(asker, answer, ~pattern);
            }
        }
    }
}

/* Rank 2 stays out of MPI until rank 1, which needs rank 0's messages first, signals it. */
static void an_absent_rank_holds_up_nobody_else(void)
{
    enum { HELD = 400, HELD_BYTES = 8 * KIB };
    sigset_t release;
    int signal_number = 0, absent = getpid();
    sigemptyset(&release);
    sigaddset(&release, SIGUSR1);
    CHECK_EQUAL(sigprocmask(SIG_BLOCK, &release, NULL), 0);
    OK(MPI_Bcast(&absent, 1, MPI_INT, 2, WORLD));

    if (rank == 0) {
        MPI_Request requests[HELD];
        void *held = patterned_bytes(HELD_BYTES, 7);
        for (int i = 0; i < HELD; i++)
            OK(MPI_Isend(held, HELD_BYTES, MPI_BYTE, 2, 0, WORLD, &requests[i]));
        send_pattern(1, 3 * KIB, 8);
        send_pattern(1, LONGEST, 9);
        OK(MPI_Waitall(HELD, requests, MPI_STATUSES_IGNORE));
        free(held);
    } else if (rank == 1) {
        receive_pattern(0, 3 * KIB, 8);
        receive_pattern(0, LONGEST, 9);
        CHECK_EQUAL(kill(absent, SIGUSR1), 0);
    } else {
        CHECK_EQUAL(sigwait(&release, &signal_number), 0);
        for (int i = 0; i < HELD; i++)
            receive_pattern(0, HELD_BYTES, 7);
    }
}

int main(void)
{
    static void (*const cases[])(void) = {an_absent_rank_holds_up_nobody_else,
                                          answers_of_any_proportion_arrive,
                                          an_absent_rank_holds_up_nobody_else};
    rank = start_mpi(MPI_THREAD_SINGLE);
    out = untouched_bytes(LONGEST);
    in = untouched_bytes(LONGEST);
    run_cases(cases, LENGTH(cases));
    free(out);
    free(in);
    return MPI_Finalize();
}
