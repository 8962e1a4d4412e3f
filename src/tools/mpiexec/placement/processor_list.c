#include "tools/mpiexec/placement/processor_list.h"

#include "base/allocate.h"
#include "base/report.h"

#include <stdlib.h>
#include <string.h>

static int parse_numbers(const char *list, const struct topology *topology, struct processors *mask)
{
    struct processors named = {0};
    struct processors usable = topology_mask(topology);
    if (!processor_list_parse(list, &named))
        return FAIL(MPI_ERR_ARG, "\"%.60s\" is not a list of processors, such as 0-3,8", list);
    for (int number = 0; number < PROCESSOR_LIMIT; number++) {
        if (!processors_have(&named, number))
            continue;
        if (!processors_have(&usable, number))
            return FAIL(MPI_ERR_ARG, "processor %d is not among the %d that the job may use",
                        number, topology->count);
        processors_add(mask, number);
    }
    return MPI_SUCCESS;
}

/* Each field of `path` picks parts of the next level, within those that the last one picked. */
static int descend(const char *path, const enum level *levels, const struct topology *topology,
                   struct processors *mask)
{
    char *field = text_format("%.*s", (int)strcspn(path, ":"), path);
    const char *rest = strchr(path, ':');
    struct parts parts = topology_parts(topology, *levels);
    struct processors picked = {0};
    bool all = strcmp(field, "*") == 0;
    int error = MPI_SUCCESS;
    if ((!all && !processor_list_parse(field, &picked)) || (rest && !levels[1]))
        error = FAIL(MPI_ERR_ARG, "write cores as 0-3,8, or as SOCKET:CORES");
    for (int index = 0; !error && index < PROCESSOR_LIMIT; index++) {
        if (all ? index >= parts.count : !processors_have(&picked, index))
            continue;
        if (index >= parts.count) {
            error = FAIL(MPI_ERR_ARG, "there is no %s %d, of the %d that the job may use there",
                         level_name(*levels), index, parts.count);
        } else if (rest) {
            struct topology inside = {topology->processors + parts.starts[index],
                                      parts.starts[index + 1] - parts.starts[index]};
            error = descend(rest + 1, levels + 1, &inside, mask);
        } else {
            parts_add_to(&parts, index, topology, mask);
        }
    }
    parts_free(&parts);
    free(field);
    return error;
}

int processor_item_parse(const char *item, const struct topology *topology, enum level cpus,
                         struct processors *mask)
{
    if (*item == '#')
        return parse_numbers(item + 1, topology, mask);
    const enum level levels[] = {LEVEL_SOCKET, cpus, cpus == LEVEL_CORE ? LEVEL_THREAD : 0, 0};
    char *copy = duplicate_text(item);
    int error = MPI_SUCCESS;
    for (char *rest = copy; rest && !error;) {
        const char *path = strsep(&rest, ";");
        error = descend(path, levels + !strchr(path, ':'), topology, mask);
    }
    free(copy);
    return error ? FAIL(error, "\"%.60s\": %s", item, failure_take_explanation()) : MPI_SUCCESS;
}
