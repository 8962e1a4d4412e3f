#include "base/report.h"
#include "file/state.h"

#include <errno.h>
#include <string.h>

static const struct {
    int number, error_class;
    const char *remedy;
} causes[] = {
    {ENOENT, MPI_ERR_NO_SUCH_FILE, "; check the path, and that a new file has MPI_MODE_CREATE"},
    {EEXIST, MPI_ERR_FILE_EXISTS, "; remove it, or open it without MPI_MODE_EXCL"},
    {EACCES, MPI_ERR_ACCESS, "; check the permissions of the file and its folders"},
    {EPERM, MPI_ERR_ACCESS, ""},
    {EROFS, MPI_ERR_READ_ONLY, ""},
    {ENOSPC, MPI_ERR_NO_SPACE, "; free some space, or use another file system"},
    {EDQUOT, MPI_ERR_QUOTA, "; free some space, or have the quota raised"},
    {EBUSY, MPI_ERR_FILE_IN_USE, ""},
    {ETXTBSY, MPI_ERR_FILE_IN_USE, ""},
    {EISDIR, MPI_ERR_BAD_FILE, ""},
    {ENOTDIR, MPI_ERR_BAD_FILE, ""},
    {ELOOP, MPI_ERR_BAD_FILE, ""},
    {ENAMETOOLONG, MPI_ERR_BAD_FILE, ""},
    {ENOMEM, MPI_ERR_NO_MEM, ""},
    {EMFILE, MPI_ERR_IO, "; close some files, or raise the limit with ulimit -n"},
};

int file_failure(int number, const char *verb, const char *path)
{
    if (!number)
        return MPI_SUCCESS;
    size_t i = 0;
    while (i < COUNT_OF(causes) && causes[i].number != number)
        i++;
    bool known = i < COUNT_OF(causes);
    return FAIL(known ? causes[i].error_class : MPI_ERR_IO, "cannot %s \"%s\": %s%s", verb, path,
                strerror(number), known ? causes[i].remedy : "");
}

int file_agree_on(const struct file *file, int error, const char *verb, const char *name,
                  int64_t value)
{
    int64_t greatest[] = {error ? (int64_t)file_rank(file) << 32 | error : 0, value, ~value};
    int failure =
        collective_allreduce(&file->comm->collective, greatest, COUNT_OF(greatest), NUMBER_MPI_MAX);
    if (error || failure)
        return error ? error : failure;
    if (greatest[0])
        return FAIL((int)(greatest[0] & INT32_MAX), "rank %d could not %s \"%s\"",
                    (int)(greatest[0] >> 32), verb, file->path);
    if (greatest[1] != ~greatest[2])
        return FAIL(MPI_ERR_NOT_SAME, "cannot %s \"%s\": %s must be the same on all ranks", verb,
                    file->path, name);
    return MPI_SUCCESS;
}

int file_agree(const struct file *file, int error, const char *verb)
{
    return file_agree_on(file, error, verb, "", 0);
}

int file_check_seekable(const struct file *file)
{
    if (!(file->mode & MPI_MODE_SEQUENTIAL))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                "\"%s\" was opened with MPI_MODE_SEQUENTIAL, which allows only shared and ordered "
                "reads and writes",
                file->path);
}

int file_check_writable(const struct file *file)
{
    if (!(file->mode & MPI_MODE_RDONLY))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_READ_ONLY,
                "\"%s\" was opened with MPI_MODE_RDONLY; open it with MPI_MODE_RDWR to change it",
                file->path);
}
