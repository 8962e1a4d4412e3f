/* Threads on communicators of their own: their short messages go by virtual endpoints, and all
 * messages keep their order as those open and close. */
// run: 2
// run: 2 WEFT_SHM_QUEUE_SIZE=8K WEFT_UNEXPECTED_LIMIT=100K
// silent
#include "message/support.h"

#include <pthread.h>

/* More threads than endpoints, so that some share one. */
enum { THREADS = 9, BURSTS = 12, BURST = 100, LONGEST = 70000, ENOUGH = 1000 };

static int rank;
static MPI_Comm comms[THREADS];
static uint64_t round_seed;

static int next_length(uint64_t *seed)
{
    if (random_below(seed, 60) == 0)
        return (int)random_below(seed, LONGEST);
    return (int)random_below(seed, random_below(seed, 2) ? 40 : 1025);
}

static void send_burst(MPI_Comm comm, uint64_t *seed, char *bytes)
{
    for (int i = 0; i < BURST; i++) {
        int length = next_length(seed);
        write_pattern(bytes, length, *seed);
        if (*seed % 97 == 0)
            OK(MPI_Ssend(bytes, length, MPI_BYTE, !rank, i, comm));
        else
            OK(MPI_Send(bytes, length, MPI_BYTE, !rank, i, comm));
    }
}

static void receive_burst(MPI_Comm comm, uint64_t *seed, char *bytes)
{
    for (int i = 0; i < BURST; i++) {
        int length = next_length(seed), source = *seed % 7 ? !rank : MPI_ANY_SOURCE;
        MPI_Status status;
        MPI_Request request;
        if (*seed % 11 == 0)
            OK(MPI_Probe(source, MPI_ANY_TAG, comm, &status));
        if (*seed % 2) {
            OK(MPI_Recv(bytes, LONGEST, MPI_BYTE, source, MPI_ANY_TAG, comm, &status));
        } else {
            OK(MPI_Irecv(bytes, LONGEST, MPI_BYTE, source, MPI_ANY_TAG, comm, &request));
            OK(MPI_Wait(&request, &status));
        }
        CHECK_STATUS(status, !rank, i, length);
        CHECK_PATTERN(bytes, length, *seed);
    }
}

static void *converse(void *comm)
{
    uint64_t seed = round_seed * THREADS + (uint64_t)((MPI_Comm *)comm - comms);
    char *bytes = untouched_bytes(LONGEST);
    for (int burst = 0; burst < BURSTS; burst++)
        (burst % 2 == rank ? send_burst : receive_burst)(*(MPI_Comm *)comm, &seed, bytes);
    free(bytes);
    return NULL;
}

/* Whether threads call at once is the scheduler's choice, hence the rounds. */
static void threads_use_endpoints(void)
{
    for (long long total = 0; total < ENOUGH; round_seed++) {
        struct watch watch = watch_counter("messages_virtual_endpoint");
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            CHECK_EQUAL(pthread_create(&threads[i], NULL, converse, &comms[i]), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        long long sent = end_watch(watch);
        OK(MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_LONG_LONG, MPI_SUM, WORLD));
        total += sent;
    }
}

static void a_lone_thread_goes_back_to_the_ordinary_way(void)
{
    for (long long sent = 1; sent; round_seed++) {
        struct watch watch = watch_counter("messages_virtual_endpoint");
        converse(&comms[round_seed % THREADS]);
        sent = end_watch(watch);
        OK(MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_LONG_LONG, MPI_SUM, WORLD));
    }
}

int main(void)
{
    rank = start_mpi(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++)
        OK(MPI_Comm_dup(WORLD, &comms[i]));
    void (*const cases[])(void) = {
        threads_use_endpoints, a_lone_thread_goes_back_to_the_ordinary_way, threads_use_endpoints};
    run_cases(cases, LENGTH(cases));
    for (int i = 0; i < THREADS; i++)
        OK(MPI_Comm_free(&comms[i]));
    return MPI_Finalize();
}
