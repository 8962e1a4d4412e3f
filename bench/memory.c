/* Large messages from MPI_Alloc_mem's memory beside ordinary memory, and how much of a transfer is
 * hidden behind the sender's computing. */
// job: large 2
#include "harness.h"

#include <time.h>

enum { OVERLAPPED_BYTES = 8 << 20, TRIALS = 15 };

static void pingpong(int bytes)
{
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) {
            produce(0, bytes / 8);
            MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
        } else {
            MPI_Recv(in, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            consume(0, bytes / 8, peer, 0);
        }
    }
}

/* Not MPI_Wtime(), which a library might use to make progress. */
static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The median time that the sender spends in MPI, if it computes between starting and waiting. */
static double seconds_in_library(double computing)
{
    double seconds[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++, serial++) {
        MPI_Request request;
        produce(0, OVERLAPPED_BYTES / 8);
        MPI_Barrier(WORLD);
        double start = now();
        if (rank == 0) {
            MPI_Isend(out, OVERLAPPED_BYTES, MPI_BYTE, peer, 0, WORLD, &request);
            double started = now();
            double resumed = started;
            while (resumed < started + computing)
                resumed = now();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            start += resumed - started;
        } else {
            MPI_Recv(in, OVERLAPPED_BYTES, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            consume(0, OVERLAPPED_BYTES / 8, peer, 0);
        }
        seconds[trial] = now() - start;
    }
    qsort(seconds, TRIALS, sizeof *seconds, ascending);
    return seconds[TRIALS / 2];
}

/* The sender computes for three times as long as the transfer takes alone. 100 is no overlap; less
 * than 1 is within the noise, and is given as 1. */
static void measure_overlap(const char *name)
{
    running = name;
    double alone = seconds_in_library(0);
    double percent = 100 * seconds_in_library(3 * alone) / alone;
    if (rank == 0)
        printf("%s %.4f\n", name, percent < 1 ? 1 : percent);
}

static void measure_all(const char *memory)
{
    char name[64];
    memset(out, 1, MAX_BYTES);
    for (int bytes = 128 << 10; bytes <= MAX_BYTES; bytes *= 16) {
        int in_mib = bytes >= 1 << 20;
        snprintf(name, sizeof name, "%s_%d%s", memory, bytes >> (in_mib ? 20 : 10),
                 in_mib ? "MiB" : "KiB");
        measure(name, pingpong, bytes, 2);
    }
    snprintf(name, sizeof name, "%s_unhidden_pct", memory);
    measure_overlap(name);
}

int main(void)
{
    begin("large", MPI_THREAD_SINGLE);
    require(size == 2, "this job, which takes 2 ranks");
    measure_all("malloc");
    uint64_t *ordinary = out;
    MPI_Alloc_mem(MAX_BYTES, MPI_INFO_NULL, &out);
    measure_all("alloc_mem");
    MPI_Free_mem(out);
    out = ordinary;
    return end();
}
