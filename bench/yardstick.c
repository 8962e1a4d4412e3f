/* The common MPI operations, in microseconds (KiB for memory). The headline figures come from
 * these cases, so they stay as they are; new ones go in files of their own. */
// job: pair 2
// job: windows 2
// job: threads 2
// job: network 2 tcp
// job: crowd 8
// job: memory 16
// job: start_2 2
// job: start_16 16
#include "harness.h"

enum { WINDOW = 64, DEPTH = 1024 };

static struct {
    MPI_Datatype type;
    int blocks, block_words, stride;
} vector;
static MPI_Win window;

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

static void acknowledge(void)
{
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, DEPTH, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, peer, DEPTH, WORLD);
}

static void stream(int bytes)
{
    MPI_Request requests[WINDOW];
    int words = bytes / 8, checked = gap == 1 ? words : 1;
    for (int i = 0; i < WINDOW; i++) {
        produce(i * words, checked);
        if (rank == 0)
            MPI_Isend(out + i * words, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        else
            MPI_Irecv(in + i * words, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 1 && i < WINDOW; i++)
        consume(i * words, checked, peer, i * words);
    acknowledge();
}

/* Receives are posted in the opposite order to the sends. */
static void deep_queue(int depth)
{
    static MPI_Request requests[DEPTH];
    for (int i = 0; i < depth; i++) {
        int tag = rank == 0 ? i : depth - 1 - i;
        produce(tag, 1);
        if (rank == 0)
            MPI_Isend(out + tag, 8, MPI_BYTE, peer, tag, WORLD, &requests[i]);
        else
            MPI_Irecv(in + tag, 8, MPI_BYTE, peer, tag, WORLD, &requests[i]);
    }
    MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 1 && i < depth; i++)
        consume(i, 1, peer, i);
    acknowledge();
}

static void halo(int bytes)
{
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    produce(0, bytes / 8);
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    consume(0, bytes / 8, left, 0);
}

static void typed_halo(int unused)
{
    (void)unused;
    int first_checked = gap == 1 ? 0 : vector.blocks - 1;
    for (int i = first_checked; i < vector.blocks; i++)
        produce(i * vector.stride, vector.block_words);
    MPI_Sendrecv(out, 1, vector.type, peer, 0, in, 1, vector.type, peer, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = first_checked; i < vector.blocks; i++)
        consume(i * vector.stride, vector.block_words, peer, i * vector.stride);
}

static void barrier(int unused)
{
    (void)unused;
    MPI_Barrier(WORLD);
}

static void allreduce(int bytes)
{
    double *terms = (double *)out, *sums = (double *)in;
    for (int i = 0; i < bytes / 8; i += gap)
        terms[i] = (double)((int64_t)serial + i + rank);
    MPI_Allreduce(terms, sums, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
    int wrong = 0;
    for (int i = 0; i < bytes / 8; i += gap)
        wrong |= sums[i] != (double)(((int64_t)serial + i) * size + size * (size - 1) / 2);
    require(!wrong, "allreduce");
}

static void bcast(int bytes)
{
    int root = (int)(serial % size);
    if (rank == root)
        produce(0, bytes / 8);
    MPI_Bcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD);
    if (rank != root)
        consume(0, bytes / 8, root, 0);
}

static void alltoall(int bytes)
{
    int words = bytes / 8;
    produce(0, words * size);
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    for (int source = 0; source < size; source++)
        consume(source * words, words, source, rank * words);
}

static void comm_split(int unused)
{
    (void)unused;
    MPI_Comm reversed;
    int position;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_rank(reversed, &position);
    require(position == size - 1 - rank, "comm_split");
    MPI_Comm_free(&reversed);
}

static void put_get(int bytes)
{
    produce(0, bytes / 8);
    MPI_Put(out, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
    MPI_Get(in, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
    consume(0, bytes / 8, rank, 0);
}

static void fetch_add(int cell)
{
    static uint64_t expected;
    uint64_t one = 1, before;
    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, peer, cell, MPI_SUM, window);
    MPI_Win_flush(peer, window);
    require(before == expected++, "fetch_add");
}

static void measure_vector(const char *name, int blocks, int block_words, int stride)
{
    vector.blocks = blocks;
    vector.block_words = block_words;
    vector.stride = stride;
    MPI_Type_vector(blocks, block_words, stride, MPI_UINT64_T, &vector.type);
    MPI_Type_commit(&vector.type);
    measure(name, typed_halo, 0, 1);
    MPI_Type_free(&vector.type);
}

static void windows(void)
{
    enum { WORDS = 16 };
    uint64_t *base;
    MPI_Win_allocate(WORDS * 8, 8, MPI_INFO_NULL, WORLD, &base, &window);
    memset(base, 0, WORDS * 8);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    measure("put_get_8B", put_get, 8, 2);
    measure("fetch_add", fetch_add, LINE_WORDS, 1);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    require(base[0] >> 54 == (uint64_t)peer && base[LINE_WORDS] > 0, "the window's contents");
    MPI_Win_free(&window);
}

static void pair(void)
{
    measure("pingpong_8B", pingpong, 8, 2);
    measure("pingpong_512B", pingpong, 512, 2);
    measure("pingpong_8KiB", pingpong, 8 << 10, 2);
    measure("pingpong_128KiB", pingpong, 128 << 10, 2);
    measure("pingpong_2MiB", pingpong, 2 << 20, 2);
    measure("pingpong_32MiB", pingpong, 32 << 20, 2);
    measure("stream_8B", stream, 8, WINDOW);
    measure("stream_64KiB", stream, 64 << 10, WINDOW);
    measure("deep_queue_1024", deep_queue, DEPTH, DEPTH);
    measure("halo_32KiB", halo, 32 << 10, 1);
    measure_vector("vector_16Kx8B", 16384, 1, 4);
    measure_vector("vector_512x512B", 512, 64, 256);
    measure("barrier", barrier, 0, 1);
    measure("allreduce_8B", allreduce, 8, 1);
    measure("allreduce_16KiB", allreduce, 16 << 10, 1);
    measure("allreduce_4MiB", allreduce, 4 << 20, 1);
    measure("bcast_256KiB", bcast, 256 << 10, 1);
    measure("alltoall_64KiB", alltoall, 64 << 10, 1);
    measure("comm_split", comm_split, 0, 1);
}

static void threads(void)
{
    measure("multiple_pingpong_8B", pingpong, 8, 2);
    measure("multiple_stream_8B", stream, 8, WINDOW);
}

static void network(void)
{
    measure("tcp_pingpong_8B", pingpong, 8, 2);
    measure("tcp_pingpong_2MiB", pingpong, 2 << 20, 2);
    measure("tcp_stream_8B", stream, 8, WINDOW);
}

/* For more ranks than cores. */
static void crowd(void)
{
    measure("crowd_allreduce_8B", allreduce, 8, 1);
    measure("crowd_halo_32KiB", halo, 32 << 10, 1);
    measure("crowd_alltoall_1KiB", alltoall, 1 << 10, 1);
}

/* Mean proportional set size of a rank, once every rank has sent to every other. */
static void memory(void)
{
    long kib = 0;
    char line[256];
    alltoall(1 << 10);
    FILE *usage = fopen("/proc/self/smaps_rollup", "r");
    require(usage != NULL, "opening smaps_rollup");
    while (fgets(line, sizeof line, usage) && sscanf(line, "Pss: %ld", &kib) != 1)
        ;
    fclose(usage);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0)
        printf("memory_KiB_per_rank %ld\n", kib / size);
}

int main(int argc, char **argv)
{
    const char *group = argc > 1 ? argv[1] : "pair";
    begin(group, strcmp(group, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    if (!strncmp(group, "start", 5)) {
        allreduce(8);
    } else if (!strcmp(group, "memory")) {
        memory();
    } else if (!strcmp(group, "crowd")) {
        crowd();
    } else {
        require(size == 2, "this group, which takes 2 ranks");
        memset(out, 1, MAX_BYTES);
        memset(in, 1, MAX_BYTES);
        if (!strcmp(group, "threads"))
            threads();
        else if (!strcmp(group, "windows"))
            windows();
        else if (!strcmp(group, "network"))
            network();
        else
            pair();
    }
    return end();
}
