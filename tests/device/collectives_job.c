/* Long collectives stay on the devices, while the last rank has no driver at all; and windows
 * there.
 */
// run: 3
// run: 3 WEFT_CHECK=on
// silent
#include "device/gpu.h"
#include "message/support.h"

enum { COUNT = 40 * KIB, BYTES = COUNT * sizeof(int64_t) };

static int rank, size;
static bool has_gpu;
static int64_t values[COUNT];

static int64_t *series(int64_t first, int64_t step)
{
    for (int i = 0; i < COUNT; i++)
        values[i] = first + i * step;
    return values;
}

static void *placed(const int64_t *contents)
{
    return has_gpu ? gpu_copy_of(DEVICE, contents, BYTES) : memcpy(malloc(BYTES), contents, BYTES);
}

static void check_and_free(void *memory, const int64_t *expected)
{
    CHECK(has_gpu ? gpu_holds(memory, expected, BYTES) : memcmp(memory, expected, BYTES) == 0);
    gpu_free(has_gpu ? DEVICE : PAGEABLE, memory);
}

static void ranks_with_and_without_a_gpu_reduce_together(void)
{
    for (int round = 0; round < 6; round++) {
        void *memory = placed(series(rank, 1));
        struct watch kernels = watch_counter("device_kernels");
        OK(MPI_Allreduce(MPI_IN_PLACE, memory, COUNT, MPI_INT64_T, MPI_SUM, WORLD));
        CHECK_EQUAL(end_watch(kernels) > 0, has_gpu);
        check_and_free(memory, series(size * (size - 1) / 2, size));
    }
}

static void nothing_passes_the_host_between_gpus(void)
{
    MPI_Comm those;
    OK(MPI_Comm_split(WORLD, has_gpu, 0, &those));
    for (int round = 0; round < 3 && has_gpu; round++) {
        void *out = placed(series(rank, 1)), *in = placed(series(0, 0));
        struct watch staged = watch_counter("device_bytes_staged");
        struct watch direct = watch_counter("device_bytes_direct");
        OK(MPI_Allreduce(out, in, COUNT, MPI_INT64_T, MPI_MAX, those));
        OK(MPI_Bcast(out, COUNT, MPI_INT64_T, 0, those));
        CHECK_EQUAL(end_watch(staged), 0);
        CHECK_EQUAL(end_watch(direct), rank ? 2 * BYTES : BYTES);
        check_and_free(in, series(size - 2, 1));
        check_and_free(out, series(0, 1));
    }
    OK(MPI_Comm_free(&those));
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static void keep_first(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT64_T);
    for (int i = 0; i < *count; i++)
        ((int64_t *)inout)[i] = ((int64_t *)in)[i];
}

static void a_users_function_gets_host_memory(void)
{
    MPI_Op op;
    OK(MPI_Op_create(keep_first, false, &op));
    void *memory = placed(series(rank + 5, 2));
    OK(MPI_Allreduce(MPI_IN_PLACE, memory, COUNT, MPI_INT64_T, op, WORLD));
    check_and_free(memory, series(5, 2));
    OK(MPI_Op_free(&op));
}

static void a_dynamic_window_may_be_on_a_gpu(void)
{
    MPI_Win window;
    MPI_Aint addresses[3];
    void *memory = placed(series(0, 0)), *operand = placed(series(1, 1));
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_attach(window, memory, BYTES));
    OK(MPI_Get_address(memory, &addresses[rank]));
    OK(MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, addresses, 1, MPI_AINT, WORLD));
    OK(MPI_Win_fence(0, window));
    for (int target = 0; target < size; target++)
        OK(MPI_Accumulate(operand, COUNT, MPI_INT64_T, target, addresses[target], COUNT,
                          MPI_INT64_T, MPI_SUM, window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Win_detach(window, memory));
    OK(MPI_Win_free(&window));
    check_and_free(memory, series(size, size));
    check_and_free(operand, series(1, 1));
}

static void atomics_on_a_gpu_exclude_each_other(void)
{
    enum { TURNS = 100 };
    MPI_Win window;
    int64_t *memory = placed(series(0, 0)), *own = placed(series(1, 0));
    OK(MPI_Win_create(memory, BYTES, sizeof *memory, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_lock_all(0, window));
    for (int i = 0; i < TURNS; i++) {
        OK(MPI_Fetch_and_op(own, own + 1 + i, MPI_INT64_T, 0, 0, MPI_SUM, window));
        OK(MPI_Win_flush(0, window));
    }
    OK(MPI_Win_unlock_all(window));
    OK(MPI_Win_free(&window));
    int64_t sums[TURNS], total = 0, all = (int64_t)size * TURNS;
    OK(MPI_Allreduce(own + 1, sums, TURNS, MPI_INT64_T, MPI_SUM, WORLD));
    for (int i = 0; i < TURNS; i++)
        total += sums[i];
    CHECK_EQUAL(total, all * (all - 1) / 2);
    series(0, 0)[0] = rank ? 0 : all;
    check_and_free(memory, values);
    gpu_free(has_gpu ? DEVICE : PAGEABLE, own);
}

static void a_ring_of_messages(void)
{
    void *out = placed(series(rank, 3)), *in = placed(series(0, 0));
    int left = (rank + size - 1) % size;
    MPI_Request request;
    OK(MPI_Isend(out, COUNT, MPI_INT64_T, (rank + 1) % size, 0, WORLD, &request));
    OK(MPI_Recv(in, COUNT, MPI_INT64_T, left, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check_and_free(in, series(left, 3));
    check_and_free(out, series(rank, 3));
}

int main(void)
{
    void (*const cases[])(void) = {ranks_with_and_without_a_gpu_reduce_together,
                                   nothing_passes_the_host_between_gpus,
                                   a_users_function_gets_host_memory,
                                   a_dynamic_window_may_be_on_a_gpu,
                                   atomics_on_a_gpu_exclude_each_other,
                                   a_ring_of_messages};
    rank = start_mpi(MPI_THREAD_SINGLE);
    size = size_of(WORLD);
    if ((has_gpu = rank < size - 1)) {
        gpu_load();
        gpu_use(0);
    }
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
