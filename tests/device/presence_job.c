/* The driver is left alone until the program loads it, and is noticed at once whenever that is. */
// run: 1
// run: 1 WEFT_MEMORY_ALLOC_KINDS=mpi:alloc_mem,rocm,cuda:nonsense
// silent
#include "device/gpu.h"
#include "message/support.h"

static void check_key(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL] = "none";
    OK(MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0}));
    if (strcmp(value, expected) != 0)
        fprintf(stderr, "%s is %s, not %s\n", key, value, expected);
    CHECK(strcmp(value, expected) == 0);
    OK(MPI_Info_free(&info));
}

static void check_kinds(const char *more)
{
    char expected[100];
    MPI_Info info;
    snprintf(expected, sizeof expected, "mpi,system%s%s",
             getenv("WEFT_MEMORY_ALLOC_KINDS") ? ",mpi:alloc_mem" : "", more);
    OK(MPI_Comm_get_info(WORLD, &info));
    check_key(info, "mpi_memory_alloc_kinds", expected);
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}

static void check_assertion(const char *asserted, const char *expected)
{
    static const char key[] = "mpi_assert_memory_alloc_kinds";
    MPI_Info given = info_with(key, asserted), info;
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    OK(MPI_Comm_dup_with_info(WORLD, given, &comm));
    OK(MPI_Win_create_dynamic(given, WORLD, &window));
    OK(MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, given, &file));
    OK(MPI_Comm_get_info(comm, &info));
    check_key(info, key, expected);
    OK(MPI_Win_get_info(window, &info));
    check_key(info, key, expected);
    OK(MPI_File_get_info(file, &info));
    check_key(info, key, expected);
    OK(MPI_File_close(&file));
    OK(MPI_Win_free(&window));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Info_free(&given));
}

static void check_session(void)
{
    MPI_Info info = info_with("mpi_memory_alloc_kinds", "cuda:device,level_zero,system");
    MPI_Session session;
    OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    OK(MPI_Info_free(&info));
    OK(MPI_Session_get_info(session, &info));
    check_key(info, "mpi_memory_alloc_kinds", "mpi,system,cuda:device,cuda");
    OK(MPI_Session_finalize(&session));
}

static void echo(void *buffer)
{
    OK(MPI_Sendrecv("echo", 5, MPI_CHAR, 0, 0, buffer, 5, MPI_CHAR, 0, 0, WORLD,
                    MPI_STATUS_IGNORE));
}

/* Weft must neither miss what follows such a library, nor keep it loaded. */
static void come_and_go(const char *name)
{
    char host[5];
    void *library = dlopen(name, RTLD_NOW);
    CHECK(library);
    echo(host);
    CHECK_EQUAL(dlclose(library), 0);
    CHECK(!dlopen(name, RTLD_NOW | RTLD_NOLOAD));
    echo(host);
}

int main(void)
{
    start_mpi(MPI_THREAD_SINGLE);
    echo((char[5]){0});
    come_and_go("libanl.so.1");
    come_and_go("libBrokenLocale.so.1");
    check_kinds("");
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    gpu_load();
    echo((char[5]){0});
    gpu_use(0);
    char *memory = gpu_allocate(DEVICE, 5);
    echo(memory);
    CHECK(gpu_holds(memory, "echo", 5));
    check_kinds(",cuda");
    check_assertion("cuda:managed,system", "cuda:managed,system");
    check_assertion("cuda,rocm:device", "none");
    check_session();
    CHECK(MPIX_Query_cuda_support() && !MPIX_Query_rocm_support());
    return MPI_Finalize();
}
