/* Weft's system calls on files, seen from wrappers that count, interrupt and shorten them. */
// run: 2 WEFT_PROGRESS_THREAD=on
#undef _FORTIFY_SOURCE
#include "file/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { NFS_TYPE = 0x6969, BYTES = 1000 };

static atomic_bool is_unruly, is_nfs, wants_alignment;
static atomic_int syncs, sync_failure, direct_writes, conversions;
static int rank;
static pthread_t main_thread;

static bool is_interrupted(void)
{
    static atomic_uint calls;
    if (!is_unruly || calls++ % 3 == 2)
        return false;
    errno = EINTR;
    return true;
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int descriptor, void *data, size_t bytes, off_t offset)
{
    bytes = is_unruly ? (bytes + 1) / 2 : bytes;
    return is_interrupted() ? -1 : syscall(SYS_pread64, descriptor, data, bytes, offset);
}

ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset)
{
    CHECK(descriptor > STDERR_FILENO);
    if (wants_alignment && fcntl(descriptor, F_GETFL) & O_DIRECT) {
        direct_writes++;
        errno = EINVAL;
        return -1;
    }
    bytes = is_unruly ? (bytes + 1) / 2 : bytes;
    return is_interrupted() ? -1 : syscall(SYS_pwrite64, descriptor, data, bytes, offset);
}

int ftruncate(int descriptor, off_t size)
{
    return is_interrupted() ? -1 : (int)syscall(SYS_ftruncate, descriptor, size);
}

int posix_fallocate(int descriptor, off_t offset, off_t bytes)
{
    return is_interrupted() || syscall(SYS_fallocate, descriptor, 0, offset, bytes) ? errno : 0;
}

int fsync(int descriptor)
{
    (void)descriptor;
    if (is_interrupted())
        return -1;
    syncs++;
    errno = sync_failure;
    return sync_failure ? -1 : 0;
}

int fstatfs(int descriptor, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, descriptor, system);
    system->f_type = is_nfs ? NFS_TYPE : system->f_type;
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop

static void write_and_read_back(void)
{
    char out[BYTES], in[BYTES];
    for (int i = 0; i < BYTES; i++)
        out[i] = (char)(i + rank);
    MPI_Offset size = 0;
    MPI_File file = scratch_file("data");
    MPI_File_preallocate(file, 300000);
    MPI_File_get_size(file, &size);
    CHECK_EQUAL(size, 300000);
    MPI_File_set_size(file, 0);
    MPI_File_write_at(file, (MPI_Offset)rank * BYTES, out, BYTES, MPI_CHAR, IGNORE);
    MPI_File_sync(file);
    MPI_File_read_at(file, (MPI_Offset)rank * BYTES, in, BYTES, MPI_CHAR, IGNORE);
    CHECK(memcmp(in, out, BYTES) == 0);
    MPI_File_close(&file);
}

static int syncs_in_close(const char *hint, bool writes, int expected_class)
{
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    if (hint)
        MPI_Info_set(info, "sync_on_close", hint);
    MPI_File_open(WORLD, "kept", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_Info_free(&info);
    if (writes)
        MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, IGNORE);
    syncs = 0;
    CHECK_ERROR(MPI_File_close(&file), expected_class);
    return syncs;
}

static void close_syncs_what_was_written(void)
{
    CHECK_EQUAL(syncs_in_close(NULL, true, MPI_SUCCESS), 1);
    CHECK_EQUAL(syncs_in_close(NULL, false, MPI_SUCCESS), 0);
    CHECK_EQUAL(syncs_in_close("false", true, MPI_SUCCESS), 0);
    sync_failure = rank ? ENOSPC : 0;
    syncs_in_close(NULL, true, MPI_ERR_NO_SPACE);
    sync_failure = 0;
    CHECK(rank || unlink("kept") == 0);
}

static void permissions_are_never_passed_over(void)
{
    MPI_Info info;
    MPI_File file;
    struct stat status;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "rw-------");
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_ERROR(MPI_File_open(WORLD, "private", mode, info, &file), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "file_perm", "0600\r\n");
    CHECK_ERROR(MPI_File_open(WORLD, "private", mode, info, &file), MPI_SUCCESS);
    CHECK(stat("private", &status) == 0 && (status.st_mode & 0777) == 0600);
    MPI_File_close(&file);
    MPI_Info_free(&info);
}

static int convert(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                   void *state)
{
    (void)type, (void)state;
    CHECK(pthread_equal(pthread_self(), main_thread));
    memcpy(stored, (char *)user + position, (size_t)count);
    conversions++;
    return MPI_SUCCESS;
}

static int measure(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)type, (void)state;
    CHECK(pthread_equal(pthread_self(), main_thread));
    *extent = 1;
    return MPI_SUCCESS;
}

static void callbacks_run_on_the_caller(void)
{
    static const char out[BYTES];
    MPI_Datatype alternate;
    MPI_Request request;
    MPI_Register_datarep("own", MPI_CONVERSION_FN_NULL, convert, measure, NULL);
    MPI_Type_vector(BYTES, 1, 2, MPI_CHAR, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File file = scratch_file("converted");
    MPI_File_set_view(file, rank, MPI_CHAR, alternate, "own", MPI_INFO_NULL);
    MPI_File_iwrite_all(file, out, BYTES, MPI_CHAR, &request);
    usleep(20000);              /* leaves the work to the progress thread, if it would take it */
    MPI_Wait(&request, IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    CHECK(conversions > 0);
    MPI_File_close(&file);
    MPI_Type_free(&alternate);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    main_thread = pthread_self();
    scratch_enter();
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close_syncs_what_was_written();
    permissions_are_never_passed_over();
    callbacks_run_on_the_caller();
    is_nfs = wants_alignment = true;
    write_and_read_back();
    CHECK(direct_writes <= 1); /* none if this file system refuses O_DIRECT */
    is_nfs = wants_alignment = false;
    is_unruly = true;
    write_and_read_back();
    is_unruly = false;
    scratch_leave();
    return MPI_Finalize();
}
