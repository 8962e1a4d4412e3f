#include "memory/arena.h"

#include "base/allocate.h"
#include "memory/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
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

struct arena *arena_create(size_t size, bool huge)
{
    static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
    pthread_once(&surveyed, survey_host);

    struct rlimit file_size; /* passing it would raise SIGXFSZ */
    struct segment segment;
    if ((getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur) ||
        !segment_create(&segment, size, huge ? MFD_HUGETLB | MFD_HUGE_2MB : 0))
        return NULL;
    struct arena *arena = allocate(1, sizeof *arena);
    *arena = (struct arena){.segment = segment, .huge = huge};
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
    return !(arena->huge || strict_overcommit) || change_pages(arena, 0, start, end);
}

void arena_give_back(struct arena *arena, uintptr_t start, uintptr_t end)
{
    size_t page = (size_t)getpagesize();
    start = round_up(start, page);
    end &= ~(page - 1);
    if (start >= end)
        return;
    cache_forget((void *)start, end - start);
    change_pages(arena, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end);
}
