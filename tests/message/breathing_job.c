/* Rank 0 loops on a call that ends at once, until rank 1 has finished a send that needs rank 0 to
 * poll. A call that never does makes the test run out of time. */
// run: 2 WEFT_PROGRESS_THREAD=off
// silent
#include "message/support.h"

#include <stdatomic.h>
#include <unistd.h>

#define SELF MPI_COMM_SELF

enum { BYTES = 300 * KIB, WAITING_TAG = 1 };

static MPI_Win window, own_window;
static MPI_Request nothing = MPI_REQUEST_NULL, inactive;
static MPI_Group nobody = MPI_GROUP_EMPTY;
static int word, flag;

static int fetch_with_request(void)
{
    MPI_Request request;
    OK(MPI_Rget_accumulate(NULL, 0, MPI_INT, &word, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, window,
                           &request));
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int send_and_free(void)
{
    MPI_Request request;
    OK(MPI_Isend(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    return MPI_Request_free(&request);
}

static int empty_epoch(void)
{
    OK(MPI_Win_start(nobody, 0, own_window));
    return MPI_Win_complete(own_window);
}

static int flush_slowly(void)
{
    usleep(1000);
    return MPI_Win_flush(0, window);
}

// clang-format off
#define CALLS(CALL) \
    CALL(fetch_with_request()) \
    CALL(send_and_free()) \
    CALL(empty_epoch()) \
    CALL(flush_slowly()) \
    CALL(MPI_Win_sync(window)) \
    CALL(MPI_Win_fence(0, own_window)) \
    CALL(MPI_Wait(&nothing, MPI_STATUS_IGNORE)) \
    CALL(MPI_Test(&inactive, &flag, MPI_STATUS_IGNORE)) \
    CALL(MPI_Waitall(1, &nothing, MPI_STATUSES_IGNORE)) \
    CALL(MPI_Testall(1, &inactive, &flag, MPI_STATUSES_IGNORE)) \
    CALL(MPI_Waitany(1, &nothing, &word, MPI_STATUS_IGNORE)) \
    CALL(MPI_Testany(1, &nothing, &word, &flag, MPI_STATUS_IGNORE)) \
    CALL(MPI_Iprobe(0, WAITING_TAG, SELF, &flag, MPI_STATUS_IGNORE)) \
    CALL(MPI_Probe(0, WAITING_TAG, SELF, MPI_STATUS_IGNORE)) \
    CALL(MPI_Send(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD)) \
    CALL(MPI_Recv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE)) \
    CALL(MPI_Barrier(SELF)) \
    CALL(MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_MAX, SELF))
// clang-format on

static atomic_int *sends_finished;
static char bytes[BYTES];
static MPI_Request receive;

static void begin_round(int round)
{
    if (rank_in(WORLD) == 0)
        OK(MPI_Irecv(bytes, BYTES, MPI_BYTE, 1, 0, WORLD, &receive));
    OK(MPI_Barrier(WORLD));
    if (rank_in(WORLD) == 0)
        return;
    usleep(1000);
    OK(MPI_Ssend(bytes, BYTES, MPI_BYTE, 0, 0, WORLD));
    *sends_finished = round;
    receive = MPI_REQUEST_NULL;
}

#define LOOP_ON(call)               \
    begin_round(++round);           \
    while (*sends_finished < round) \
        OK(call);                   \
    OK(MPI_Wait(&receive, MPI_STATUS_IGNORE));

int main(void) // NOLINT(readability-function-cognitive-complexity)
{
    int round = 0, unit = 0;
    MPI_Aint size = 0;
    void *own = NULL;
    start_mpi(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate_shared(sizeof word, 1, MPI_INFO_NULL, WORLD, &own, &window));
    OK(MPI_Win_shared_query(window, 1, &size, &unit, (void *)&sends_finished));
    *(int *)own = 0;
    OK(MPI_Win_allocate(0, 1, MPI_INFO_NULL, SELF, &own, &own_window));
    OK(MPI_Recv_init(&word, 1, MPI_INT, 0, 0, SELF, &inactive));
    OK(MPI_Send(&word, 1, MPI_INT, 0, WAITING_TAG, SELF));
    OK(MPI_Win_lock_all(0, window));

    CALLS(LOOP_ON)

    OK(MPI_Win_unlock_all(window));
    OK(MPI_Recv(&word, 1, MPI_INT, 0, WAITING_TAG, SELF, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&inactive));
    OK(MPI_Win_free(&own_window));
    OK(MPI_Win_free(&window));
    return MPI_Finalize();
}
