/* Wrong calls, which must touch nothing; memory that is large or absent; what a window tells. */
// run: 2
// run: 2 WEFT_DIRECT_WINDOWS=off
#include "window/windows.h"

enum { BYTES = 8192, MIB = 1 << 20 };

static char data[2 * BYTES];
static int other;

static void close_untouched(struct window *window)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < BYTES; i++)
        CHECK_EQUAL(window->memory[i], 0);
    close_window(window);
}

static struct window open_forgiving(enum flavor flavor)
{
    struct window window = open_window(flavor, BYTES);
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    return window;
}

static int put(struct window *window, int target, MPI_Aint offset, int bytes)
{
    return MPI_Put(data, bytes, MPI_BYTE, target, window->starts[other] + offset, bytes, MPI_BYTE,
                   window->handle);
}

static void epochs_are_enforced(enum flavor flavor)
{
    struct window window = open_forgiving(flavor);
    MPI_Win handle = window.handle;
    CHECK_ERROR(put(&window, other, 0, 8), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(other, handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock_all(handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(other, handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush_all(handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(0, other, 0, handle), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, handle), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Win_fence(-1, handle), MPI_ERR_ASSERT);

    MPI_Win_fence(0, handle);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, handle);
    CHECK_ERROR(put(&window, other, 0, 8), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_fence(0, handle), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&handle), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, handle);
    CHECK_ERROR(put(&window, other, 0, 8), MPI_ERR_RMA_SYNC);

    MPI_Win_start(MPI_GROUP_EMPTY, 0, handle);
    CHECK_ERROR(put(&window, other, 0, 8), MPI_ERR_RMA_SYNC);
    MPI_Win_complete(handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, handle);
    CHECK_ERROR(put(&window, other, 0, 8), MPI_ERR_RMA_SYNC);
    close_untouched(&window);
}

static void arguments_are_checked(enum flavor flavor)
{
    struct window window = open_forgiving(flavor);
    MPI_Win handle = window.handle;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_lock_all(0, handle);
    CHECK_ERROR(put(&window, other, BYTES - 7, 8), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(put(&window, other, 0, BYTES + 1), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(put(&window, other, INT64_MAX, 8), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(put(&window, other, -8, 8), MPI_ERR_DISP);
    CHECK_ERROR(put(&window, size, 0, 8), MPI_ERR_RANK);
    CHECK_ERROR(put(&window, MPI_PROC_NULL, BYTES, 8), MPI_SUCCESS);
    CHECK_ERROR(put(&window, other, BYTES, 0), MPI_SUCCESS);
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, other, 0, 1, backwards, handle), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, other, 0, 1, MPI_INT, handle), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(data, 1, MPI_INT, other, 0, 2, MPI_INT, handle), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Put_c(data, INT64_MAX / 2, MPI_INT, other, 0, INT64_MAX / 2, MPI_INT, handle),
                MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Fetch_and_op(data, data + 8, MPI_INT, other, BYTES, MPI_SUM, handle),
                MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Fetch_and_op(data, data + 8, MPI_FLOAT, other, 0, MPI_BXOR, handle),
                MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(data, 2, MPI_INT, other, 0, 1, MPI_DOUBLE, MPI_SUM, handle),
                MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Compare_and_swap(data, data, data + 8, MPI_DOUBLE, other, 0, handle),
                MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Win_attach(handle, data, 8), MPI_ERR_RMA_FLAVOR);
    MPI_Win_unlock_all(handle);
    MPI_Type_free(&backwards);
    close_untouched(&window);
}

/* Only the target knows what it has attached, so the error comes with the completion. */
static void dynamic_ranges_are_checked(void)
{
    struct window window = open_forgiving(DYNAMIC);
    MPI_Win handle = window.handle;
    CHECK_ERROR(MPI_Win_attach(handle, window.memory + 1, 8), MPI_ERR_RMA_ATTACH);
    CHECK_ERROR(MPI_Win_detach(handle, window.memory + 1), MPI_ERR_BASE);
    MPI_Win_lock_all(0, handle);
    for (int bytes = 8; bytes <= BYTES; bytes *= 32) {
        MPI_Aint last = window.starts[other] + BYTES - bytes + 1;
        MPI_Request request;
        put(&window, other, BYTES - bytes + 1, bytes);
        CHECK_ERROR(MPI_Win_flush(other, handle), MPI_ERR_RMA_RANGE);
        MPI_Get_accumulate(data, bytes, MPI_BYTE, data + BYTES, bytes, MPI_BYTE, other, last, bytes,
                           MPI_BYTE, MPI_BOR, handle);
        CHECK_ERROR(MPI_Win_flush(other, handle), MPI_ERR_RMA_RANGE);
        MPI_Rget(data, bytes, MPI_BYTE, other, last, bytes, MPI_BYTE, handle, &request);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    }
    CHECK_ERROR(MPI_Win_unlock_all(handle), MPI_SUCCESS);
    CHECK(data[0] == 1 && memcmp(data, data + 1, sizeof data - 1) == 0);
    close_untouched(&window);
}

static void a_datatype_steps_between_attached_regions(void)
{
    int values[5] = {0};
    const int pair[] = {7, 9};
    MPI_Aint own, theirs;
    MPI_Win window;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 4, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, &values[0], sizeof(int));
    MPI_Win_attach(window, &values[4], sizeof(int));
    MPI_Get_address(values, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, other, 0, &theirs, 1, MPI_AINT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    MPI_Put(pair, 2, MPI_INT, other, theirs, 1, ends, window);
    MPI_Win_fence(0, window);
    CHECK(values[0] == 7 && values[1] == 0 && values[4] == 9);
    MPI_Win_detach(window, values);
    MPI_Win_free(&window);
    MPI_Type_free(&ends);
}

/* Twice what a container's /dev/shm holds. */
static void a_large_shared_window_is_usable(void)
{
    char *own = NULL, *first = NULL;
    MPI_Win window;
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_allocate_shared(64 * MIB + 1, 1 + rank, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    memset(own, 1 + rank, 64 * MIB + 1);
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == 64 * MIB + 1 && unit == 1 && own == first + rank * bytes);
    CHECK(first[bytes - 1] == 1 && first[bytes] == 2 && first[2 * bytes - 1] == 2);
    MPI_Win_free(&window);
}

static void one_rank_without_memory_fails_all(void)
{
    void *memory = NULL;
    MPI_Win window;
    MPI_Aint bytes = rank ? (MPI_Aint)1 << 50 : 8;
    CHECK_ERROR(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window),
                MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window),
                MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 50, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Free_mem(data), MPI_ERR_BASE);
}

static void memory_is_aligned_as_hinted(void)
{
    void *small = NULL, *memory = NULL, *base = NULL;
    MPI_Win window;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(0, MPI_INFO_NULL, &small);
    MPI_Alloc_mem(10, info, &memory);
    MPI_Win_allocate(10, 1, info, MPI_COMM_WORLD, &base, &window);
    CHECK(memory && base && ((uintptr_t)memory | (uintptr_t)base) % 65536 == 0);
    MPI_Win_free(&window);
    CHECK_ERROR(MPI_Free_mem(memory), MPI_SUCCESS);
    CHECK_ERROR(MPI_Free_mem(small), MPI_SUCCESS);
    MPI_Info_free(&info);
}

int main(void)
{
    begin(MPI_THREAD_SINGLE);
    other = rank ^ 1;
    memset(data, 1, sizeof data);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (enum flavor flavor = 0; flavor < DYNAMIC; flavor++) {
        epochs_are_enforced(flavor);
        arguments_are_checked(flavor);
    }
    epochs_are_enforced(DYNAMIC);
    dynamic_ranges_are_checked();
    a_datatype_steps_between_attached_regions();
    a_large_shared_window_is_usable();
    one_rank_without_memory_fails_all();
    memory_is_aligned_as_hinted();
    return MPI_Finalize();
}
