/* MPI's consistency on file systems whose clients cache with no word to each other, such as NFS.
 *
 * Such a client writes back whole pages, and with them its stale copy of a neighbour's bytes. So a
 * writable file bypasses the cache with O_DIRECT, which needs no alignment there. What does go
 * through the cache is dropped wherever MPI says that others' writes become visible. */
#include "base/allocate.h"
#include "file/state.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Lustre, GPFS and Ceph keep their clients' caches coherent, and so are not here. */
static bool has_client_cache(int descriptor)
{
    static const uint32_t types[] = {
        0x00006969, /* NFS */
        0x65735546, /* FUSE, and so sshfs and virtiofs */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x01021997, /* 9P */
        0x5346414f, /* OpenAFS */
        0x6b414653, /* kAFS */
        0x19830326, /* BeeGFS */
        0x20030528, /* OrangeFS */
        0x786f4256, /* VirtualBox's shared folders */
    };
    struct statfs system;
    if (TEMP_FAILURE_RETRY(fstatfs(descriptor, &system)) != 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

static bool ask_server(int descriptor, const char *path)
{
    struct statx unused;
    return TEMP_FAILURE_RETRY(statx(descriptor, path, AT_STATX_FORCE_SYNC | AT_EMPTY_PATH,
                                    STATX_SIZE | STATX_MTIME, &unused)) == 0;
}

/* A client trusts the names that it has cached, even absent ones, until their folder changes. */
void coherence_refresh_folder(const char *path)
{
    char *copy = duplicate_text(path);
    const char *folder = dirname(copy);
    if (!ask_server(AT_FDCWD, folder) && errno == ENOENT && strlen(folder) < strlen(path)) {
        coherence_refresh_folder(folder);
        ask_server(AT_FDCWD, folder);
    }
    free(copy);
}

void coherence_open(struct file *file)
{
    file->has_client_cache = has_client_cache(file->descriptor);
    bool is_sole_user = file->mode & MPI_MODE_UNIQUE_OPEN && file->comm->members.size == 1;
    if (file->has_client_cache && !(file->mode & MPI_MODE_RDONLY) && !is_sole_user)
        fcntl(file->descriptor, F_SETFL, O_DIRECT);
    coherence_refresh(file);
}

/* Some servers want direct accesses aligned. */
bool coherence_give_up_direct(int descriptor)
{
    return fcntl(descriptor, F_GETFL) & O_DIRECT && fcntl(descriptor, F_SETFL, 0) == 0;
}

void coherence_refresh_size(const struct file *file)
{
    if (file->has_client_cache)
        ask_server(file->descriptor, "");
}

/* The time of the last change may be too coarse to tell the client that its pages are stale. */
void coherence_refresh(const struct file *file)
{
    coherence_refresh_size(file);
    if (file->has_client_cache)
        posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

int coherence_flush(struct file *file)
{
    if (file->mode & MPI_MODE_RDONLY)
        return 0;
    file->unsynced = false;
    /* EINVAL means a device, such as /dev/null, that has nothing to flush. */
    return TEMP_FAILURE_RETRY(fsync(file->descriptor)) && errno != EINVAL ? errno : 0;
}
