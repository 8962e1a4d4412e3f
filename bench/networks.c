/* Latency, bandwidth and the rate of small messages between two ranks, in microseconds a message.
 * networks.py runs it on each library over the same network stack. Given "single" or "stream" and a
 * new file, it passes a fixed number of 8-byte messages instead, for callgrind. */
#include "harness.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WINDOW = 64, LARGE_WINDOW = 8, COUNTED_ROUNDS = 100 };

static MPI_Request requests[WINDOW];

static void ping_pong(int bytes)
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

static int window_for(int bytes)
{
    return bytes > 64 << 10 ? LARGE_WINDOW : WINDOW;
}

static void start_window(int bytes)
{
    int words = bytes / 8;
    for (int i = 0; i < window_for(bytes); i++) {
        if (rank == 0) {
            produce(i * words, words);
            MPI_Isend(out + (size_t)i * words, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        } else {
            MPI_Irecv(in + (size_t)i * words, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        }
    }
}

static void check_window(int bytes)
{
    for (int i = 0; rank == 1 && i < window_for(bytes); i++)
        consume(i * (bytes / 8), bytes / 8, peer, i * (bytes / 8));
}

static void stream(int bytes)
{
    start_window(bytes);
    MPI_Waitall(window_for(bytes), requests, MPI_STATUSES_IGNORE);
    check_window(bytes);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

/* callgrind counts only inside these. */
__attribute__((noinline)) static void counted_start(int count)
{
    if (count == WINDOW)
        start_window(8);
    else if (rank == 0)
        MPI_Send(out, 8, MPI_BYTE, peer, 0, WORLD);
    else
        MPI_Irecv(in, 8, MPI_BYTE, peer, 0, WORLD, requests);
}

__attribute__((noinline)) static void counted_wait(int count)
{
    if (count == WINDOW || rank == 1)
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Gives up after a while, since a library may need the other rank to poll. */
static void await_round(const atomic_int *word, int round)
{
    for (double until = MPI_Wtime() + 0.2; *word < round && MPI_Wtime() < until;)
        sched_yield();
}

/* The ranks take turns through a file, so that no wait polls in vain. */
static void pass_for_counting(int count, const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && !ftruncate(file, 2 * sizeof(atomic_int)), "making the file");
    atomic_int *done = mmap(NULL, 2 * sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(done != MAP_FAILED, "mapping the file");
    for (int round = 1; round <= COUNTED_ROUNDS; round++, serial++) {
        MPI_Barrier(WORLD);
        if (rank == 0)
            await_round(&done[1], 2 * round);
        counted_start(count);
        if (rank == 0)
            counted_wait(count);
        done[rank] = 2 * round;
        await_round(&done[peer], 2 * round + (rank == 0));
        if (rank == 1)
            counted_wait(count);
        done[rank] = 2 * round + 1;
    }
    if (rank == 0)
        printf("messages %d\n", COUNTED_ROUNDS * count);
}

int main(int argc, char **argv)
{
    begin("networks", MPI_THREAD_SINGLE);
    if (argc == 3) {
        for (int i = 0; i < COUNTED_ROUNDS; i++, serial++) {
            ping_pong(8);
            stream(8);
        }
        pass_for_counting(strcmp(argv[1], "stream") ? 1 : WINDOW, argv[2]);
        return end();
    }
    measure("latency_8B", ping_pong, 8, 2);
    measure("latency_4KiB", ping_pong, 4 << 10, 2);
    measure("latency_32KiB", ping_pong, 32 << 10, 2);
    measure("bandwidth_64KiB", stream, 64 << 10, WINDOW);
    measure("bandwidth_2MiB", stream, 2 << 20, LARGE_WINDOW);
    measure("rate_8B", stream, 8, WINDOW);
    measure("rate_256B", stream, 256, WINDOW);
    return end();
}
