#include "comm/hardware.h"

#include "base/report.h"

#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "hwloc://"

enum { THREAD_LEVEL = HARDWARE_LEVELS - 1, MOST_CPUS = 8192 };

static const struct {
    const char *name;
    const char *cpu_list; /* under a CPU's folder in sysfs */
} levels[HARDWARE_LEVELS] = {
    {SCHEME "Machine", NULL},
    {SCHEME "Package", "topology/package_cpus_list"},
    {SCHEME "NUMANode", "node[0-9]*/cpulist"},
    {SCHEME "L3Cache", "cache/index3/shared_cpu_list"},
    {SCHEME "L2Cache", "cache/index2/shared_cpu_list"},
    {SCHEME "L1Cache", "cache/index0/shared_cpu_list"},
    {SCHEME "Core", "topology/core_cpus_list"},
    {SCHEME "PU", NULL},
};

const char *hardware_level_name(int level)
{
    return levels[level].name;
}

int hardware_level_named(const char *name)
{
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        if (strcasecmp(name, levels[level].name) == 0 ||
            strcasecmp(name, levels[level].name + strlen(SCHEME)) == 0)
            return level;
    return -1;
}

/* The list of the CPUs in `cpu`'s part, like "0-3,8-11", for the caller to free; or NULL. */
static char *read_cpu_list(int cpu, int level)
{
    char pattern[128];
    snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/%s", cpu,
             levels[level].cpu_list);
    glob_t found = {0};
    FILE *file = glob(pattern, 0, NULL, &found) == 0 ? fopen(found.gl_pathv[0], "re") : NULL;
    globfree(&found);
    if (!file)
        return NULL;
    char *list = NULL;
    size_t capacity = 0;
    if (getline(&list, &capacity, file) < 0) {
        free(list);
        list = NULL;
    }
    fclose(file);
    return list;
}

static void remove_listed(char *list, cpu_set_t *cpus, size_t bytes)
{
    do {
        long first = strtol(list, &list, 10);
        long last = *list == '-' ? strtol(list + 1, &list, 10) : first;
        for (long cpu = first; cpu <= last; cpu++)
            CPU_CLR_S((size_t)cpu, bytes, cpus);
    } while (*list++ == ',');
}

int hardware_part(int level)
{
    if (level == HARDWARE_HOST)
        return 0;
    cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof cpus, cpus) != 0)
        return MPI_UNDEFINED;
    int cpu = 0;
    while (!CPU_ISSET_S((size_t)cpu, sizeof cpus, cpus))
        cpu++;
    if (level == THREAD_LEVEL)
        return CPU_COUNT_S(sizeof cpus, cpus) == 1 ? cpu : MPI_UNDEFINED;
    char *list = read_cpu_list(cpu, level);
    if (!list)
        return MPI_UNDEFINED;
    int lowest = (int)strtol(list, NULL, 10);
    remove_listed(list, cpus, sizeof cpus);
    free(list);
    return CPU_COUNT_S(sizeof cpus, cpus) == 0 ? lowest : MPI_UNDEFINED;
}
