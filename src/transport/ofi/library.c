#include "transport/ofi/library.h"

#include "base/allocate.h"
#include "hardware/devices.h"
#include "job/job.h"
#include "memory/watch.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { USUAL_UNIVERSE = 1024, LEAST_UNIVERSE = 64 };

static const char shared_receives[] = "FI_OFI_RXM_USE_SRX";

struct libfabric libfabric;
static void *library;

static struct variable_default defaults[8];
static size_t default_count;
static bool chose_shared_receives;

static void prefer(const char *name, const char *value)
{
    defaults[default_count++] = (struct variable_default){name, value};
}

/* cxi, opx and efa register message buffers by themselves, through libfabric's cache, and opx does
 * not open without a monitor of unmapping. For the others that cache would only sit under ours,
 * unless ours cannot watch memory here. Left to itself, it watches by patching libc. */
static void choose_cache(unsigned devices)
{
    const char *monitor = getenv("FI_MR_CACHE_MONITOR"), *count = getenv("FI_MR_CACHE_MAX_COUNT");
    bool is_needed = devices & (DEVICE_SLINGSHOT | DEVICE_OMNI_PATH | DEVICE_EFA);
    bool is_declined = (monitor && !strcmp(monitor, "disabled")) || (count && !strcmp(count, "0"));
    bool needs_no_patch = devices && watch_is_open_to_libraries();
    libfabric.has_cache =
        !is_declined && (is_needed || monitor || (needs_no_patch && !watch_is_possible()));
    if (!libfabric.has_cache && !is_needed) {
        prefer("FI_MR_CACHE_MAX_COUNT", "0");
        prefer("FI_MR_CACHE_MONITOR", "disabled");
    } else if (needs_no_patch && access("/dev/kdreg2", F_OK) != 0) {
        prefer("FI_MR_CACHE_MONITOR", "userfaultfd");
    }
}

/* ofi_rxm sizes its completion queue by the universe. With one receive queue for all peers, that
 * need not follow the job, and a peer costs no pinned buffers. */
static void choose_sizes(unsigned devices)
{
    static char text[16];
    int64_t universe = larger(job.size, USUAL_UNIVERSE);
    if (devices == DEVICE_VERBS) {
        universe = smaller(larger(job.size, LEAST_UNIVERSE), USUAL_UNIVERSE);
        chose_shared_receives = !getenv(shared_receives);
        prefer(shared_receives, "1");
        prefer("FI_OFI_RXM_MSG_RX_SIZE", "256");
    }
    snprintf(text, sizeof text, "%d", (int)universe);
    prefer("FI_UNIVERSE_SIZE", text);
}

struct guest libfabric_enter(unsigned devices)
{
    default_count = 0;
    chose_shared_receives = false;
    prefer("IPATH_NO_BACKTRACE", "1"); /* or providers install signal handlers */
    prefer("HFI_NO_BACKTRACE", "1");
    choose_cache(devices);
    choose_sizes(devices);
    return guest_enter(defaults, default_count);
}

bool libfabric_stop_sharing_receives(void)
{
    const char *universe = getenv("FI_UNIVERSE_SIZE");
    if (!chose_shared_receives || !universe || strtol(universe, NULL, 10) < job.size)
        return false;
    variable_set(shared_receives, "0");
    return true;
}

/* From Linux 5.12, and in older kernels that rdma-core knows of, fork() copies pinned pages for the
 * child. rdma-core also knows whether the user has asked it to keep them from children. */
static bool pinned_pages_survive_fork(void)
{
    struct utsname system;
    int (*fork_status)(void) = dlsym(library, "ibv_is_fork_initialized");
    return (!uname(&system) && strverscmp(system.release, "5.12") >= 0) ||
           (fork_status && fork_status());
}

const char *libfabric_load(void)
{
    static char reason[256];
    if (libfabric.getinfo)
        return NULL;
    if (!(library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL))) {
        snprintf(reason, sizeof reason, "%s; install libfabric", dlerror());
        return reason;
    }
    __typeof__(fi_version) *version = dlsym(library, "fi_version");
    if (!version)
        return "the file named libfabric.so.1 is not libfabric";
    /* Below 1.18, efa emulates reads on its older devices. */
    libfabric.version = (uint32_t)smaller(version(), FI_VERSION(1, 18));
    libfabric.getinfo = dlsym(library, "fi_getinfo");
    libfabric.dupinfo = dlsym(library, "fi_dupinfo");
    libfabric.freeinfo = dlsym(library, "fi_freeinfo");
    libfabric.fabric = dlsym(library, "fi_fabric");
    libfabric.strerror = dlsym(library, "fi_strerror");
    libfabric.is_fork_safe = pinned_pages_survive_fork();
    return NULL;
}
