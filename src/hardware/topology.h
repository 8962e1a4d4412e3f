/* A host's processors, and the parts that hold them. Tests describe other hosts through hwloc. */
#pragma once

#include "hardware/cores.h"

#define KERNEL_ROOT "/sys/devices/system"

enum level {
    LEVEL_UNSAID,
    LEVEL_THREAD,
    LEVEL_CORE,
    LEVEL_L1,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_NUMA, /* of those that hold a processor, the smallest; memory alone makes none */
    LEVEL_SOCKET,
    LEVEL_HOST,
    LEVELS
};

enum { NO_PART = -1 };

struct processor {
    int number;       /* the kernel's */
    int part[LEVELS]; /* of each level, counted from 0 over the host; or NO_PART */
};

/* Processors that share a part are next to each other. A processor's index is its position. */
struct topology {
    struct processor *processors;
    int count;
};

/* The parts of one level. Part i has the positions from starts[i] up to starts[i + 1]. */
struct parts {
    int count;
    int *starts;
    int *part_at; /* for each position */
};

/* Whether hwloc's variables describe a host, such as HWLOC_SYNTHETIC does. */
bool topology_is_described(void);

/* What this process may use. With `in_full` it comes from hwloc. Without, the L1 and L2 caches may
 * be missing, and it is many times quicker. If `only_looking`, a described host is whole, whatever
 * this process may use. */
struct topology topology_load(bool in_full, bool only_looking);

/* Reads one of the kernel's lists of processors or nodes, and frees `path`. */
bool topology_read_list(char *path, struct processors *mask);

/* What the kernel says under `root`, which is /sys/devices/system. */
struct topology topology_from_kernel(const char *root, const struct processors *allowed,
                                     bool with_small_caches);

/* All of this host, whatever this process may use. */
struct topology topology_of_host(void);

/* The one part at `level` that holds all of `mask`, named by its first processor; or NO_PART. */
int topology_part_holding(const struct topology *topology, enum level level,
                          const struct processors *mask);

struct processors topology_mask(const struct topology *topology);

/* A copy with only the processors in `mask`. */
struct topology topology_within(const struct topology *topology, const struct processors *mask);

/* The count is 0 if some processor is in no such part. */
struct parts topology_parts(const struct topology *topology, enum level level);
void parts_free(struct parts *parts);
int topology_count(const struct topology *topology, enum level level);

/* Adds the processors of part `index`. */
void parts_add_to(const struct parts *parts, int index, const struct topology *topology,
                  struct processors *mask);

/* Such as "L3 cache". */
const char *level_name(enum level level);
