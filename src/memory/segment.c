#include "memory/segment.h"

#include "base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_keeping_errno(int descriptor)
{
    int error = errno;
    close(descriptor);
    errno = error;
}

struct segment_name segment_name_of(int descriptor)
{
    /* Not getpid(): /proc may belong to an outer process-id namespace. */
    char process[16] = "";
    struct stat file = {0};
    if (readlink("/proc/self", process, sizeof process - 1) < 0 || fstat(descriptor, &file)) {
        report_if_short("cannot find shared memory in /proc");
        return (struct segment_name){.descriptor = descriptor};
    }
    return (struct segment_name){(int32_t)strtol(process, NULL, 10), descriptor, file.st_ino};
}

int segment_open(const struct segment_name *name)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process, name->descriptor);
    /* Look first: opening some other file, such as a device, could have effects. */
    if (stat(path, &file))
        return -1;
    if (file.st_ino != name->inode) {
        errno = ESTALE;
        return -1;
    }
    return open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
    int descriptor = memfd_create("weft", MFD_CLOEXEC | flags);
    if (descriptor < 0)
        return false;
    bool sized =
        fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 && ftruncate(descriptor, (off_t)size) == 0;
    void *base = sized ? map(descriptor, 0, size) : NULL;
    if (!base) {
        close_keeping_errno(descriptor);
        return false;
    }
    *segment = (struct segment){base, size, segment_name_of(descriptor)};
    return true;
}

void segment_destroy(struct segment *segment)
{
    munmap(segment->base, segment->size);
    close(segment->name.descriptor);
    segment->base = NULL;
}

void *segment_attach(const struct segment_name *name, size_t offset, size_t size)
{
    int descriptor = segment_open(name);
    if (descriptor < 0)
        return NULL;
    void *base = map(descriptor, offset, size);
    close_keeping_errno(descriptor);
    return base;
}
