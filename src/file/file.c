/* Opening and closing a file, and the calls on the file as a whole. */
#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "base/settings.h"
#include "file/state.h"
#include "message/failure.h"
#include "object/attribute.h"
#include "progress/breath.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ACCESS_MODES = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR,
    FILE_MODES = ACCESS_MODES | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE |
                 MPI_MODE_UNIQUE_OPEN | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND,
};

/* Programs written for ROMIO may name the file system before the path. */
static const char *without_prefix(const char *path)
{
    static const char prefixes[][8] = {"ufs:", "nfs:", "xfs:", "gpfs:", "lustre:", "panfs:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncasecmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return path + strlen(prefixes[i]);
    return path;
}

static int check_mode(int mode)
{
    int access = mode & ACCESS_MODES;
    const char *fault = NULL;
    if (mode & ~FILE_MODES)
        fault = "has a bit that is no mode of a file";
    else if (!access || access & (access - 1))
        fault = "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
    else if (access == MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        fault = "cannot have MPI_MODE_CREATE or MPI_MODE_EXCL with MPI_MODE_RDONLY";
    else if (access == MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL)
        fault = "cannot have MPI_MODE_SEQUENTIAL with MPI_MODE_RDWR";
    return fault ? FAIL(MPI_ERR_AMODE, "amode %s", fault) : MPI_SUCCESS;
}

/* Passing over a bad value would leave the file open to more users than was asked. */
static int read_permissions(struct info *info, mode_t *permissions)
{
    const char *text = info_value(info, "file_perm");
    char *end = NULL;
    unsigned long value = text ? strtoul(text, &end, 8) : 0666;
    if (text && (end == text || end[strspn(end, " \t\r\n")] || value > 07777))
        return FAIL(MPI_ERR_INFO_VALUE, "file_perm is \"%.40s\"; give an octal mode, such as 0640",
                    text);
    *permissions = (mode_t)value;
    return MPI_SUCCESS;
}

static int open_descriptor(struct file *file, struct info *info)
{
    int mode = file->mode;
    int flags = mode & MPI_MODE_RDONLY ? O_RDONLY : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (file_rank(file) == 0 && mode & MPI_MODE_CREATE)
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    mode_t permissions = 0;
    int error = flags & O_CREAT ? read_permissions(info, &permissions) : MPI_SUCCESS;
    if (error)
        return error;
    if (file_rank(file) == 0 && mode & MPI_MODE_DELETE_ON_CLOSE)
        file->directory = descriptor_keep(open(".", O_PATH | O_CLOEXEC));
    coherence_refresh_folder(file->path);
    file->descriptor =
        descriptor_keep((int)TEMP_FAILURE_RETRY(open(file->path, flags | O_CLOEXEC, permissions)));
    struct stat status;
    if (file->descriptor < 0 || TEMP_FAILURE_RETRY(fstat(file->descriptor, &status)) != 0)
        return file_failure(errno, "open", file->path);
    if (S_ISREG(status.st_mode))
        coherence_open(file);
    return file_failure(S_ISDIR(status.st_mode) ? EISDIR : 0, "open", file->path);
}

static void destroy(struct object *object)
{
    struct file *file = (struct file *)object;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->directory >= 0)
        close(file->directory);
    view_close(&file->view);
    annotated_clear(file);
    object_release(file->comm);
    free(file->path);
    free(file);
}

static struct file *create(struct comm *comm, const char *path, int mode)
{
    struct file *file = allocate(1, sizeof *file);
    object_init(&file->annotated.object, OBJECT_FILE, destroy);
    errhandler_inherit(file, &null_file);
    file->comm = comm_private_copy(comm);
    file->path = duplicate_text(without_prefix(path));
    file->descriptor = file->directory = -1;
    file->mode = mode;
    file->gathers = file->syncs_on_close = true;
    file->chunk_bytes = MIB;
    file->gatherers = comm->members.size;
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    view_open(&file->view, 0, byte, byte, "native", true);
    return file;
}

/* Rank 0 goes first, so that only one rank creates the file. */
static int open_everywhere(struct file *file, struct info *info)
{
    bool first = file_rank(file) == 0;
    int error = file_agree_on(file, check_mode(file->mode), "open", "amode", file->mode);
    if (!error)
        error = file_agree(file, first ? open_descriptor(file, info) : MPI_SUCCESS, "open");
    if (error)
        return error;
    error = first ? MPI_SUCCESS : open_descriptor(file, info);
    if (!error && file->mode & MPI_MODE_APPEND)
        error = file_get_size(file, &file->pointer);
    error = file_agree(file, error, "open");
    return error ? error : sharing_open(file, file->pointer);
}

int file_open(struct comm *comm, const char *path, int mode, struct info *info, struct file **file)
{
    *file = NULL;
    if (comm->inter)
        return FAIL(MPI_ERR_COMM, "comm is an intercommunicator; merge it to open a file");
    struct file *opened = create(comm, path, mode);
    struct dependence dependence;
    dependence_begin(&dependence, &comm->annotated.object, &opened->comm->annotated.object);
    int error = open_everywhere(opened, info);
    if (error) {
        sharing_close(opened);
        dependence_end(&dependence);
        object_release(opened);
        return error;
    }
    dependence_end(&dependence);
    *file = opened;
    return file_set_info(opened, info);
}

int file_close(struct file **file)
{
    struct file *closing = *file;
    bool syncs =
        closing->syncs_on_close && closing->unsynced && !(closing->mode & MPI_MODE_DELETE_ON_CLOSE);
    int error = file_failure(syncs ? coherence_flush(closing) : 0, "sync", closing->path);
    /* A network file system may report only now that an earlier write failed. Linux frees the
     * descriptor even if a signal interrupts. */
    if (close(closing->descriptor) != 0 && errno != EINTR && !error)
        error = file_failure(errno, "close", closing->path);
    closing->descriptor = -1;
    error = file_agree(closing, error, "close");
    if (closing->mode & MPI_MODE_DELETE_ON_CLOSE) {
        if (file_rank(closing) == 0 &&
            TEMP_FAILURE_RETRY(unlinkat(closing->directory, closing->path, 0)) != 0 &&
            errno != ENOENT && !error)
            error = file_failure(errno, "delete", closing->path);
        error = file_agree(closing, error, "delete");
    }
    sharing_close(closing);
    object_release(closing);
    *file = NULL;
    /* This rank's part is done, and a program that recovers from a loss must be able to close. */
    return error_is_failure(error) ? MPI_SUCCESS : error;
}

int file_delete(const char *path, struct info *info)
{
    (void)info;
    coherence_refresh_folder(without_prefix(path));
    return file_failure(TEMP_FAILURE_RETRY(unlink(without_prefix(path))) ? errno : 0, "delete",
                        path);
}

static int truncate_to(int descriptor, int64_t size)
{
    return TEMP_FAILURE_RETRY(ftruncate(descriptor, size)) ? errno : 0;
}

static int allocate_to(int descriptor, int64_t size)
{
    int64_t done = 0, step = size;
    while (done < size) {
        int failure = posix_fallocate(descriptor, done, smaller(step, size - done));
        int64_t end = failure == EBADF ? lseek(descriptor, 0, SEEK_END) : 0;
        if (!failure)
            done += smaller(step, size - done);
        else if (failure == EINTR) /* which may undo all of the call's work */
            step = larger(step / 2, 64 * KIB);
        else if (end > done) /* the C library's stand-in cannot read a write-only file */
            done = end;
        else
            return failure;
    }
    return 0;
}

/* The first agreement also keeps the change behind every rank's earlier accesses. */
static int change_size(struct file *file, int64_t size, const char *verb,
                       int (*change)(int descriptor, int64_t size))
{
    int error = file_check_seekable(file);
    if (!error && !(error = file_check_writable(file)) && size < 0)
        error = FAIL(MPI_ERR_ARG, "size is %" PRId64 "; it must not be negative", size);
    if (!error && file->has_client_cache && file->unsynced)
        error = file_failure(coherence_flush(file), verb, file->path);
    if ((error = file_agree_on(file, error, verb, "size", size)))
        return error;
    if (file_rank(file) == 0) {
        coherence_refresh(file);
        error = file_failure(change(file->descriptor, size), verb, file->path);
        file->unsynced = true;
    }
    error = file_agree(file, error, verb);
    coherence_refresh(file);
    return error;
}

int file_set_size(struct file *file, int64_t size)
{
    return change_size(file, size, "resize", truncate_to);
}

int file_preallocate(struct file *file, int64_t size)
{
    return change_size(file, size, "allocate space for", allocate_to);
}

/* Unlike fstat(), this knows the size of a block device. No access uses the descriptor's offset. */
int file_find_size(const struct file *file, int64_t *size)
{
    coherence_refresh_size(file);
    *size = TEMP_FAILURE_RETRY(lseek(file->descriptor, 0, SEEK_END));
    return file_failure(*size < 0 ? errno : 0, "find the size of", file->path);
}

int file_get_size(struct file *file, int64_t *size)
{
    progress_breathe();
    return file_find_size(file, size);
}

int file_sync(struct file *file)
{
    progress_breathe();
    int error = file_agree(file, file_failure(coherence_flush(file), "sync", file->path), "sync");
    coherence_refresh(file);
    return error;
}

int file_get_group(struct file *file, struct group **group)
{
    return comm_group(file->comm, group);
}

struct comm *file_comm(const struct file *file)
{
    return file->comm;
}

struct datatype *file_etype(const struct file *file)
{
    return file->view.etype;
}

int file_get_mode(struct file *file, int *mode)
{
    *mode = file->mode;
    return MPI_SUCCESS;
}

static int64_t hint_within(struct info *info, const char *key, int64_t current, int64_t least,
                           int64_t most)
{
    return smaller(larger(info_number(info, key, current), least), most);
}

int file_set_info(struct file *file, struct info *info)
{
    comm_assert_kinds(file->comm, info);
    file->gathers = info_flag(info, "collective_buffering", file->gathers);
    file->syncs_on_close = info_flag(info, "sync_on_close", file->syncs_on_close);
    file->chunk_bytes = hint_within(info, "cb_buffer_size", file->chunk_bytes, 64, GIB);
    file->gatherers = hint_within(info, "cb_nodes", file->gatherers, 1, file->comm->members.size);
    return MPI_SUCCESS;
}

int file_get_info(struct file *file, struct info **info)
{
    *info = info_new();
    info_set(*info, "filename", file->path); /* left out if it is too long for a value */
    info_set(*info, "collective_buffering", file->gathers ? "true" : "false");
    info_set(*info, "sync_on_close", file->syncs_on_close ? "true" : "false");
    info_set_number(*info, "cb_buffer_size", file->chunk_bytes);
    info_set_number(*info, "cb_nodes", file->gatherers);
    return comm_report_kinds(file->comm, *info);
}
