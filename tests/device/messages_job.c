/* Which way messages take between kinds of memory, and what happens when memory or the driver goes.
 * Rank 0 sends. */
// run: 2
// run: 2 WEFT_TRANSPORTS=tcp
// run: 2 CUDA_STAND_IN_NO_PEERS=1 WEFT_PROGRESS_THREAD=on
// silent
#include "device/gpu.h"
#include "message/support.h"

enum { LONG = 140 * KIB };

static int rank, own_device, serial;
static bool goes_direct;

/* Every other piece of 16 bytes, or all. */
static MPI_Datatype type_for(int bytes, bool is_strided)
{
    MPI_Datatype type;
    OK(MPI_Type_vector(bytes / 16, 16, is_strided ? 32 : 16, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    return type;
}

static char *image_of(int bytes, bool is_strided, bool is_filled)
{
    char *image = untouched_bytes(2 * (size_t)bytes);
    for (int i = 0; i < bytes && is_filled; i++)
        image[is_strided ? i + i / 16 * 16 : i] = (char)pattern_byte(serial, i);
    return image;
}

/* The buffer is filled just before, so the bytes may not be there yet. */
static void pass_through(char *memory, int bytes, bool is_strided)
{
    serial++;
    MPI_Datatype type = type_for(bytes, is_strided);
    char *before = image_of(bytes, is_strided, rank == 0),
         *after = image_of(bytes, is_strided, true);
    gpu_copy(memory, before, 2 * (size_t)bytes);
    if (rank == 0)
        OK(MPI_Send(memory, 1, type, 1, 0, WORLD));
    else
        OK(MPI_Recv(memory, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(gpu_holds(memory, after, 2 * (size_t)bytes));
    OK(MPI_Type_free(&type));
    free(before);
    free(after);
}

static void pass(enum place place, int bytes, bool is_strided)
{
    char *memory = gpu_allocate(place, 2 * (size_t)bytes);
    pass_through(memory, bytes, is_strided);
    gpu_free(place, memory);
}

static void between_all_kinds_of_memory(void)
{
    for (int pair = 0; pair < PLACES * PLACES; pair++) {
        enum place from = pair / PLACES, to = pair % PLACES, own = rank ? to : from;
        bool is_strided = (pair + rank * from) % 2,
             is_direct = goes_direct && from <= POOL && to <= POOL;
        pass(own, 16, is_strided);
        pass(own, 48 * KIB, !is_strided);
        struct watch direct = watch_counter("device_bytes_direct");
        struct watch staged = watch_counter("device_bytes_staged");
        struct watch copies = watch_counter("device_copies");
        pass(own, LONG, is_strided);
        CHECK_EQUAL(end_watch(direct), rank && is_direct ? LONG : 0);
        /* The receiver may get a host's bytes for itself, if the sender is held up. */
        long long staged_bytes = end_watch(staged), all = own <= POOL && !is_direct ? LONG : 0;
        CHECK(staged_bytes == all || (rank && from > POOL && staged_bytes < all));
        CHECK(end_watch(copies) <= 4);
    }
}

static void to_itself(void)
{
    char *pattern = patterned_bytes(LONG, 7), *in = gpu_allocate(DEVICE, LONG);
    gpu_use(own_device + 1);
    char *out = gpu_copy_of(DEVICE, pattern, LONG);
    gpu_use(own_device);
    struct watch direct = watch_counter("device_bytes_direct");
    OK(MPI_Sendrecv(out, LONG, MPI_BYTE, rank, 0, in, LONG, MPI_BYTE, rank, 0, WORLD,
                    MPI_STATUS_IGNORE));
    CHECK_EQUAL(end_watch(direct), LONG);
    CHECK(gpu_holds(in, pattern, LONG));
    CUcontext current = NULL;
    CUDA(cuCtxGetCurrent(&current));
    CHECK(current == gpu_context);
    gpu_free(DEVICE, in);
    gpu_free(DEVICE, out);
    free(pattern);
}

static void mappings_are_kept(void)
{
    char *memory = gpu_allocate(DEVICE, 4 * LONG);
    pass_through(memory, LONG, false);
    int apart = getenv("WEFT_TRANSPORTS") ? 0 : 2 * LONG; /* a NIC has only what was sent */
    struct watch misses = watch_counter("cache_misses");
    pass_through(memory + apart, LONG, false);
    pass_through(memory + 1, LONG - 16, false);
    CHECK(end_watch(misses) == 0 || getenv("NIC_REFUSES"));
    gpu_free(DEVICE, memory);
}

static void freed_memory_is_neither_read_nor_kept(void)
{
    size_t before = 0, after = 0, total = 0;
    for (int i = 0; i < 12; i++) {
        pass(DEVICE, LONG + i % 3 * KIB, false);
        CUDA(cuMemGetInfo_v2(i == 0 ? &before : &after, &total));
    }
    CHECK(gpu_is_real() || after + LONG > before);
}

static void a_type_may_span_kinds_of_memory(void)
{
    static int first, last;
    int wanted[3] = {1, 2, 3}, none = 0, on_stack = rank ? 0 : 3;
    char *middle = gpu_copy_of(DEVICE, rank ? &none : &wanted[1], sizeof(int));
    first = last = !rank;
    MPI_Aint addresses[] = {(MPI_Aint)&first, (MPI_Aint)middle, (MPI_Aint)&on_stack,
                            (MPI_Aint)&last};
    MPI_Datatype type;
    OK(MPI_Type_create_hindexed_block(4, 1, addresses, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD));
    CHECK(first == 1 && gpu_holds(middle, &wanted[1], sizeof(int)) && on_stack == 3 && last == 1);
    OK(MPI_Type_free(&type));
    gpu_free(DEVICE, middle);
}

static void the_attached_buffer_and_external32(void)
{
    int values[] = {1, 0x01020304}, size = 0;
    char *attached = gpu_allocate(DEVICE, KIB), *detached = NULL;
    char *data = gpu_copy_of(DEVICE, values, sizeof values), *packed = gpu_allocate(DEVICE, 8);
    MPI_Aint position = 0;
    OK(MPI_Buffer_attach(attached, KIB));
    OK(MPI_Pack_external("external32", data, 2, MPI_INT, packed, 8, &position));
    OK(MPI_Bsend(packed, 8, MPI_BYTE, !rank, 0, WORLD));
    OK(MPI_Recv(data, 8, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(gpu_holds(data, "\0\0\0\1\1\2\3\4", 8));
    values[0] = values[1] = 0;
    OK(MPI_Unpack_external("external32", data, 8, &(MPI_Aint){0}, values, 2, MPI_INT));
    CHECK(values[0] == 1 && values[1] == 0x01020304);
    OK(MPI_Buffer_detach(&detached, &size));
    CHECK(detached == attached && size == KIB);
    gpu_free(DEVICE, attached);
    gpu_free(DEVICE, data);
    gpu_free(DEVICE, packed);
}

static void check_refusal(int error, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    CHECK_ERROR(error, MPI_ERR_BUFFER);
    OK(MPI_Error_string(error, text, &(int){0}));
    CHECK(strstr(text, words));
}

static void a_buffer_that_is_too_short_is_refused(void)
{
    char *memory = gpu_allocate(DEVICE, KIB);
    MPI_Datatype strided;
    MPI_Win window;
    OK(MPI_Type_vector(2, 1, 1 << 30, MPI_BYTE, &strided));
    OK(MPI_Type_commit(&strided));
    check_refusal(MPI_Send(memory, 1 << 30, MPI_BYTE, !rank, 0, WORLD), "has 1024 bytes");
    check_refusal(MPI_Recv(memory, 1, strided, !rank, 0, WORLD, MPI_STATUS_IGNORE), "has 1024");
    check_refusal(MPI_Allreduce(MPI_IN_PLACE, memory, 1 << 28, MPI_INT, MPI_SUM, WORLD), "GPU");
    check_refusal(MPI_Win_create(memory, 1 << 30, 1, MPI_INFO_NULL, WORLD, &window), "GPU");
    OK(MPI_Sendrecv("fits", 5, MPI_BYTE, !rank, 0, memory, 1 << 30, MPI_BYTE, !rank, 0, WORLD,
                    MPI_STATUS_IGNORE));
    CHECK(gpu_holds(memory, "fits", 5));
    OK(MPI_Type_free(&strided));
    gpu_free(DEVICE, memory);
}

static void reset_device(void)
{
    CUdevice device = 0;
    CUDA(cuCtxGetDevice(&device));
    OK(MPI_Barrier(WORLD));
    CUDA(cuDevicePrimaryCtxReset_v2(device));
    gpu_use(own_device);
}

static void the_device_may_be_reset(void)
{
    for (int i = 0; i < 2; i++) {
        reset_device();
        pass(DEVICE, LONG, i);
        pass(DEVICE, 48 * KIB, true);
    }
}

/* After a reset Weft has nothing in store, so each failure is met. */
static void another_way_is_found_when_the_driver_refuses(void)
{
    static const char *const refusals[] = {"cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2",
                                           "cuMemAlloc_v2", "cuMemAlloc_v2,cuMemHostAlloc"};
    for (int i = 0; i < LENGTH(refusals) && !gpu_is_real(); i++) {
        reset_device();
        char *memory = gpu_allocate(DEVICE, 2 * LONG);
        gpu_fail("cuStreamCreate");
        check_refusal(MPI_Send(memory, 1, MPI_BYTE, !rank, 0, WORLD), "CUDA_ERROR_UNKNOWN");
        gpu_fail("");
        pass_through(memory, 16, false);
        gpu_fail(refusals[i]);
        struct watch direct = watch_counter("device_bytes_direct");
        pass_through(memory, LONG, true);
        CHECK_EQUAL(end_watch(direct),
                    rank && getenv("NIC_REACHES") && strstr(refusals[i], "Ipc") ? LONG : 0);
        pass_through(memory, LONG, false);
        gpu_fail("");
    }
}

int main(void)
{
    void (*const cases[])(void) = {between_all_kinds_of_memory,
                                   to_itself,
                                   mappings_are_kept,
                                   freed_memory_is_neither_read_nor_kept,
                                   a_type_may_span_kinds_of_memory,
                                   the_attached_buffer_and_external32,
                                   a_buffer_that_is_too_short_is_refused,
                                   the_device_may_be_reset,
                                   another_way_is_found_when_the_driver_refuses};
    gpu_load();
    rank = start_mpi(MPI_THREAD_SINGLE);
    if (gpu_is_real() && getenv("CUDA_STAND_IN_NO_PEERS"))
        return MPI_Finalize() ?: 77;
    goes_direct =
        getenv("NIC_REACHES") || !(getenv("WEFT_TRANSPORTS") || getenv("CUDA_STAND_IN_NO_PEERS"));
    own_device = gpu_is_real() ? 0 : rank; /* two real ones may not reach each other */
    gpu_use(own_device);
    run_cases(cases, LENGTH(cases));
    reset_device();
    return MPI_Finalize();
}
