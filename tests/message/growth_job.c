/* What floods of messages and long arrays of requests may cost. */
// run: 2 WEFT_UNEXPECTED_LIMIT=16M WEFT_SHM_QUEUE_SIZE=1M
// silent
#include "message/support.h"

#include <malloc.h>
#include <stdatomic.h>
#include <unistd.h>

/* Each of the two ranks has half of the limit, and the pools may add their budget. */
enum { SHARE = 8 * MIB, POOLS = 2 * MIB, WAITING = 12000 };

static int rank;
static atomic_int *progress; /* rank 1's, seen with no call of MPI */

static int64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

/* Each kind of probe makes the queue build an index. */
static void hold_until_sender_stalls(void)
{
    int found = 0;
    for (int before = -1; *progress != before || !before; usleep(20000)) {
        before = *progress;
        for (int i = 0; i < 1000; i++)
            OK(MPI_Iprobe(i % 3 == 1 ? MPI_ANY_SOURCE : 0, i % 3 == 2 ? MPI_ANY_TAG : 1, WORLD,
                          &found, MPI_STATUS_IGNORE));
    }
}

static void held_messages_stay_within_the_limit(void)
{
    static const int sizes[] = {0, 8, 100, 900, 4000, 9000};
    static char bytes[9000];
    int64_t before = heap_bytes();
    for (int i = 0; i < LENGTH(sizes); i++) {
        int count = 2 * SHARE / (sizes[i] + 100);
        if (rank)
            *progress = 0;
        OK(MPI_Barrier(WORLD));
        if (!rank) {
            hold_until_sender_stalls();
            CHECK(heap_bytes() - before <= SHARE + POOLS);
        }
        for (int message = 0; message < count; message++)
            if (rank)
                OK(MPI_Send(bytes, sizes[i], MPI_BYTE, 0, 0, WORLD)), ++*progress;
            else
                OK(MPI_Recv(bytes, sizes[i], MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Barrier(WORLD));
    }
}

/* Leaves a message for each request in rank 0's queue, which it has not looked at. */
static void fill_queue(MPI_Request *requests)
{
    if (rank)
        *progress = 0;
    for (int i = 0; !rank && i < WAITING; i++)
        OK(MPI_Irecv(NULL, 0, MPI_BYTE, 1, 0, WORLD, &requests[i]));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; rank && i < WAITING; i++)
        OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD)), ++*progress;
    while (*progress < WAITING)
        usleep(1000);
}

static void one_look_at_many_requests_takes_all_that_has_come(void)
{
    static MPI_Request requests[WAITING];
    static int indices[WAITING];
    int result = 0;
    fill_queue(requests);
    if (!rank) {
        OK(MPI_Testall(WAITING, requests, &result, MPI_STATUSES_IGNORE));
        CHECK(result);
    }
    OK(MPI_Barrier(WORLD));
    fill_queue(requests);
    if (!rank) {
        OK(MPI_Waitsome(WAITING, requests, &result, indices, MPI_STATUSES_IGNORE));
        CHECK_EQUAL(result, WAITING);
    }
}

int main(void)
{
    MPI_Win window;
    MPI_Aint size = 0;
    void *own = NULL;
    rank = start_mpi(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate_shared(sizeof *progress, 1, MPI_INFO_NULL, WORLD, &own, &window));
    OK(MPI_Win_shared_query(window, 1, &size, &(int){0}, (void *)&progress));
    void (*const cases[])(void) = {held_messages_stay_within_the_limit,
                                   one_look_at_many_requests_takes_all_that_has_come};
    run_cases(cases, LENGTH(cases));
    OK(MPI_Win_free(&window));
    return MPI_Finalize();
}
