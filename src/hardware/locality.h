/* Where on its host a process is bound. It is never where the process happens to run. */
#pragma once

#include "base/compiler.h"

enum { LOCALITY_SOCKET, LOCALITY_NUMA, LOCALITY_L3, LOCALITY_LEVELS };

struct locality {
    /* Each is named by its first processor, or is -1 if the process may run in several. */
    int16_t parts[LOCALITY_LEVELS];
    bool host_has_several_nodes;
};

/* Looks once, in a few of the kernel's files. */
struct locality locality_here(void);
