/* Point-to-point under MPI_THREAD_MULTIPLE. */
// run: 2
// run: 2 WEFT_EAGER_LIMIT=100 WEFT_SHM_QUEUE_SIZE=8K WEFT_SPIN_MICROSECONDS=0 WEFT_PROGRESS_THREAD=on
// run: 2 WEFT_TRANSPORTS=tcp
#include "message/support.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, IN_FLIGHT = 64 };

static int rank, peer;

static void in_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, body, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *stream_on_own_tag(void *number)
{
    enum { ROOM = 20000 };
    int tag = *(int *)number;
    char *data = untouched_bytes(IN_FLIGHT * ROOM);
    MPI_Request requests[IN_FLIGHT];
    MPI_Status statuses[IN_FLIGHT];
    uint64_t state = tag;
    for (int round = 0; round < 10; round++) {
        bool sending = rank == (tag + round) % 2;
        int sizes[IN_FLIGHT], seed = (round * THREADS + tag) * IN_FLIGHT;
        for (int i = 0; i < IN_FLIGHT; i++) {
            sizes[i] = 8 + (int)random_below(&state, random_below(&state, 16) ? 200 : ROOM - 8);
            if (sending) {
                write_pattern(data + i * ROOM, sizes[i], seed + i);
                OK(MPI_Isend(data + i * ROOM, sizes[i], MPI_BYTE, peer, tag, WORLD, &requests[i]));
            } else {
                OK(MPI_Irecv(data + i * ROOM, ROOM, MPI_BYTE, peer, tag, WORLD, &requests[i]));
            }
        }
        OK(MPI_Waitall(IN_FLIGHT, requests, statuses));
        for (int i = 0; !sending && i < IN_FLIGHT; i++) {
            CHECK_STATUS(statuses[i], peer, tag, sizes[i]);
            CHECK_PATTERN(data + i * ROOM, sizes[i], seed + i);
        }
    }
    free(data);
    return NULL;
}

/* It comes first, so that the threads also make first contact together. */
static void each_message_arrives_once_and_in_order(void)
{
    in_threads(stream_on_own_tag);
}

enum { CLAIMS = 200 };
static atomic_int claimed[THREADS * CLAIMS];

static void *send_and_claim(void *number)
{
    for (int i = 0; i < CLAIMS; i++) {
        int out = *(int *)number * CLAIMS + i, in = -1;
        MPI_Message message;
        MPI_Status status;
        OK(MPI_Bsend(&out, 1, MPI_INT, peer, out, WORLD));
        OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status));
        OK(MPI_Mrecv(&in, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
        CHECK_EQUAL(in, status.MPI_TAG);
        claimed[in]++;
    }
    return NULL;
}

static void threads_share_a_buffer_and_claim_each_message_once(void)
{
    static char memory[THREADS * CLAIMS * (sizeof(int) + MPI_BSEND_OVERHEAD)];
    void *detached = NULL;
    int size = 0;
    OK(MPI_Buffer_attach(memory, sizeof memory));
    in_threads(send_and_claim);
    OK(MPI_Buffer_detach(&detached, &size));
    for (int i = 0; i < LENGTH(claimed); i++)
        CHECK_EQUAL(claimed[i], 1);
}

/* A token goes round all threads of both ranks, so every step must wake one that is blocked. */
static void *pass_token(void *number)
{
    int thread = *(int *)number, seat = rank * THREADS + thread, seats = 2 * THREADS;
    int next = (seat + 1) % seats;
    for (int lap = 0, token = 0; lap < 50; lap++) {
        if (seat > 0)
            OK(MPI_Recv(&token, 1, MPI_INT, MPI_ANY_SOURCE, thread, WORLD, MPI_STATUS_IGNORE));
        CHECK_EQUAL(token++, lap * seats + seat);
        OK(MPI_Ssend(&token, 1, MPI_INT, next / THREADS, next % THREADS, WORLD));
        if (seat == 0)
            OK(MPI_Recv(&token, 1, MPI_INT, MPI_ANY_SOURCE, thread, WORLD, MPI_STATUS_IGNORE));
    }
    return NULL;
}

static void blocked_threads_hold_nobody_up(void)
{
    in_threads(pass_token);
}

enum { PARTITION_BYTES = 3000 };
static unsigned char partitions_out[THREADS][PARTITION_BYTES],
    partitions_in[THREADS][PARTITION_BYTES];
static MPI_Request partitioned[2];
static int partitioned_round;

static void *work_on_own_partition(void *number)
{
    int own = *(int *)number;
    write_pattern(partitions_out[own], PARTITION_BYTES, own + partitioned_round);
    OK(MPI_Pready(own, partitioned[0]));
    for (int arrived = 0; !arrived;)
        OK(MPI_Parrived(partitioned[1], own, &arrived));
    CHECK_PATTERN(partitions_in[own], PARTITION_BYTES, own + partitioned_round);
    return NULL;
}

static void threads_share_a_partitioned_request(void)
{
    OK(MPI_Psend_init(partitions_out, THREADS, PARTITION_BYTES, MPI_BYTE, peer, 0, WORLD,
                      MPI_INFO_NULL, &partitioned[0]));
    OK(MPI_Precv_init(partitions_in, THREADS, PARTITION_BYTES, MPI_BYTE, peer, 0, WORLD,
                      MPI_INFO_NULL, &partitioned[1]));
    for (partitioned_round = 0; partitioned_round < 5; partitioned_round++) {
        OK(MPI_Startall(2, partitioned));
        in_threads(work_on_own_partition);
        OK(MPI_Waitall(2, partitioned, MPI_STATUSES_IGNORE));
    }
    OK(MPI_Request_free(&partitioned[0]));
    OK(MPI_Request_free(&partitioned[1]));
}

static MPI_Request generalized, doomed;

static void *wait_or_end_the_wait(void *number)
{
    int thread = *(int *)number;
    MPI_Request request = thread % 2 ? generalized : doomed;
    MPI_Status status;
    if (thread < 2) {
        OK(MPI_Wait(&request, &status));
        CHECK_EQUAL(was_cancelled(&status), thread == 0);
        return NULL;
    }
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL); /* so that the waiter sleeps */
    OK(thread % 2 ? MPI_Grequest_complete(request) : MPI_Cancel(&request));
    return NULL;
}

static void another_thread_ends_a_wait(void)
{
    OK(MPI_Grequest_start(NULL, NULL, NULL, NULL, &generalized));
    OK(MPI_Irecv(NULL, 0, MPI_INT, peer, 0, WORLD, &doomed));
    in_threads(wait_or_end_the_wait);
}

int main(void)
{
    static void (*const cases[])(void) = {
        each_message_arrives_once_and_in_order,
        threads_share_a_buffer_and_claim_each_message_once,
        blocked_threads_hold_nobody_up,
        threads_share_a_partitioned_request,
        another_thread_ends_a_wait,
    };
    rank = start_mpi(MPI_THREAD_MULTIPLE);
    peer = 1 - rank;
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
