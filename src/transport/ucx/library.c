#include "transport/ucx/library.h"

#include <dlfcn.h>
#include <stdio.h>

enum { OLDEST_MINOR = 13 };

struct libucp libucp;

const char *libucp_load(void)
{
    static char reason[256];
    void *library = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(reason, sizeof reason, "%s; install UCX", dlerror());
        return reason;
    }
#define LOOK_UP(name) libucp.name = dlsym(library, "ucp_" #name);
    UCP_FUNCTIONS(LOOK_UP)
    libucp.status_string = dlsym(library, "ucs_status_string");
    if (!libucp.get_version)
        return "the file named libucp.so.0 is not UCX";
    unsigned release = 0;
    libucp.get_version(&libucp.major, &libucp.minor, &release);
    if (libucp.major > 1 || libucp.minor >= OLDEST_MINOR)
        return NULL;
    snprintf(reason, sizeof reason, "UCX %u.%u is too old; install 1.%d or later", libucp.major,
             libucp.minor, OLDEST_MINOR);
    return reason;
}
