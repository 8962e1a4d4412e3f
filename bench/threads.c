/* Times calls from several threads of each of two ranks. */
// job: real_threads 2
#include "harness.h"

#include <pthread.h>
#include <stdbool.h>

enum { MOST_THREADS = 4, WINDOW = 64 };

struct lane {
    MPI_Comm comm;
    int tag;
    long steps;
    void (*step)(const struct lane *, long number);
};

static MPI_Comm own[MOST_THREADS];
static struct lane model;
static bool shares_comm;

static void pingpong(const struct lane *lane, long number)
{
    long value = number;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank)
            MPI_Send(&value, 1, MPI_LONG, !rank, lane->tag, lane->comm);
        else
            MPI_Recv(&value, 1, MPI_LONG, !rank, lane->tag, lane->comm, MPI_STATUS_IGNORE);
        require(value == number, running);
    }
}

static void stream(const struct lane *lane, long number)
{
    long words[WINDOW];
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        words[i] = rank ? -1 : number + i;
        if (rank)
            MPI_Irecv(&words[i], 1, MPI_LONG, 0, lane->tag, lane->comm, &requests[i]);
        else
            MPI_Isend(&words[i], 1, MPI_LONG, 1, lane->tag, lane->comm, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    require(words[0] == number && words[WINDOW - 1] == number + WINDOW - 1, running);
    if (rank)
        MPI_Send(NULL, 0, MPI_BYTE, 0, lane->tag, lane->comm);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 1, lane->tag, lane->comm, MPI_STATUS_IGNORE);
}

static void allreduce(const struct lane *lane, long number)
{
    long sum;
    MPI_Allreduce(&number, &sum, 1, MPI_LONG, MPI_SUM, lane->comm);
    require(sum == 2 * number, running);
}

static void *run_lane(void *argument)
{
    const struct lane *lane = argument;
    for (long number = 0; number < lane->steps; number++)
        lane->step(lane, number);
    return NULL;
}

static void run_lanes(int threads)
{
    struct lane lanes[MOST_THREADS];
    pthread_t ids[MOST_THREADS];
    for (int i = 0; i < threads; i++) {
        lanes[i] = (struct lane){own[shares_comm ? 0 : i], i, model.steps, model.step};
        pthread_create(&ids[i], NULL, run_lane, &lanes[i]);
    }
    for (int i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
}

/* Threads last for a whole batch, so that starting them hardly counts. */
static void measure_lanes(const char *name, void (*step)(const struct lane *, long), int threads,
                          bool share)
{
    model = (struct lane){.steps = 4, .step = step};
    shares_comm = share;
    running = name;
    while (time_batch(run_lanes, threads, 1) < BATCH_SECONDS)
        model.steps *= 2;
    measure(name, run_lanes, threads, (int)model.steps * threads);
}

int main(void)
{
    begin("real_threads", MPI_THREAD_MULTIPLE);
    for (int i = 0; i < MOST_THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &own[i]);

    measure_lanes("worker_pingpong", pingpong, 1, false);
    measure_lanes("worker_stream_64", stream, 1, false);
    measure_lanes("worker_allreduce", allreduce, 1, false);
    measure_lanes("4_threads_pingpong", pingpong, 4, false);
    measure_lanes("4_threads_stream_64", stream, 4, false);
    measure_lanes("4_threads_one_comm_stream_64", stream, 4, true);
    measure_lanes("4_threads_allreduce", allreduce, 4, false);
    return end();
}
