#include "memory/segment.h"

#include "base/descriptor.h"
#include "job/local_datagram.h"
#include "memory/passing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_BYTES = 40 };

/* Not getpid(): /proc may belong to an outer process-id namespace. 0 if it shows none of ours. */
static int32_t number_in_proc(void)
{
    char process[16] = "";
    return readlink("/proc/self", process, sizeof process - 1) < 0
               ? 0
               : (int32_t)strtol(process, NULL, 10);
}

static bool is_in_proc(const struct segment_name *name, char path[static PATH_BYTES])
{
    struct stat file;
    snprintf(path, PATH_BYTES, "/proc/%d/fd/%d", name->process, name->descriptor);
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && (uint32_t)file.st_ino == name->inode;
}

static int open_in_proc(const struct segment_name *name)
{
    char path[PATH_BYTES];
    /* Look first: opening some other file, such as a device, could have effects. */
    return is_in_proc(name, path) ? descriptor_keep(open(path, O_RDWR | O_CLOEXEC | O_NOCTTY)) : -1;
}

static void *map(int descriptor, size_t offset, size_t size)
{
    /* Huge pages are claimed with fallocate() by whoever allocates them, not by each mapping. */
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor,
                      (off_t)offset);
    return base == MAP_FAILED ? NULL : base;
}

bool segment_create(struct segment *segment, size_t size, unsigned flags)
{
    struct rlimit file_size; /* passing it would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    int descriptor = descriptor_keep(memfd_create("weft", MFD_CLOEXEC | flags));
    if (descriptor < 0)
        return false;
    struct stat file;
    struct segment_name name = {.process = number_in_proc(), .descriptor = descriptor};
    bool is_ready = fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 &&
                    TEMP_FAILURE_RETRY(ftruncate(descriptor, (off_t)size)) == 0 &&
                    fstat(descriptor, &file) == 0 && passing_sign(&name);
    void *base = is_ready ? map(descriptor, 0, size) : NULL;
    if (!base) {
        close_keeping_errno(descriptor);
        return false;
    }
    name.inode = (uint32_t)file.st_ino;
    *segment = (struct segment){base, size, name};
    return true;
}

void segment_destroy(struct segment *segment)
{
    munmap(segment->base, segment->size);
    if (segment->name.descriptor >= 0)
        close(segment->name.descriptor);
    segment->base = NULL;
}

void *segment_attach(const struct segment_name *name, size_t offset, size_t size)
{
    int descriptor = open_in_proc(name);
    if (descriptor < 0 && (descriptor = passing_ask(name)) < 0)
        return NULL;
    void *base = map(descriptor, offset, size);
    close_keeping_errno(descriptor);
    return base;
}

void *segment_map_whole(int descriptor, size_t *size)
{
    struct stat file;
    if (fstat(descriptor, &file))
        return NULL;
    *size = (size_t)file.st_size;
    return map(descriptor, 0, *size);
}

void *segment_attach_whole(const struct segment_name *name, size_t *size)
{
    int descriptor = open_in_proc(name);
    void *base = descriptor < 0 ? passing_inherit(name, size) : NULL;
    if (base)
        return base;
    if (descriptor < 0 && (descriptor = passing_ask(name)) < 0) {
        int error = errno;
        base = passing_inherit(name, size); /* the owner may have ended just now */
        errno = error;
        return base;
    }
    base = segment_map_whole(descriptor, size);
    close_keeping_errno(descriptor);
    return base;
}

bool segment_is_orphaned(const struct segment_name *name)
{
    char path[PATH_BYTES];
    if (is_in_proc(name, path))
        return false;
    int socket = local_datagram_connect(name->socket, 0);
    if (socket >= 0)
        close(socket);
    return socket < 0 && errno == ECONNREFUSED;
}
