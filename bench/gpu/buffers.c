/* Messages and allreduce on a GPU's memory, for two ranks on one device: as Weft does them, by hand
 * through pinned memory, and beside a bare copy on the device. `make gpu` runs it. An argument
 * lowers the largest size. */
#include "device/gpu.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
enum { BATCHES = 5, LARGE = 16 << 20 };
static const double BATCH_SECONDS = 0.02, BANDWIDTH_AIM = 0.8;

static int rank;
static char *out, *in, *pinned;

static void copy_and_wait(void *to, const void *from, int bytes)
{
    CUDA(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, (size_t)bytes, NULL));
    CUDA(cuStreamSynchronize(NULL));
}

static void bare_copy(int bytes)
{
    if (rank == 1)
        copy_and_wait(in, out, bytes);
}

/* One way, and an empty answer once the bytes are in place. */
static void pass(char *from, char *to, int bytes)
{
    if (rank == 0)
        MPI_Send(from, bytes, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(to, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void message(int bytes)
{
    pass(out, in, bytes);
    MPI_Barrier(WORLD);
}

static void message_by_hand(int bytes)
{
    if (rank == 0)
        copy_and_wait(pinned, out, bytes);
    pass(pinned, pinned, bytes);
    if (rank == 1)
        copy_and_wait(in, pinned, bytes);
    MPI_Barrier(WORLD);
}

static void allreduce(int bytes)
{
    MPI_Allreduce(out, in, bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, WORLD);
}

static void allreduce_by_hand(int bytes)
{
    copy_and_wait(pinned, out, bytes);
    MPI_Allreduce(MPI_IN_PLACE, pinned, bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, WORLD);
    copy_and_wait(in, pinned, bytes);
}

static double time_batch(void (*step)(int), int bytes, long steps)
{
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < steps; i++)
        step(bytes);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median, in microseconds. Rank 1 must end with `factor` times what each rank has. */
static double measure(void (*step)(int), int bytes, int factor)
{
    float *values = (float *)pinned;
    size_t count = (size_t)bytes / sizeof *values;
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(i % 1021 + 1);
    copy_and_wait(out, values, bytes);
    CUDA(cuMemsetD8_v2((uintptr_t)in, 0, (size_t)bytes));
    step(bytes);
    copy_and_wait(values, in, bytes);
    for (size_t i = 0; i < count && rank == 1; i++)
        if (values[i] != (float)(factor * (i % 1021 + 1))) {
            fprintf(stderr, "element %zu of %d bytes is wrong\n", i, bytes);
            MPI_Abort(WORLD, 1);
        }
    long steps = 1;
    double seconds[BATCHES];
    while (time_batch(step, bytes, steps) < BATCH_SECONDS)
        steps *= 2;
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = time_batch(step, bytes, steps);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2] * 1e6 / (double)steps;
}

static void print_row(int bytes)
{
    double bare = measure(bare_copy, bytes, 1), sent = measure(message, bytes, 1);
    double sent_by_hand = measure(message_by_hand, bytes, 1),
           reduced = measure(allreduce, bytes, 2);
    double reduced_by_hand = measure(allreduce_by_hand, bytes, 2);
    bool misses = sent > sent_by_hand || reduced > reduced_by_hand ||
                  (bytes > LARGE && bare / sent < BANDWIDTH_AIM);
    if (rank == 0)
        printf("%10d %10.1f %10.1f %10.1f %7.0f%% %10.1f %10.1f%s\n", bytes, bare, sent,
               sent_by_hand, 100 * bare / sent, reduced, reduced_by_hand, misses ? "  *" : "");
}

int main(int argc, char **argv)
{
    char name[100];
    int largest = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 256 << 20;
    gpu_load();
    gpu_use(0);
    CUDA(cuDeviceGetName(name, sizeof name, 0));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    out = gpu_allocate(DEVICE, (size_t)largest);
    in = gpu_allocate(DEVICE, (size_t)largest);
    pinned = gpu_allocate(PINNED, (size_t)largest);
    if (rank == 0)
        printf("Microseconds on %s. A * marks a row that misses an aim.\n"
               "     bytes  bare copy    message    by hand  of bare  allreduce    by hand\n",
               name);
    for (long bytes = 8; bytes < largest; bytes *= bytes < LARGE / 8 ? 8 : 4)
        print_row((int)bytes);
    print_row(largest);
    return MPI_Finalize();
}
