#include "comm/hardware.h"

#include "base/report.h"
#include "hardware/topology.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "hwloc://"

_Static_assert(LEVEL_HOST - (HARDWARE_LEVELS - 1) == LEVEL_THREAD, "these levels count downwards");

static const char *const NAMES[HARDWARE_LEVELS] = {
    SCHEME "Machine", SCHEME "Package", SCHEME "NUMANode", SCHEME "L3Cache",
    SCHEME "L2Cache", SCHEME "L1Cache", SCHEME "Core",     SCHEME "PU"};

const char *hardware_level_name(int level)
{
    return NAMES[level];
}

int hardware_level_named(const char *name)
{
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        if (strcasecmp(name, NAMES[level]) == 0 ||
            strcasecmp(name, NAMES[level] + strlen(SCHEME)) == 0)
            return level;
    return -1;
}

void hardware_parts(int parts[static HARDWARE_LEVELS])
{
    struct topology host = topology_of_host();
    struct processors allowed;
    cores_allowed(&allowed);
    for (int level = 0; level < HARDWARE_LEVELS; level++) {
        int part = topology_part_holding(&host, (enum level)(LEVEL_HOST - level), &allowed);
        parts[level] = level == HARDWARE_HOST ? 0 : part == NO_PART ? MPI_UNDEFINED : part;
    }
    free(host.processors);
}

int hardware_part(int level)
{
    int parts[HARDWARE_LEVELS] = {0};
    if (level != HARDWARE_HOST)
        hardware_parts(parts);
    return parts[level];
}
