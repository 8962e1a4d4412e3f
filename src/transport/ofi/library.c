#include "transport/ofi/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

struct libfabric libfabric;

/* Left alone, its providers install signal handlers, and patch libc's mmap for a registration cache
 * that would only sit under ours. A user's own value stands. */
static struct {
    const char *name, *value;
    bool is_ours;
} variables[] = {
    {.name = "IPATH_NO_BACKTRACE", .value = "1"},
    {.name = "HFI_NO_BACKTRACE", .value = "1"},
    {.name = "FI_MR_CACHE_MAX_COUNT", .value = "0"},
    {.name = "FI_MR_CACHE_MONITOR", .value = "disabled"},
};

void libfabric_set_environment(void)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        variables[i].is_ours = !getenv(variables[i].name);
        setenv(variables[i].name, variables[i].value, false);
    }
}

void libfabric_restore_environment(void)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (variables[i].is_ours)
            unsetenv(variables[i].name);
}

bool host_has_rdma(void)
{
    glob_t devices;
    bool found = !glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE | GLOB_NOSORT, NULL, &devices);
    globfree(&devices);
    return found;
}

const char *libfabric_load(void)
{
    static char reason[256];
    if (libfabric.getinfo)
        return NULL;
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(reason, sizeof reason, "%s; install libfabric", dlerror());
        return reason;
    }
    libfabric = (struct libfabric){
        .getinfo = dlsym(library, "fi_getinfo"),
        .dupinfo = dlsym(library, "fi_dupinfo"),
        .freeinfo = dlsym(library, "fi_freeinfo"),
        .fabric = dlsym(library, "fi_fabric"),
        .strerror = dlsym(library, "fi_strerror"),
    };
    return libfabric.getinfo ? NULL : "the file named libfabric.so.1 is not libfabric";
}
