#include "tools/mpiexec/placement/allocation.h"

#include "base/allocate.h"
#include "base/report.h"
#include "tools/mpiexec/text_file.h"
#include "tools/mpiexec/tool.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 256 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int number_variable(const char *name)
{
    int number = 0;
    return text_is_number(variable(name), 0, INT_MAX, &number) ? number : 0;
}

bool allocation_is_taken(void)
{
    /* Flux's brokers may be ranks of Slurm's, and a shell under srun is a task too. */
    return variable("WEFT_JOB_RANK") || variable("OMPI_COMM_WORLD_RANK") || variable("PMI_RANK") ||
           variable("PALS_RANKID") || variable("ALPS_APP_PE") ||
           (!variable("FLUX_URI") && number_variable("SLURM_STEP_NUM_TASKS") > 1);
}

static int add_named(struct hosts *hosts, char *name, const struct host *model)
{
    struct host host = *model;
    return host_parse_name(&host, name) ? MPI_ERR_ARG : hosts_add(hosts, &host);
}

struct expansion {
    struct hosts *hosts;
    const struct host *model;
    char name[NAME_BYTES];
    int names;
};

/* Adds the names that are `length` bytes of the name so far, followed by `pattern` up to `end`. */
static int expand(struct expansion *expansion, size_t length, const char *pattern, const char *end)
{
    char *name = expansion->name;
    while (pattern < end && *pattern != '[' && length < NAME_BYTES - 1)
        name[length++] = *pattern++;
    name[length] = '\0';
    if (pattern == end && ++expansion->names > HOST_LIMIT)
        return FAIL(MPI_ERR_ARG, "the list passes the limit of %d hosts", HOST_LIMIT);
    if (pattern == end)
        return add_named(expansion->hosts, strcpy((char[NAME_BYTES]){0}, name), expansion->model);
    const char *after = memchr(pattern, ']', (size_t)(end - pattern));
    int error = MPI_SUCCESS;
    while (!error && pattern != after) {
        const char *digits = ++pattern;
        int first = 0;
        bool good = after && text_take_number(&pattern, INT_MAX - 1, &first);
        int width = (int)(pattern - digits);
        int last = first;
        if (good && *pattern == '-')
            good = (pattern++, text_take_number(&pattern, INT_MAX - 1, &last)) && last >= first;
        if (!good || (*pattern != ',' && pattern != after) ||
            length + 16 + (size_t)width > NAME_BYTES)
            return FAIL(MPI_ERR_ARG, "it is not a list of hosts, such as a[1-4,7],b");
        for (; !error && first <= last; first++) {
            int more = snprintf(name + length, NAME_BYTES - length, "%0*d", width, first);
            error = expand(expansion, length + (size_t)more, after + 1, end);
        }
    }
    return error;
}

int allocation_expand(struct hosts *hosts, const char *list, const struct host *model)
{
    struct expansion expansion = {hosts, model, "", 0};
    for (const char *end = list;; list = ++end) {
        for (bool inside = false; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        int error = expand(&expansion, 0, list, end);
        if (error || !*end)
            return error;
    }
}

/* Slurm's "2(x3),1" has a count for each host. */
static int read_counts(struct hosts *hosts, const char *name, bool of_tasks)
{
    const char *text = variable(name);
    int host = 0;
    for (int count, times; text && text_take_number(&text, SLOT_LIMIT, &count); text++) {
        times = 1;
        if (strncmp(text, "(x", 2) == 0 &&
            (text += 2, !text_take_number(&text, HOST_LIMIT, &times) || *text++ != ')'))
            break;
        for (; times && host < hosts->count; times--, host++)
            *(of_tasks ? &hosts->items[host].slots : &hosts->items[host].cpus) = count;
        if (!*text && !times && host == hosts->count)
            return MPI_SUCCESS;
        if (*text != ',')
            break;
    }
    return text ? FAIL(MPI_ERR_ARG, "%s is \"%.80s\", which is not a count for each of %d hosts",
                       name, variable(name), hosts->count)
                : MPI_SUCCESS;
}

static int read_slurm(struct scheduler_allocation *allocation)
{
    const char *name = variable("SLURM_JOB_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST";
    struct hosts *hosts = &allocation->hosts;
    if (!variable(name))
        return number_variable("SLURM_JOB_NUM_NODES") > 1
                   ? FAIL(MPI_ERR_ARG, "SLURM_JOB_NODELIST is not set, though the job has several "
                                       "hosts. Name them with --host")
                   : MPI_SUCCESS;
    if (allocation_expand(hosts, variable(name), &(struct host){.slots = SLOTS_UNSAID}))
        return FAIL(MPI_ERR_ARG, "%s: %s", name, failure_take_explanation());
    if (read_counts(hosts, "SLURM_JOB_CPUS_PER_NODE", false))
        return MPI_ERR_ARG;
    /* In a step, such as a shell under srun, the tasks are the step's, on only some hosts. */
    int step_hosts = number_variable("SLURM_STEP_NUM_NODES");
    bool has_tasks = !step_hosts || step_hosts == hosts->count;
    allocation->cpus_per_rank = number_variable("SLURM_CPUS_PER_TASK");
    /* Unless the user counted tasks, Slurm's count is of cpus, and a rank may want several. */
    bool counted = variable("SLURM_NTASKS") || variable("SLURM_NTASKS_PER_NODE") ||
                   variable("SLURM_NTASKS_PER_SOCKET") || variable("SLURM_NTASKS_PER_CORE") ||
                   allocation->cpus_per_rank || !variable("SLURM_JOB_CPUS_PER_NODE");
    return has_tasks ? read_counts(hosts, "SLURM_TASKS_PER_NODE", counted) : MPI_SUCCESS;
}

/* A line for each slot. */
static int read_node_file(struct scheduler_allocation *allocation)
{
    static const char *const NAMES[] = {"PBS_NODEFILE", "COBALT_NODEFILE", "LOADL_HOSTFILE",
                                        "OAR_NODEFILE"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (variable(NAMES[i]))
            return hosts_read_file(&allocation->hosts, variable(NAMES[i]))
                       ? FAIL(MPI_ERR_ARG, "%s: %s. To run here, add --host localhost", NAMES[i],
                              failure_take_explanation())
                       : MPI_SUCCESS;
    return MPI_SUCCESS;
}

/* "HOST PROCESSORS ...", for each task. */
static int take_lsf_task(char *line, void *hosts)
{
    char *rest = NULL;
    char *name = strtok_r(line, BLANKS, &rest);
    const char *list = name ? strtok_r(NULL, BLANKS, &rest) : NULL;
    struct host host = {.slots = 1, .list = list ? text_format("#%s", list) : NULL};
    int error = name ? add_named(hosts, name, &host) : MPI_SUCCESS;
    free(host.list);
    return error;
}

static int read_lsf(struct scheduler_allocation *allocation)
{
    struct hosts *hosts = &allocation->hosts;
    const char *file = variable("LSB_AFFINITY_HOSTFILE"); /* empty if the job asked for none */
    int error = file ? text_file_each_line(file, "host file", take_lsf_task, hosts) : MPI_SUCCESS;
    if (error || hosts->count || !variable("LSB_MCPU_HOSTS"))
        return error;
    char *copy = duplicate_text(variable("LSB_MCPU_HOSTS"));
    char *rest = NULL;
    for (char *name = strtok_r(copy, BLANKS, &rest); name && !error;
         name = strtok_r(NULL, BLANKS, &rest)) {
        struct host host = {0};
        error = text_is_number(strtok_r(NULL, BLANKS, &rest), 0, SLOT_LIMIT, &host.slots)
                    ? add_named(hosts, name, &host)
                    : FAIL(MPI_ERR_ARG, "%.80s has no count after it", name);
    }
    free(copy);
    return error ? FAIL(error, "LSB_MCPU_HOSTS: %s", failure_take_explanation()) : MPI_SUCCESS;
}

/* "HOST SLOTS QUEUE CORES", where the cores are "SOCKET,CORE:SOCKET,CORE" or a word for none. */
static int take_grid_engine_line(char *line, void *hosts)
{
    char *rest = NULL;
    char *name = strtok_r(line, BLANKS, &rest);
    struct host host = {0};
    if (!name)
        return MPI_SUCCESS;
    if (!text_is_number(strtok_r(NULL, BLANKS, &rest), 0, SLOT_LIMIT, &host.slots))
        return FAIL(MPI_ERR_ARG, "%.80s has no count after it", name);
    char *cores = strtok_r(NULL, BLANKS, &rest) ? strtok_r(NULL, BLANKS, &rest) : NULL;
    if (cores && strchr(cores, ',') && !cores[strspn(cores, "0123456789,:")]) {
        host.within = cores;
        for (; *cores; cores++)
            *cores = (char)(*cores == ':' ? ';' : *cores == ',' ? ':' : *cores);
    }
    return add_named(hosts, name, &host);
}

static int read_grid_engine(struct scheduler_allocation *allocation)
{
    const char *file = variable("PE_HOSTFILE");
    return file ? text_file_each_line(file, "host file", take_grid_engine_line, &allocation->hosts)
                : MPI_SUCCESS;
}

/* "weft HOSTS CORES LIST". Flux may print warnings among these. */
static int take_flux_line(char *line, void *hosts)
{
    char *rest = NULL;
    int count = 0;
    int cores = 0;
    if (!word_is(strtok_r(line, BLANKS, &rest), "weft") ||
        !text_is_number(strtok_r(NULL, BLANKS, &rest), 1, HOST_LIMIT, &count) ||
        !text_is_number(strtok_r(NULL, BLANKS, &rest), 1, INT_MAX, &cores))
        return MPI_SUCCESS;
    return allocation_expand(hosts, rest,
                             &(struct host){.slots = SLOTS_UNSAID, .cpus = cores / count});
}

/* Flux tells its hosts only when asked. */
static int read_flux(struct scheduler_allocation *allocation)
{
    static const char *const COMMAND[] = {
        "flux", "resource", "list", "-n", "-s", "up", "-o", "weft {nnodes} {ncores} {nodelist}",
        NULL};
    if (!variable("FLUX_URI") || variable("FLUX_JOB_ID"))
        return MPI_SUCCESS;
    char *text = tool_output(COMMAND);
    int error = text ? text_each_line(text, strlen(text), "Flux's list of resources",
                                      take_flux_line, &allocation->hosts)
                     : MPI_SUCCESS;
    if (!error && !allocation->hosts.count)
        error = FAIL(MPI_ERR_ARG,
                     "FLUX_URI is set, but `flux resource list` names no host (%.*s). Name the "
                     "hosts with --host",
                     text ? (int)smaller((int64_t)strcspn(text, "\n"), 100) : 100,
                     text ? text : "flux is not in PATH");
    free(text);
    return error;
}

int allocation_read(struct scheduler_allocation *allocation, const char *schedulers)
{
    /* Flux may run inside an allocation of any other, and Slurm may imitate PBS. */
    static const struct {
        const char *name;
        int (*read)(struct scheduler_allocation *allocation);
    } SCHEDULERS[] = {{"flux", read_flux},
                      {"slurm", read_slurm},
                      {"tm", read_node_file},
                      {"lsf", read_lsf},
                      {"gridengine", read_grid_engine}};
    *allocation = (struct scheduler_allocation){0};
    if (allocation_is_taken() || word_is(schedulers, "user"))
        return MPI_SUCCESS;
    int error = MPI_SUCCESS;
    for (size_t i = 0; !error && !allocation->hosts.count && i < COUNT_OF(SCHEDULERS); i++)
        if (!schedulers || *schedulers != '^' || !strstr(schedulers, SCHEDULERS[i].name))
            error = SCHEDULERS[i].read(allocation);
    /* A scheduler may know this host by its name in another network's domain. */
    char *only = allocation->hosts.count == 1 ? allocation->hosts.items->name : NULL;
    char *dot = only && !host_is_local(only) ? strchr(only, '.') : NULL;
    if (dot) {
        *dot = '\0';
        *dot = host_is_local(only) ? '\0' : '.';
    }
    return error;
}
