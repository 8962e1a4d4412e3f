#include "hardware/locality.h"

#include "base/allocate.h"
#include "hardware/topology.h"

#include <pthread.h>
#include <stdlib.h>

static struct locality here;

static int first_in(const struct processors *mask)
{
    int number = 0;
    while (number < PROCESSOR_LIMIT - 1 && !processors_have(mask, number))
        number++;
    return number;
}

static int16_t part_if_it_holds(char *path, const struct processors *allowed)
{
    struct processors part, both;
    if (!topology_read_list(path, &part))
        return NO_PART;
    CPU_AND_S(sizeof both, both.sets, part.sets, allowed->sets);
    return (int16_t)(CPU_EQUAL_S(sizeof both, both.sets, allowed->sets) ? first_in(&part)
                                                                        : NO_PART);
}

/* topology_of_host() would read a file for each core, in each rank. */
static void ask_kernel(const struct processors *allowed)
{
    int own = first_in(allowed);
    here.parts[LOCALITY_SOCKET] = part_if_it_holds(
        text_format(KERNEL_ROOT "/cpu/cpu%d/topology/core_siblings_list", own), allowed);
    here.parts[LOCALITY_L3] = part_if_it_holds(
        text_format(KERNEL_ROOT "/cpu/cpu%d/cache/index3/shared_cpu_list", own), allowed);
    here.parts[LOCALITY_NUMA] = NO_PART;
    struct processors nodes;
    topology_read_list(duplicate_text(KERNEL_ROOT "/node/has_cpu"), &nodes);
    here.host_has_several_nodes = processors_count(&nodes) > 1;
    for (int node = 0; here.host_has_several_nodes && node < PROCESSOR_LIMIT; node++)
        if (here.parts[LOCALITY_NUMA] == NO_PART && processors_have(&nodes, node))
            here.parts[LOCALITY_NUMA] =
                part_if_it_holds(text_format(KERNEL_ROOT "/node/node%d/cpulist", node), allowed);
}

static void look(void)
{
    static const enum level LEVELS_OF[LOCALITY_LEVELS] = {LEVEL_SOCKET, LEVEL_NUMA, LEVEL_L3};
    struct processors allowed;
    cores_allowed(&allowed);
    if (!topology_is_described()) {
        ask_kernel(&allowed);
        return;
    }
    struct topology host = topology_of_host();
    for (int i = 0; i < LOCALITY_LEVELS; i++)
        here.parts[i] = (int16_t)topology_part_holding(&host, LEVELS_OF[i], &allowed);
    here.host_has_several_nodes = topology_count(&host, LEVEL_NUMA) > 1;
    free(host.processors);
}

struct locality locality_here(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look);
    return here;
}
