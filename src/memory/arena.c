#include "memory/arena.h"

#include "base/allocate.h"
#include "base/report.h"
#include "memory/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* After <sys/mman.h>, which defines some of the same names only if they are new. */
#include <linux/memfd.h>

static bool strict_overcommit;
static uint64_t host_bytes;

static void survey_host(void)
{
    char mode = '0';
    int descriptor = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        strict_overcommit = read(descriptor, &mode, 1) == 1 && mode == '2';
        close(descriptor);
    }
    struct sysinfo host;
    host_bytes = sysinfo(&host) ? UINT64_MAX : (host.totalram + host.totalswap) * host.mem_unit;
}

/* The program's own memory need not fail with the limits on files. It is then only slower to send.
 */
static bool map_privately(struct segment *segment, size_t size)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *segment = (struct segment){base, size, {.descriptor = -1}};
    return base != MAP_FAILED;
}

struct arena *arena_create(size_t size, unsigned kind)
{
    static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
    pthread_once(&surveyed, survey_host);

    struct segment segment;
    if (!segment_create(&segment, size, kind & ARENA_HUGE ? MFD_HUGETLB | MFD_HUGE_2MB : 0) &&
        (kind != ARENA_COPIED_BY_FORK || !map_privately(&segment, size)))
        return NULL;
    struct arena *arena = allocate(1, sizeof *arena);
    *arena = (struct arena){.segment = segment, .kind = kind};
    return arena;
}

void arena_destroy(struct arena *arena)
{
    cache_forget(arena->segment.base, arena->segment.size);
    segment_destroy(&arena->segment);
    free(arena);
}

static bool change_pages(struct arena *arena, int mode, uintptr_t start, uintptr_t end)
{
    off_t offset = (off_t)(start - (uintptr_t)arena->segment.base);
    while (fallocate(arena->segment.name.descriptor, mode, offset, (off_t)(end - start)))
        if (errno != EINTR)
            return false;
    return true;
}

/* Ordinary pages come from no file system that could fill up, so unless the kernel accounts for
 * them strictly they are left to appear when touched, as malloc()'s do, on the toucher's NUMA node.
 */
bool arena_claim(struct arena *arena, uintptr_t start, uintptr_t end)
{
    if (end - start > host_bytes)
        return false;
    return !arena_has_file(arena) || !(arena->kind & ARENA_HUGE || strict_overcommit) ||
           change_pages(arena, 0, start, end);
}

void arena_give_back(struct arena *arena, uintptr_t start, uintptr_t end)
{
    size_t page = (size_t)getpagesize();
    start = round_up(start, page);
    end &= ~(page - 1);
    if (start >= end)
        return;
    cache_forget((void *)start, end - start);
    /* Other libraries' registration caches hear of this, and not of a hole in a file. */
    madvise((void *)start, end - start, MADV_DONTNEED);
    if (arena_has_file(arena))
        change_pages(arena, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end);
}

/* Holes are left out, so that pages which the parent never touched cost the child nothing. */
static bool copy_in_place(const struct segment *segment)
{
    int file = segment->name.descriptor;
    if (mmap(segment->base, segment->size, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        return false;
    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(file, at, SEEK_HOLE);
        ssize_t count = end < at ? -1
                                 : TEMP_FAILURE_RETRY(pread(file, (char *)segment->base + at,
                                                            (size_t)(end - at), at));
        if (count <= 0)
            return false;
        at += count;
    }
    return errno == ENXIO;
}

void arena_inherit(struct arena *arena)
{
    arena->is_inherited = true;
    if (!arena_has_file(arena))
        return;
    if (arena->kind & ARENA_COPIED_BY_FORK && !copy_in_place(&arena->segment)) {
        report_warning("a forked child cannot have its copy of the memory from MPI_Alloc_mem and "
                       "MPI_Win_allocate: %m. Start programs with posix_spawn(), which needs none");
        _exit(EXIT_FAILURE);
    }
    close(arena->segment.name.descriptor);
}
