#include "tools/mpiexec/binding.h"

#include "base/report.h"
#include "job/cores.h"
#include "tools/mpiexec/output.h"

#include <stdio.h>

#ifdef WEFT_HWLOC
#include <dlfcn.h>
#include <hwloc.h>
#endif

enum { MOST_THREADS_PER_CORE = 8 };

/* Objects of one kind, such as cores, with neighbours next to each other. */
struct places {
    cpu_set_t *masks;
    int count;
};

static void add_place(struct places *places, const cpu_set_t *mask)
{
    if (!CPU_COUNT(mask))
        return;
    places->masks = reallocate(places->masks, (size_t)places->count + 1, sizeof *mask);
    places->masks[places->count++] = *mask;
}

static struct places processors_by_number(const cpu_set_t *allowed)
{
    struct places places = {0};
    for (size_t i = 0; i < CPU_SETSIZE; i++) {
        cpu_set_t mask;
        CPU_ZERO(&mask);
        CPU_SET(i, &mask);
        if (CPU_ISSET(i, allowed))
            add_place(&places, &mask);
    }
    return places;
}

#ifdef WEFT_HWLOC
/* hwloc takes longer to load than a small job takes to run, so it is loaded only here. */
#define HWLOC(function) ((__typeof__(function) *)dlsym(library, #function))

static hwloc_topology_t load_topology(void *library)
{
    hwloc_topology_t topology = NULL;
    /* The plugins only find devices. The ranks must not inherit the variable. */
    bool chosen = getenv("HWLOC_PLUGINS_PATH");
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    int error = HWLOC(hwloc_topology_init)(&topology);
    if (!chosen)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (error)
        return NULL;
    HWLOC(hwloc_topology_set_io_types_filter)(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (HWLOC(hwloc_topology_load)(topology) == 0)
        return topology;
    HWLOC(hwloc_topology_destroy)(topology);
    return NULL;
}

static struct places find_places(enum binding kind, const cpu_set_t *allowed)
{
    static const hwloc_obj_type_t TYPES[] = {[BIND_THREAD] = HWLOC_OBJ_PU,
                                             [BIND_CORE] = HWLOC_OBJ_CORE,
                                             [BIND_CACHE] = HWLOC_OBJ_L3CACHE,
                                             [BIND_NUMA] = HWLOC_OBJ_NUMANODE,
                                             [BIND_SOCKET] = HWLOC_OBJ_PACKAGE};
    struct places places = {0};
    void *library = dlopen("libhwloc.so.15", RTLD_LAZY);
    hwloc_topology_t topology = library ? load_topology(library) : NULL;
    if (!topology)
        return places;
    __typeof__(hwloc_bitmap_isset) *is_set = HWLOC(hwloc_bitmap_isset);
    int depth = HWLOC(hwloc_get_type_depth)(topology, TYPES[kind]);
    for (hwloc_obj_t object = HWLOC(hwloc_get_obj_by_depth)(topology, depth, 0); object;
         object = object->next_cousin) {
        cpu_set_t mask;
        CPU_ZERO(&mask);
        for (unsigned i = 0; i < CPU_SETSIZE; i++)
            if (CPU_ISSET(i, allowed) && is_set(object->cpuset, i))
                CPU_SET(i, &mask);
        add_place(&places, &mask);
    }
    HWLOC(hwloc_topology_destroy)(topology);
    return places;
}
#else
static struct places find_places(enum binding kind, const cpu_set_t *allowed)
{
    return kind == BIND_THREAD ? processors_by_number(allowed) : (struct places){0};
}
#endif

/* A job fills the mask if it has a rank for each processor in it, or for each core. A smaller one
 * is left to the kernel, which alone knows what else runs here. */
static struct places places_if_full(int size, const cpu_set_t *allowed)
{
    int processors = CPU_COUNT(allowed);
    if (size == 1 || size > processors || size * MOST_THREADS_PER_CORE < processors)
        return (struct places){0};
    if (processors == 2) /* in whichever order, they are neighbours */
        return processors_by_number(allowed);
    struct places places = find_places(size == processors ? BIND_THREAD : BIND_CORE, allowed);
    if (places.count == size)
        return places;
    free(places.masks);
    return size == processors ? processors_by_number(allowed) : (struct places){0};
}

int binding_divide(enum binding binding, int size, cpu_set_t **shares)
{
    *shares = NULL;
    if (binding == BIND_NONE)
        return 0;
    cpu_set_t allowed;
    cores_allowed(&allowed);
    if (binding == BIND_IF_FULL) {
        *shares = places_if_full(size, &allowed).masks;
        return 0;
    }
    struct places places = find_places(binding, &allowed);
    if (!places.count)
        return FAIL(EXIT_USAGE,
                    "cannot bind as --bind-to asks: this host has no such part, or Weft "
                    "lacks hwloc to find it. Use --bind-to none");
    /* Ranks that must share a place are neighbours. */
    *shares = allocate((size_t)size, sizeof **shares);
    for (int rank = 0; rank < size; rank++)
        (*shares)[rank] = places.masks[size > places.count ? rank * places.count / size : rank];
    free(places.masks);
    return 0;
}

void binding_report(const char *rank_name, const cpu_set_t *share)
{
    if (!share) {
        output_note("%s is not bound", rank_name);
        return;
    }
    struct buffer list = {0};
    for (size_t i = 0; i < CPU_SETSIZE; i++) {
        char number[16];
        if (CPU_ISSET(i, share))
            buffer_append(&list, number, (size_t)snprintf(number, sizeof number, " %zu", i));
    }
    output_note("%s is bound to processors%.*s", rank_name, (int)list.length, buffer_bytes(&list));
    free(list.memory);
}

void binding_apply(const struct plan *plan, int rank)
{
    if (plan->shares)
        sched_setaffinity(0, sizeof *plan->shares, &plan->shares[rank]);
}
