#include "hardware/topology.h"

#include "base/allocate.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WEFT_HWLOC
#include <dlfcn.h>
#include <hwloc.h>
#include <sys/single_threaded.h>
#endif

static void add_processor(struct topology *topology, int number)
{
    struct processor *processor = &topology->processors[topology->count++];
    processor->number = number;
    for (int level = 0; level < LEVELS; level++)
        processor->part[level] = NO_PART;
}

/* Turns any names of parts into counts, and supplies the levels that every host has. */
static void number_parts(struct topology *topology)
{
    for (int level = LEVEL_THREAD; level < LEVELS; level++) {
        int last = NO_PART;
        for (int i = 0, count = 0; i < topology->count; i++) {
            int *part = &topology->processors[i].part[level];
            if (*part == NO_PART && level <= LEVEL_CORE)
                *part = PROCESSOR_LIMIT + i;
            else if (*part == NO_PART && level >= LEVEL_NUMA)
                *part = PROCESSOR_LIMIT;
            count += *part != last && *part != NO_PART;
            last = *part;
            *part = last == NO_PART ? NO_PART : count - 1;
        }
    }
}

bool topology_read_list(char *path, struct processors *mask)
{
    char text[4 * PROCESSOR_LIMIT];
    bool good = read_kernel_file(path, text, sizeof text);
    free(path);
    *mask = (struct processors){0};
    if (good)
        text[strcspn(text, "\n")] = '\0';
    return good && processor_list_parse(text, mask);
}

/* A part is named by its first processor, so that one file is read for each. */
static void mark_part(struct topology *topology, enum level level, char *path)
{
    struct processors mask;
    int name = NO_PART;
    for (int i = topology_read_list(path, &mask) ? 0 : topology->count; i < topology->count; i++) {
        struct processor *processor = &topology->processors[i];
        if (processors_have(&mask, processor->number))
            processor->part[level] = name = name == NO_PART ? processor->number : name;
    }
}

static int compare_processors(const void *first, const void *second)
{
    const struct processor *a = first;
    const struct processor *b = second;
    for (int level = LEVEL_SOCKET; level > LEVEL_THREAD; level--)
        if (a->part[level] != b->part[level])
            return a->part[level] - b->part[level];
    return a->number - b->number;
}

struct topology topology_from_kernel(const char *root, const struct processors *allowed,
                                     bool with_small_caches)
{
    static const char *const FILES[LEVELS] = {[LEVEL_CORE] = "topology/thread_siblings_list",
                                              [LEVEL_L1] = "cache/index0/shared_cpu_list",
                                              [LEVEL_L2] = "cache/index2/shared_cpu_list",
                                              [LEVEL_L3] = "cache/index3/shared_cpu_list",
                                              [LEVEL_SOCKET] = "topology/core_siblings_list"};
    struct topology topology = {
        allocate((size_t)processors_count(allowed), sizeof(struct processor)), 0};
    for (int number = 0; number < PROCESSOR_LIMIT; number++)
        if (processors_have(allowed, number))
            add_processor(&topology, number);
    for (enum level level = LEVEL_CORE; level < LEVELS; level++) {
        bool is_wanted =
            FILES[level] && (with_small_caches || level == LEVEL_CORE || level > LEVEL_L2);
        for (int i = 0; is_wanted && i < topology.count; i++)
            if (topology.processors[i].part[level] == NO_PART)
                mark_part(&topology, level,
                          text_format("%s/cpu/cpu%d/%s", root, topology.processors[i].number,
                                      FILES[level]));
    }
    struct processors nodes;
    topology_read_list(text_format("%s/node/has_cpu", root), &nodes);
    for (int node = 0; node < PROCESSOR_LIMIT; node++)
        if (processors_have(&nodes, node))
            mark_part(&topology, LEVEL_NUMA, text_format("%s/node/node%d/cpulist", root, node));
    qsort(topology.processors, (size_t)topology.count, sizeof(struct processor),
          compare_processors);
    number_parts(&topology);
    return topology;
}

#ifdef WEFT_HWLOC
/* hwloc takes longer to load than a small job takes to run, so it is loaded only here. */
#define HWLOC(function) ((__typeof__(function) *)dlsym(library, #function))

static hwloc_topology_t open_hwloc(void *library)
{
    hwloc_topology_t topology = NULL;
    /* The plugins only find devices. Children must not inherit the variable. */
    bool hides_plugins = __libc_single_threaded && !getenv("HWLOC_PLUGINS_PATH");
    if (hides_plugins)
        setenv("HWLOC_PLUGINS_PATH", "", 0);
    int error = HWLOC(hwloc_topology_init)(&topology);
    if (hides_plugins)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (error)
        return NULL;
    HWLOC(hwloc_topology_set_io_types_filter)(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (HWLOC(hwloc_topology_load)(topology) == 0)
        return topology;
    HWLOC(hwloc_topology_destroy)(topology);
    return NULL;
}

static void describe(struct processor *processor, hwloc_obj_t object)
{
    static const hwloc_obj_type_t TYPES[LEVELS] = {[LEVEL_CORE] = HWLOC_OBJ_CORE,
                                                   [LEVEL_L1] = HWLOC_OBJ_L1CACHE,
                                                   [LEVEL_L2] = HWLOC_OBJ_L2CACHE,
                                                   [LEVEL_L3] = HWLOC_OBJ_L3CACHE,
                                                   [LEVEL_SOCKET] = HWLOC_OBJ_PACKAGE};
    for (; object; object = object->parent) {
        for (int level = LEVEL_CORE; level < LEVEL_HOST; level++)
            if (level != LEVEL_NUMA && object->type == TYPES[level])
                processor->part[level] = (int)object->logical_index;
        /* High-bandwidth and CXL memory are further NUMA nodes beside the first, or above it. */
        if (object->memory_arity && processor->part[LEVEL_NUMA] == NO_PART)
            processor->part[LEVEL_NUMA] = (int)object->memory_first_child->logical_index;
    }
}

static struct topology from_hwloc(bool *is_this_host)
{
    struct topology topology = {0};
    void *library = dlopen("libhwloc.so.15", RTLD_LAZY);
    hwloc_topology_t source = library ? open_hwloc(library) : NULL;
    if (!source)
        return topology;
    *is_this_host = HWLOC(hwloc_topology_is_thissystem)(source);
    int depth = HWLOC(hwloc_get_type_depth)(source, HWLOC_OBJ_PU);
    topology.processors =
        allocate(HWLOC(hwloc_get_nbobjs_by_depth)(source, depth), sizeof(struct processor));
    for (hwloc_obj_t thread = HWLOC(hwloc_get_obj_by_depth)(source, depth, 0); thread;
         thread = thread->next_cousin) {
        if (thread->os_index >= PROCESSOR_LIMIT)
            continue;
        add_processor(&topology, (int)thread->os_index);
        describe(&topology.processors[topology.count - 1], thread);
    }
    HWLOC(hwloc_topology_destroy)(source);
    number_parts(&topology);
    return topology;
}
#else
static struct topology from_hwloc(bool *is_this_host)
{
    *is_this_host = true;
    return (struct topology){0};
}
#endif

bool topology_is_described(void)
{
    return getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE") || getenv("HWLOC_FSROOT");
}

struct topology topology_load(bool in_full, bool only_looking)
{
    struct processors allowed;
    cores_allowed(&allowed);
    bool is_this_host = true;
    struct topology whole =
        in_full || topology_is_described() ? from_hwloc(&is_this_host) : (struct topology){0};
    if (whole.count && !is_this_host && only_looking)
        return whole;
    struct topology topology = topology_within(&whole, &allowed);
    free(whole.processors);
    if (topology.count)
        return topology;
    free(topology.processors);
    return topology_from_kernel(KERNEL_ROOT, &allowed, in_full);
}

struct topology topology_of_host(void)
{
    bool is_this_host;
    struct topology described =
        topology_is_described() ? from_hwloc(&is_this_host) : (struct topology){0};
    if (described.count)
        return described;
    struct processors online;
    if (!topology_read_list(duplicate_text(KERNEL_ROOT "/cpu/online"), &online))
        cores_allowed(&online);
    return topology_from_kernel(KERNEL_ROOT, &online, true);
}

int topology_part_holding(const struct topology *topology, enum level level,
                          const struct processors *mask)
{
    int part = NO_PART;
    for (int i = 0; i < topology->count; i++) {
        const struct processor *processor = &topology->processors[i];
        if (!processors_have(mask, processor->number))
            continue;
        if (processor->part[level] == NO_PART ||
            (part != NO_PART && part != processor->part[level]))
            return NO_PART;
        part = processor->part[level];
    }
    for (int i = 0; part != NO_PART; i++)
        if (topology->processors[i].part[level] == part)
            return topology->processors[i].number;
    return NO_PART;
}

struct processors topology_mask(const struct topology *topology)
{
    struct processors mask = {0};
    for (int i = 0; i < topology->count; i++)
        processors_add(&mask, topology->processors[i].number);
    return mask;
}

struct topology topology_within(const struct topology *topology, const struct processors *mask)
{
    struct topology kept = {allocate((size_t)topology->count + 1, sizeof(struct processor)), 0};
    for (int i = 0; i < topology->count; i++)
        if (processors_have(mask, topology->processors[i].number))
            kept.processors[kept.count++] = topology->processors[i];
    return kept;
}

struct parts topology_parts(const struct topology *topology, enum level level)
{
    size_t room = (size_t)topology->count + 1;
    struct parts parts = {0, allocate(room, sizeof(int)), allocate(room, sizeof(int))};
    for (int i = 0; i < topology->count; i++) {
        int part = topology->processors[i].part[level];
        if (part == NO_PART) {
            parts.count = 0;
            break;
        }
        if (!i || part != topology->processors[i - 1].part[level])
            parts.starts[parts.count++] = i;
        parts.part_at[i] = parts.count - 1;
    }
    parts.starts[parts.count] = topology->count;
    return parts;
}

void parts_free(struct parts *parts)
{
    free(parts->starts);
    free(parts->part_at);
}

int topology_count(const struct topology *topology, enum level level)
{
    struct parts parts = topology_parts(topology, level);
    parts_free(&parts);
    return parts.count;
}

void parts_add_to(const struct parts *parts, int index, const struct topology *topology,
                  struct processors *mask)
{
    for (int i = parts->starts[index]; i < parts->starts[index + 1]; i++)
        processors_add(mask, topology->processors[i].number);
}

const char *level_name(enum level level)
{
    static const char *const NAMES[LEVELS] = {"part",      "hardware thread", "core",
                                              "L1 cache",  "L2 cache",        "L3 cache",
                                              "NUMA node", "socket",          "host"};
    return NAMES[level];
}
