/* Programs for two ranks, each of which is right, or wrong in one detail. test_check.py runs them
 * as twins_job right|wrong NAME... */
#include "check.h"
#include "sloppy.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker, clang-analyzer-unix.Malloc) */
static bool wrong;
static int rank, other, in[16], out[16], exposed[16];
static MPI_Request requests[2];
static MPI_Win window;
static MPI_File file;

static void *meet(void *comm)
{
    MPI_Barrier(*(MPI_Comm *)comm);
    return NULL;
}

static void *idle(void *unused)
{
    return unused;
}

static void single(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wrong ? meet : idle, &(MPI_Comm){MPI_COMM_SELF});
    pthread_join(thread, NULL);
}

static void funneled(void)
{
    single();
}

/* Rank 1 comes to neither barrier until rank 0 is in both. */
static void serialized(void)
{
    MPI_Comm copy;
    pthread_t thread;
    MPI_Comm_dup(WORLD, &copy);
    if (wrong && rank == 1)
        pause();
    pthread_create(&thread, NULL, meet, &copy);
    if (wrong)
        MPI_Barrier(WORLD);
    pthread_join(thread, NULL);
    MPI_Comm_free(&copy);
}

static MPI_Datatype every_second_int(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void changed_send(void)
{
    MPI_Datatype even = every_second_int(4);
    MPI_Isend(out, 1, even, other, 0, WORLD, requests);
    MPI_Type_free(&even);
    out[wrong ? 6 : 5]++;
    MPI_Recv(in, 4, MPI_INT, other, 0, WORLD, IGNORE);
    for (int done = 0; !wrong && !done;)
        MPI_Request_get_status(*requests, &done, IGNORE);
    out[0]++;
    MPI_Wait(requests, IGNORE);
}

static void changed_persistent(void)
{
    MPI_Send_init(out, 1, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Recv_init(in, 1, MPI_INT, other, 0, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        out[0] += 1 + in[0];
        MPI_Startall(2, requests);
        out[0] += wrong && round;
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void changed_collective(void)
{
    MPI_Iallreduce(out, in, 2, MPI_INT, MPI_MAX, WORLD, &requests[0]);
    in[2] = rank;
    MPI_Iallreduce(MPI_IN_PLACE, &in[2], 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    out[wrong ? 1 : 2]++;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void open_file(void)
{
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
}

static void changed_file(void)
{
    open_file();
    MPI_File_iwrite_at(file, 0, out, 1, MPI_INT, requests);
    out[!wrong]++;
    MPI_Wait(requests, IGNORE);
    MPI_File_close(&file);
}

static void open_window(bool fences)
{
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &window);
    if (fences)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
}

static void fence_and_free(void)
{
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_free(&window);
}

static void changed_put(void)
{
    open_window(false);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window);
    MPI_Put(out, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    if (!wrong)
        MPI_Win_flush_local(other, window);
    out[0]++;
    MPI_Win_unlock(other, window);
    MPI_Win_free(&window);
}

static void changed_get(void)
{
    open_window(true);
    MPI_Get(in, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    in[!wrong]++;
    fence_and_free();
}

static void overlapping_receives(void)
{
    MPI_Datatype even = every_second_int(4);
    MPI_Irecv(in, 1, even, other, 0, WORLD, &requests[0]);
    MPI_Irecv(in + (wrong ? 6 : 1), 1, even, other, 0, WORLD, &requests[1]);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    for (int i = 0; i < 2; i++)
        MPI_Send(out, 4, MPI_INT, other, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&even);
}

static void sent_while_received(void)
{
    MPI_Irecv(in, 2, MPI_INT, other, 0, WORLD, requests);
    MPI_Send(in + (wrong ? 1 : 2), 2, MPI_INT, other, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

static void overlapping_exchange(void)
{
    MPI_Sendrecv(in, 2, MPI_INT, other, 0, in + (wrong ? 1 : 2), 2, MPI_INT, other, 0, WORLD,
                 IGNORE);
    MPI_Sendrecv_replace(in, 2, MPI_INT, other, 0, other, 0, WORLD, IGNORE);
}

static void overlapping_blocks(void)
{
    MPI_Allgatherv(out, 2, MPI_INT, in, (int[]){2, 2}, (int[]){wrong ? 1 : 2, 0}, MPI_INT, WORLD);
}

/* A type that is sent may overlap itself. */
static void overlapping_type(void)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 2, rank == 0 || wrong ? 1 : 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank == 0)
        MPI_Send(out, 1, type, 1, 0, WORLD);
    else
        MPI_Recv(in, 1, type, 0, 0, WORLD, IGNORE);
    MPI_Type_free(&type);
}

/* Listed displacements may lead anywhere that is mapped. */
static void unmapped(void)
{
    int local = 0;
    MPI_Datatype type;
    MPI_Aint addresses[] = {(MPI_Aint)out, wrong ? 64 : (MPI_Aint)&local};
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(in, 2, MPI_INT, other, 0, WORLD, requests);
    MPI_Send(MPI_BOTTOM, 1, type, other, 0, WORLD);
    MPI_Wait(requests, IGNORE);
    MPI_Type_free(&type);
}

static void short_block(void)
{
    int *block = malloc(50 * sizeof *block), share[21] = {0};
    MPI_Allgather(share, 21, MPI_INT, block + (wrong ? 13 : 8), 21, MPI_INT, WORLD);
    free(block);
}

static void short_large_block(void)
{
    enum { COUNT = 10 << 20 };
    int *block = malloc(COUNT * sizeof *block);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(block, wrong ? COUNT + 20000 : COUNT, MPI_INT, 0, 0, WORLD, IGNORE);
    free(block);
}

static void short_global(void)
{
    MPI_Bcast(in, 16 + wrong, MPI_INT, 0, WORLD);
}

static void broadcast_two(void *buffer, MPI_Datatype type)
{
    MPI_Bcast(buffer, 2, type, 0, WORLD);
}

static void short_local(void)
{
    int pair[2] = {0};
    broadcast_two(pair, wrong ? MPI_DOUBLE : MPI_INT);
}

static void freed_window(void)
{
    void *memory = calloc(1, 50000);
    MPI_Win_create(memory, 50000, 1, MPI_INFO_NULL, WORLD, &window);
    free(wrong ? memory : NULL);
    MPI_Win_free(&window);
    free(wrong ? NULL : memory);
}

static void receive_on_stack(void)
{
    int local[64];
    MPI_Irecv(local, 64, MPI_INT, other, 0, WORLD, requests);
    MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    if (!wrong)
        MPI_Wait(requests, IGNORE);
}

static void returned_function(void)
{
    receive_on_stack();
    MPI_Wait(requests, IGNORE);
}

static void ready_send(void)
{
    if (rank == 1 && !wrong)
        MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, requests);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Rsend(out, 1, MPI_INT, 1, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 1 && wrong)
        MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, requests);
    MPI_Wait(requests, IGNORE);
}

static void fence_conflict(void)
{
    open_window(true);
    if (rank == 0)
        MPI_Put(out, 2, MPI_INT, 0, 0, 2, MPI_INT, window);
    MPI_Get(in + 1, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
    if (!wrong)
        MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Get(in, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
    fence_and_free();
}

static void lock_conflict(void)
{
    open_window(false);
    MPI_Win_lock_all(0, window);
    if (rank == 0) {
        MPI_Put(out, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        (wrong ? MPI_Win_flush_local : MPI_Win_flush)(1, window);
        MPI_Get(in, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_flush_local(1, window);
        MPI_Put(out, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void exposure_conflict(void)
{
    MPI_Group both;
    MPI_Datatype even = every_second_int(3);
    MPI_Comm_group(WORLD, &both);
    open_window(false);
    MPI_Win_post(both, 0, window);
    MPI_Win_start(both, 0, window);
    MPI_Put(out, 3, MPI_INT, 0, wrong ? 4 * rank : rank, 1, even, window);
    MPI_Win_complete(window);
    for (int done = 0; !done;)
        MPI_Win_test(window, &done);
    MPI_Win_free(&window);
    MPI_Group_free(&both);
    MPI_Type_free(&even);
}

static void accumulate_conflict(void)
{
    MPI_Datatype type = wrong && rank ? MPI_FLOAT : MPI_INT;
    open_window(true);
    MPI_Accumulate(out, 1, type, 0, 0, 1, type, MPI_MAX, window);
    MPI_Fetch_and_op(NULL, in, type, 0, 0, MPI_NO_OP, window);
    fence_and_free();
}

static void origin_conflict(void)
{
    open_window(true);
    MPI_Get(exposed + !wrong, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    fence_and_free();
}

static void target_type(void)
{
    open_window(true);
    MPI_Put(out, 1, MPI_INT, other, 0, 1, wrong ? MPI_FLOAT : MPI_INT, window);
    fence_and_free();
}

static void fence_assertions(void)
{
    open_window(true);
    MPI_Win_fence(rank == 0 ? MPI_MODE_NOSTORE : wrong ? MPI_MODE_NOSUCCEED : 0, window);
    MPI_Win_free(&window);
}

static void no_put(void)
{
    open_window(false);
    MPI_Win_fence(rank == wrong ? MPI_MODE_NOPUT : 0, window);
    if (rank == 0)
        MPI_Put(out, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    fence_and_free();
}

static void no_precede(void)
{
    open_window(true);
    MPI_Put(out, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    MPI_Win_fence(wrong ? MPI_MODE_NOPRECEDE : 0, window);
    MPI_Win_free(&window);
}

static void missing_fence(void)
{
    open_window(rank == 0 || !wrong);
    MPI_Win_free(&window);
}

static void partitioned(int count, MPI_Datatype type, int tag)
{
    if (rank == 0)
        MPI_Psend_init(out, 4, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, requests);
    else
        MPI_Precv_init(in, 2, count, type, 0, tag, WORLD, MPI_INFO_NULL, requests);
    if (tag == 0) {
        MPI_Start(requests);
        for (int i = 0; rank == 0 && i < 4; i++) {
            out[i]++;
            MPI_Pready(i, *requests);
        }
        MPI_Wait(requests, IGNORE);
    }
    MPI_Request_free(requests);
}

static void partition_type(void)
{
    partitioned(2, wrong ? MPI_FLOAT : MPI_INT, 0);
}

static void partition_size(void)
{
    partitioned(2 + wrong, MPI_INT, 0);
}

static void partition_tag(void)
{
    partitioned(2, MPI_INT, wrong);
}

static void file_order(void)
{
    open_file();
    if (rank == 0 || !wrong)
        MPI_File_write_all(file, out, rank, MPI_INT, IGNORE);
    MPI_File_sync(file);
    MPI_File_iwrite_all(file, out, rank, MPI_INT, requests);
    MPI_Wait(requests, IGNORE);
    MPI_File_close(&file);
}

static void file_view(void)
{
    MPI_Datatype etype = rank == 0 ? MPI_INT : wrong ? MPI_DOUBLE : MPI_FLOAT;
    open_file();
    MPI_File_set_view(file, rank, etype, etype, "native", MPI_INFO_NULL);
    MPI_File_close(&file);
}

static void file_seek(void)
{
    open_file();
    MPI_File_seek_shared(file, 0, wrong && rank ? MPI_SEEK_END : MPI_SEEK_SET);
    MPI_File_close(&file);
}

static void file_type(void)
{
    open_file();
    MPI_File_write(file, out, 1, MPI_FLOAT, IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write(file, out, 1, wrong ? MPI_FLOAT : MPI_2INT, IGNORE);
    MPI_File_close(&file);
}

static void library(void)
{
    sloppy_work(rank);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker, clang-analyzer-unix.Malloc) */

// clang-format off
#define PROGRAMS(P) \
    P(single) P(funneled) P(serialized) P(changed_send) P(changed_persistent) \
    P(changed_collective) P(changed_file) P(changed_put) P(changed_get) P(overlapping_receives) \
    P(sent_while_received) P(overlapping_exchange) P(overlapping_blocks) P(overlapping_type) \
    P(unmapped) P(short_block) P(short_large_block) P(short_global) P(short_local) \
    P(freed_window) P(returned_function) P(ready_send) P(fence_conflict) P(lock_conflict) \
    P(exposure_conflict) P(accumulate_conflict) P(origin_conflict) P(target_type) \
    P(fence_assertions) P(no_put) P(no_precede) P(missing_fence) P(partition_type) \
    P(partition_size) P(partition_tag) P(file_order) P(file_view) P(file_seek) P(file_type) \
    P(library)
#define ENTRY(name) {#name, name},
// clang-format on

static const struct {
    const char *name;
    void (*run)(void);
} programs[] = {PROGRAMS(ENTRY)};

int main(int argc, char **argv)
{
    int level = strcmp(argv[2], "funneled") == 0     ? MPI_THREAD_FUNNELED
                : strcmp(argv[2], "serialized") == 0 ? MPI_THREAD_SERIALIZED
                                                     : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    wrong = strcmp(argv[1], "wrong") == 0;
    rank = rank_in(WORLD);
    other = 1 - rank;
    requests[0] = MPI_REQUEST_NULL;
    for (int word = 2; word < argc; word++) {
        size_t i = 0;
        while (strcmp(argv[word], programs[i].name) != 0)
            CHECK(++i < sizeof programs / sizeof *programs);
        programs[i].run();
    }
    if (rank == 0)
        puts("done");
    return MPI_Finalize();
}
