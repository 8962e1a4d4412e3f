/* Times the ways in which applications call MPI, as yardstick.c times single operations. With more
 * than two ranks, the names start with crowd_. */
// job: patterns 2
// job: patterns_crowd 6
#include "harness.h"

enum { WORDS = 1 << 20, FACES = 6, EDGE = 66, PARTICLES = 4096, TASKS = 32 };

static int left, right;
static double *sent, *got, *field;
static MPI_Request persistent[2 * FACES];
static MPI_Datatype shapes[3];
static MPI_Comm ring;
static MPI_Win window;

static void write_values(int words)
{
    for (int i = 0; i < words; i += LINE_WORDS)
        sent[i] = (double)serial + rank;
}

static void check_values(int first, int words, double expected)
{
    int wrong = 0;
    for (int i = first; i < first + words; i += LINE_WORDS)
        wrong |= got[i] != expected;
    require(!wrong, running);
}

static double sum_over(int ranks)
{
    return (double)serial * ranks + ranks * (ranks - 1) / 2.0;
}
static int destination(int face)
{
    return face & 1 ? left : right;
}
static int source(int face)
{
    return face & 1 ? right : left;
}

static void consume_faces(int words)
{
    for (int face = 0; face < FACES; face++)
        check_values(face * words, words, (double)serial + source(face));
}

static void halo(int words)
{
    MPI_Request requests[2 * FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(got + face * words, words, MPI_DOUBLE, source(face), face, WORLD,
                  &requests[face]);
    write_values(FACES * words);
    for (int face = 0; face < FACES; face++)
        MPI_Isend(sent + face * words, words, MPI_DOUBLE, destination(face), face, WORLD,
                  &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    consume_faces(words);
}

/* The molecular dynamics idiom, one direction after another. */
static void halo_in_turn(int words)
{
    write_values(FACES * words);
    for (int face = 0; face < FACES; face++) {
        MPI_Request request;
        MPI_Irecv(got + face * words, words, MPI_DOUBLE, source(face), 0, WORLD, &request);
        MPI_Send(sent + face * words, words, MPI_DOUBLE, destination(face), 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    consume_faces(words);
}

static void halo_persistent(int words)
{
    write_values(FACES * words);
    MPI_Startall(2 * FACES, persistent);
    for (int left_over = 2 * FACES, index; left_over > 0; left_over--)
        MPI_Waitany(2 * FACES, persistent, &index, MPI_STATUS_IGNORE);
    consume_faces(words);
}

static void neighbours(int words)
{
    write_values(2 * words);
    MPI_Neighbor_alltoall(sent, words, MPI_DOUBLE, got, words, MPI_DOUBLE, ring);
    check_values(0, words, (double)serial + left);
    check_values(words, words, (double)serial + right);
}

static void shaped(int which)
{
    sent[0] = (double)serial + rank;
    MPI_Sendrecv(sent, 1, shapes[which], right, 0, got, 1, shapes[which], left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    require(got[0] == (double)serial + left, running);
}

/* Rank 0 hands out tasks of a size that it announces only through the message. */
static void task_farm(int words)
{
    MPI_Status status;
    int count;
    for (int task = 0; task < (rank ? TASKS : TASKS * (size - 1)); task++) {
        if (rank) {
            write_values(words);
            MPI_Send(sent, words - task % 3, MPI_DOUBLE, 0, task, WORLD);
        }
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &count);
        MPI_Recv(got, count, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, WORLD,
                 MPI_STATUS_IGNORE);
        require(got[0] == (double)serial + (rank ? rank : status.MPI_SOURCE), running);
        if (!rank)
            MPI_Send(got, count, MPI_DOUBLE, status.MPI_SOURCE, 0, WORLD);
    }
    MPI_Barrier(WORLD);
}

/* Sparse exchange among ranks that do not know their senders. */
static void sparse_exchange(int words)
{
    MPI_Request send, fence = MPI_REQUEST_NULL;
    int tag = (int)(serial & 1), received = 0;
    write_values(words);
    MPI_Issend(sent, words, MPI_DOUBLE, right, tag, WORLD, &send);
    for (int done = 0, flag; !done;) {
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &flag, &status);
        if (flag)
            received++,
                MPI_Recv(got, words, MPI_DOUBLE, status.MPI_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
        if (fence != MPI_REQUEST_NULL)
            MPI_Test(&fence, &done, MPI_STATUS_IGNORE);
        else if (MPI_Test(&send, &flag, MPI_STATUS_IGNORE), flag)
            MPI_Ibarrier(WORLD, &fence);
    }
    require(received == 1, running);
    check_values(0, words, (double)serial + left);
}

static void empty_probe(int unused)
{
    int flag = unused;
    MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &flag, MPI_STATUS_IGNORE);
    require(!flag, running);
}

static void iallreduce(int words)
{
    MPI_Request request;
    write_values(words);
    MPI_Iallreduce(sent, got, words, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_values(0, words, sum_over(size));
}

static void reduce_scatter(int words)
{
    write_values(words * size);
    MPI_Reduce_scatter_block(sent, got, words, MPI_DOUBLE, MPI_SUM, WORLD);
    check_values(0, words, sum_over(size));
}

static void scan(int words)
{
    write_values(words);
    MPI_Scan(sent, got, words, MPI_DOUBLE, MPI_SUM, WORLD);
    check_values(0, words, sum_over(rank + 1));
}

static int *counts, *offsets;

static void lay_out(int words)
{
    for (int i = 0; i < size; i++)
        counts[i] = words, offsets[i] = i * words;
}

static void alltoallv(int words)
{
    lay_out(words);
    write_values(words * size);
    MPI_Alltoallv(sent, counts, offsets, MPI_DOUBLE, got, counts, offsets, MPI_DOUBLE, WORLD);
    for (int i = 0; i < size; i++)
        check_values(i * words, words, (double)serial + i);
}

static void allgatherv(int words)
{
    lay_out(words);
    write_values(words);
    MPI_Allgatherv(sent, words, MPI_DOUBLE, got, counts, offsets, MPI_DOUBLE, WORLD);
    for (int i = 0; i < size; i++)
        check_values(i * words, words, (double)serial + i);
}

static void put_fence(int words)
{
    write_values(words);
    MPI_Put(sent, words, MPI_DOUBLE, right, 0, words, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    require(field[0] == (double)serial + left && field[words - LINE_WORDS] == (double)serial + left,
            running);
    MPI_Win_fence(0, window);
}

static void accumulate_get(int words)
{
    write_values(words);
    MPI_Accumulate(sent, words, MPI_DOUBLE, right, 0, words, MPI_DOUBLE, MPI_MAX, window);
    MPI_Win_flush(right, window);
    MPI_Get(got, words, MPI_DOUBLE, right, 0, words, MPI_DOUBLE, window);
    MPI_Win_flush(right, window);
    check_values(0, words, (double)serial + rank);
}

static void measure_pattern(const char *name, void (*step)(int), int argument)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s%s", size > 2 ? "crowd_" : "", name);
    measure(full_name, step, argument, 1);
    running = name;
}

static void make_shapes(void)
{
    int whole[] = {EDGE, EDGE, EDGE}, corner[] = {0, 0, 0}, picked[PARTICLES];
    MPI_Type_create_subarray(3, whole, (int[]){EDGE - 2, EDGE - 2, 2}, corner, MPI_ORDER_C,
                             MPI_DOUBLE, &shapes[0]);
    for (int i = 0, at = 0; i < PARTICLES; i++, at += 3 * (1 + (i * 7919) % 5))
        picked[i] = at;
    MPI_Type_create_indexed_block(PARTICLES, 3, picked, MPI_DOUBLE, &shapes[1]);
    MPI_Datatype fields, record;
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){0, 48, 56},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR}, &fields);
    MPI_Type_create_resized(fields, 0, 64, &record);
    MPI_Type_contiguous(PARTICLES, record, &shapes[2]);
    for (int i = 0; i < 3; i++)
        MPI_Type_commit(&shapes[i]);
}

static void persistent_halo(const char *name, int words)
{
    for (int face = 0; face < FACES; face++) {
        MPI_Recv_init(got + face * words, words, MPI_DOUBLE, source(face), face, WORLD,
                      &persistent[face]);
        MPI_Send_init(sent + face * words, words, MPI_DOUBLE, destination(face), face, WORLD,
                      &persistent[FACES + face]);
    }
    measure_pattern(name, halo_persistent, words);
    for (int i = 0; i < 2 * FACES; i++)
        MPI_Request_free(&persistent[i]);
}

static void windows_on_ordinary_memory(void)
{
    MPI_Win_create(field, WORDS * sizeof *field, 8, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    measure_pattern("put_fence_4KiB", put_fence, 512);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    measure_pattern("accumulate_get_64B", accumulate_get, 8);
    measure_pattern("accumulate_get_32KiB", accumulate_get, 4096);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(void)
{
    begin("patterns", MPI_THREAD_SINGLE);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    sent = memset(out, 0, WORDS * sizeof *sent), got = memset(in, 0, WORDS * sizeof *got);
    field = calloc(WORDS, sizeof *field);
    counts = calloc(size, sizeof *counts), offsets = calloc(size, sizeof *offsets);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    make_shapes();

    measure_pattern("halo_6x256B", halo, 32);
    measure_pattern("halo_6x4KiB", halo, 512);
    measure_pattern("halo_6x96KiB", halo, 12288);
    measure_pattern("halo_in_turn_6x6KiB", halo_in_turn, 768);
    persistent_halo("halo_persistent_6x2KiB", 256);
    measure_pattern("neighbours_2KiB", neighbours, 256);
    measure_pattern("task_farm_200B", task_farm, 25);
    measure_pattern("sparse_exchange", sparse_exchange, 16);
    measure_pattern("iallreduce_24B", iallreduce, 3);
    measure_pattern("iallreduce_256KiB", iallreduce, 32768);
    measure_pattern("reduce_scatter_8KiB", reduce_scatter, 1024);
    measure_pattern("scan_8B", scan, 1);
    measure_pattern("alltoallv_1KiB", alltoallv, 128);
    measure_pattern("alltoallv_256KiB", alltoallv, 32768);
    measure_pattern("allgatherv_4KiB", allgatherv, 512);
    if (size == 2) {
        measure_pattern("empty_probe", empty_probe, 0);
        measure_pattern("subarray_face", shaped, 0);
        measure_pattern("indexed_particles", shaped, 1);
        measure_pattern("struct_particles", shaped, 2);
        windows_on_ordinary_memory();
    }
    free(field);
    free(counts);
    free(offsets);
    return end();
}
