/* What must not grow with the job: a rank's memory, and the time of a message beside idle peers. */
// job: scale_16 16 alone
// job: scale_64 64 alone
// job: scale_256 256 alone
// job: start_64 64 alone
// job: start_256 256 alone
#include "harness.h"

enum { EXCHANGES = 100, HALO_BYTES = 1024, ROUND_TRIPS = 50000 };

static void report_memory(const char *name)
{
    long kib = 0;
    char line[256];
    MPI_Barrier(WORLD);
    FILE *usage = fopen("/proc/self/smaps_rollup", "r");
    require(usage != NULL, "opening smaps_rollup");
    while (fgets(line, sizeof line, usage))
        if (!strncmp(line, "Pss:", 4))
            kib = strtol(line + 4, NULL, 10);
    fclose(usage);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0)
        printf("%s_%d_KiB %ld\n", name, size, kib / size);
}

static void exchange(int distance, int bytes)
{
    int left = (rank + size - distance) % size, right = (rank + distance) % size;
    produce(0, bytes / 8);
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    consume(0, bytes / 8, left, 0);
}

/* A wildcard makes the receiver look at every queue that it has. */
static void report_pingpong(void)
{
    double seconds[BATCHES];
    for (int batch = 0; rank < 2 && batch < BATCHES; batch++) {
        seconds[batch] = -MPI_Wtime();
        for (int turn = 0; turn < 2 * ROUND_TRIPS; turn++) {
            int heard = turn;
            if (turn % 2 == rank)
                MPI_Send(&turn, 1, MPI_INT, peer, 1, WORLD);
            else
                MPI_Recv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
            require(heard == turn, "the ping-pong");
        }
        seconds[batch] += MPI_Wtime();
    }
    if (rank == 0) {
        qsort(seconds, BATCHES, sizeof *seconds, ascending);
        printf("pingpong_among_%d %.4f\n", size, seconds[BATCHES / 2] * 1e6 / ROUND_TRIPS / 2);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    begin(argc > 1 ? argv[1] : "scale", MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    if (!strncmp(running, "start", 5))
        return end();
    for (int i = 0; i < EXCHANGES; i++)
        exchange(1, HALO_BYTES);
    report_memory("after_halos");
    for (int distance = 1; distance < size; distance++)
        exchange(distance, 8);
    report_memory("after_all_pairs");
    report_pingpong();
    return end();
}
