#include "memory/xpmem.h"

#include "base/descriptor.h"
#include "base/hash.h"
#include "base/settings.h"
#include "job/local_socket.h"
#include "memory/arena.h"
#include "memory/cache.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

/* libxpmem's interface. */
enum { READ_AND_WRITE = 2, BY_FILE_MODE = 1 };

struct xpmem_offset {
    int64_t permit;
    off_t offset;
};

static struct {
    int64_t (*make)(void *start, size_t size, int permit_type, void *permit_value);
    int64_t (*get)(int64_t segment, int flags, int permit_type, void *permit_value);
    void *(*attach)(struct xpmem_offset start, size_t size, void *at);
    int (*detach)(void *mapping);
    int (*release)(int64_t permit);
} xpmem;

static struct xpmem_place own;
static const char *obstacle;

static const char *offer_own_memory(void)
{
    if (access("/dev/xpmem", R_OK | W_OK) != 0)
        return errno == ENOENT ? "the kernel module is not loaded" : "/dev/xpmem is not writable";
    if (settings.single_copy == SETTING_OFF)
        return "WEFT_SINGLE_COPY is off";
    if (settings.fault_tolerance)
        return "reading a peer that has died would raise SIGBUS, and this job must survive that";
    /* The module would let in any process of the same user. */
    if (prctl(PR_GET_DUMPABLE) != 1)
        return "this process keeps debuggers out of its memory";
    void *library = dlopen("libxpmem.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!library || !(xpmem.make = dlsym(library, "xpmem_make")))
        return "libxpmem.so.0 is missing; install it, or add its folder to LD_LIBRARY_PATH";
    xpmem.get = dlsym(library, "xpmem_get");
    xpmem.attach = dlsym(library, "xpmem_attach");
    xpmem.detach = dlsym(library, "xpmem_detach");
    xpmem.release = dlsym(library, "xpmem_release");
    random_fill(&own.owner, sizeof own.owner);
    unsigned held = standard_streams_hold();
    own.segment = xpmem.make(NULL, SIZE_MAX, BY_FILE_MODE, (void *)0600);
    standard_streams_release(held);
    return own.segment > 0 ? NULL : "the kernel module refuses this process";
}

static void open_once(void)
{
    obstacle = offer_own_memory();
}

const char *xpmem_obstacle(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return obstacle;
}

/* A peer that touched what the kernel cannot pin, such as a device's memory, would get SIGBUS. */
static bool can_be_pinned(const void *memory)
{
    char byte;
    struct iovec to = {&byte, 1}, from = {(void *)memory, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

bool xpmem_locate(const void *memory, struct xpmem_place *place)
{
    if (xpmem_obstacle() || !can_be_pinned(memory))
        return false;
    *place = (struct xpmem_place){own.segment, own.owner, (uintptr_t)memory};
    return true;
}

/* An entry's `generation` holds its permit. */
static bool map(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    (void)registrar;
    const struct xpmem_place *place = context;
    int64_t permit = xpmem.get(place->segment, READ_AND_WRITE, BY_FILE_MODE, NULL);
    if (permit < 0)
        return false;
    entry->generation = (uint64_t)permit;
    entry->handle = xpmem.attach((struct xpmem_offset){permit, (off_t)entry->range.start},
                                 entry->range.end - entry->range.start, NULL);
    if (entry->handle == MAP_FAILED)
        xpmem.release(permit);
    return entry->handle != MAP_FAILED;
}

static void unmap(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    xpmem.detach(entry->handle);
    xpmem.release((int64_t)entry->generation);
}

static struct registrar mapper = {.create = map, .destroy = unmap};

/* An address space ends a little below a power of two, and a mapping must not pass that. */
static uintptr_t end_of_range(uintptr_t end)
{
    uintptr_t aligned = round_up(end, HUGE_PAGE);
    return aligned & (aligned - 1) ? aligned : round_up(end, (size_t)getpagesize());
}

void *xpmem_map(const struct xpmem_place *place, size_t length, struct attachment **attachment)
{
    if (xpmem_obstacle())
        return NULL;
    struct cache_entry *entry = cache_acquire_in(
        &mapper, hash_mix(place->owner, (uint64_t)place->segment) | 1,
        place->address & ~(uint64_t)(HUGE_PAGE - 1), end_of_range(place->address + length), place);
    *attachment = (struct attachment *)entry;
    return entry ? (char *)entry->handle + (place->address - entry->range.start) : NULL;
}
