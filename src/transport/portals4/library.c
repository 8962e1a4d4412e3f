#include "transport/portals4/library.h"

#include <dlfcn.h>
#include <stdio.h>

struct libportals libportals;

const char *libportals_load(void)
{
    static char reason[256];
    void *library = dlopen("libportals.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(reason, sizeof reason, "%s; add its folder to LD_LIBRARY_PATH", dlerror());
        return reason;
    }
#define LOOK_UP(name) libportals.name = dlsym(library, "Ptl" #name);
    PORTALS_FUNCTIONS(LOOK_UP)
    libportals.runs_on_udp = dlsym(library, "ev_run") && !dlsym(library, "ibv_get_device_list");
    return libportals.Init ? NULL : "the file named libportals.so.4 is not Portals 4";
}
