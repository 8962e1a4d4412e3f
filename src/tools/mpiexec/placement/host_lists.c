#include "tools/mpiexec/placement/host_lists.h"

#include "base/report.h"
#include "tools/mpiexec/placement/allocation.h"
#include "tools/mpiexec/placement/rank_file.h"

#include <stdlib.h>
#include <string.h>

static int read_files(struct hosts *hosts, const struct words *paths)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < paths->count && !error; i++)
        error = hosts_read_file(hosts, paths->items[i]);
    return error;
}

static int read_lists(struct hosts *hosts, const struct words *lists)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < lists->count && !error; i++)
        error = hosts_parse(hosts, lists->items[i], strlen(lists->items[i]), "--host");
    return error;
}

/* The hosts that no option names. */
static int read_surroundings(struct host_lists *lists, const struct chosen *items)
{
    struct hosts *hosts = &lists->common;
    if (items[CHOICE_HOST_FILE].value)
        return hosts_read_file(hosts, items[CHOICE_HOST_FILE].value);
    struct scheduler_allocation allocation;
    int error = allocation_read(&allocation, items[CHOICE_SCHEDULERS].value);
    *hosts = allocation.hosts;
    lists->cpus_per_rank = allocation.cpus_per_rank;
    if (error || hosts->count)
        return error;
    const char *list = items[CHOICE_DEFAULT_HOSTS].value;
    const char *path = items[CHOICE_DEFAULT_HOST_FILE].value;
    if (list)
        return hosts_parse(hosts, list, strlen(list), items[CHOICE_DEFAULT_HOSTS].source);
    return path && strcmp(path, "none") != 0 ? hosts_read_file(hosts, path) : MPI_SUCCESS;
}

static bool has_relative(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (*hosts->items[i].name == '+')
            return true;
    return false;
}

/* "+nN" is the Nth host of the common list. */
static int resolve(struct hosts *hosts, const struct hosts *common)
{
    for (struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        if (*host->name != '+')
            continue;
        long index = strtol(host->name + 2, NULL, 10);
        if (index >= larger(common->count, 1) ||
            (common->count && *common->items[index].name == '+'))
            return FAIL(MPI_ERR_ARG, "%.40s is past the hosts of the allocation or the host file",
                        host->name);
        free(host->name);
        host->name = duplicate_text(common->count ? common->items[index].name : "localhost");
    }
    return MPI_SUCCESS;
}

static int read_own(struct host_lists *lists, const struct plan *plan)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < plan->program_count && !error; i++) {
        const struct program *program = &plan->programs[i];
        error = read_lists(&lists->own[i], &program->host_lists);
        /* Beside a file, --host picks some of its hosts. */
        if (!error)
            error = read_files(!i || lists->own[i].count ? &lists->common : &lists->own[i],
                               &program->host_files);
    }
    return error;
}

/* One list becomes every program's. What the common one knew of its hosts is kept, with no slots.
 */
static int make_common(struct host_lists *lists, struct hosts *hosts)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < lists->common.count && !error; i++) {
        lists->common.items[i].slots = 0;
        error = hosts_add(hosts, &lists->common.items[i]);
    }
    hosts_free(&lists->common);
    lists->common = *hosts;
    *hosts = (struct hosts){0};
    return error;
}

static int read_rank_file(struct host_lists *lists, const struct placement_request *request,
                          const struct chosen *items)
{
    struct hosts ranks = {0};
    int error = rank_file_read(&ranks, request->rank_file, request->rank_file_is_physical);
    if (!error && !lists->common.count && !lists->own->count && has_relative(&ranks))
        error = read_surroundings(lists, items);
    error = error ? error : resolve(&ranks, lists->own->count ? lists->own : &lists->common);
    error = error ? error : make_common(lists, &ranks);
    for (int i = 0; i < lists->program_count; i++)
        hosts_free(&lists->own[i]);
    hosts_free(&ranks);
    return error;
}

int host_lists_read(struct host_lists *lists, const struct plan *plan,
                    const struct placement_request *request)
{
    *lists = (struct host_lists){.own = allocate((size_t)plan->program_count, sizeof *lists->own),
                                 .program_count = plan->program_count};
    int error = request->host_file ? hosts_read_file(&lists->common, request->host_file)
                                   : read_own(lists, plan);
    if (!error && request->rank_file)
        return read_rank_file(lists, request, plan->choices.items);
    bool any = false;
    bool wants_common = false;
    for (int i = 0; i < plan->program_count; i++) {
        any |= lists->own[i].count > 0;
        wants_common |=
            has_relative(&lists->own[i]) || (!lists->own[i].count && !plan->first_hosts_are_common);
    }
    if (!error && wants_common && !lists->common.count)
        error = read_surroundings(lists, plan->choices.items);
    for (int i = 0; i < plan->program_count && !error; i++)
        error = resolve(&lists->own[i], &lists->common);
    if (!error && has_relative(&lists->common))
        error = FAIL(MPI_ERR_ARG, "a host file cannot hold +nN; use it in --host or a rank file");
    if (!error && plan->first_hosts_are_common)
        error = make_common(lists, lists->own);
    lists->are_implied = !any && !lists->common.count;
    if (!error && lists->are_implied)
        error =
            hosts_add(&lists->common, &(struct host){.name = "localhost", .slots = SLOTS_UNSAID});
    return error;
}

void host_lists_free(struct host_lists *lists)
{
    for (int i = 0; i < lists->program_count; i++)
        hosts_free(&lists->own[i]);
    free(lists->own);
    hosts_free(&lists->common);
}
