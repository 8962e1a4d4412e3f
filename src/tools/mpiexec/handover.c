#include "tools/mpiexec/handover.h"

#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/buffer.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/tool.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const BINDINGS[] = {
    [BIND_IF_FULL] = "none", [BIND_NONE] = "none",     [BIND_THREAD] = "hwthread",
    [BIND_CORE] = "core",    [BIND_CACHE] = "l3cache", [BIND_NUMA] = "numa",
    [BIND_SOCKET] = "socket"};

static const char *const SLURM_BINDINGS[] = {
    [BIND_NONE] = "none",   [BIND_THREAD] = "threads", [BIND_CORE] = "cores",
    [BIND_CACHE] = "ldoms", [BIND_NUMA] = "ldoms",     [BIND_SOCKET] = "sockets"};

static long number_variable(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

bool handover_has_allocation(void)
{
    return number_variable("SLURM_JOB_NUM_NODES") > 1 &&
           number_variable("SLURM_STEP_NUM_TASKS") <= 1 && !getenv("WEFT_JOB_SOCKET") &&
           !getenv("PMI_RANK");
}

static void add_pair(struct words *command, const char *flag, const char *value)
{
    words_add(command, "%s", flag);
    words_add(command, "%s", value);
}

static void append_item(struct buffer *list, char *item)
{
    if (list->length)
        buffer_append(list, ",", 1);
    buffer_append(list, item, strlen(item));
    free(item);
}

static void add_list(struct words *command, const char *flag, struct buffer *list)
{
    buffer_append(list, "", 1);
    add_pair(command, flag, buffer_bytes(list));
    free(list->memory);
}

/* Ranks fill each host's slots in turn, and go round again if there are more. */
static int64_t ranks_on(const struct hosts *hosts, int host, int64_t slots_before, int64_t slots,
                        int64_t size)
{
    int64_t own = hosts->items[host].slots;
    return size / slots * own + smaller(own, larger(0, size % slots - slots_before));
}

static void add_hosts(struct words *command, const char *flag, const struct hosts *hosts,
                      int64_t size)
{
    struct buffer list = {0};
    int64_t slots = hosts_slots(hosts);
    for (int64_t i = 0, before = 0; i < hosts->count; before += hosts->items[i++].slots) {
        int64_t count = size ? ranks_on(hosts, (int)i, before, slots, size) : hosts->items[i].slots;
        if (count)
            append_item(&list, text_format("%s:%" PRId64, hosts->items[i].name, count));
    }
    if (list.length)
        add_list(command, flag, &list);
}

static void add_program(struct words *command, const struct program *program)
{
    if (program->count) {
        words_add(command, "-n");
        words_add(command, "%d", program->count);
    }
    words_add(command, "%s", program->file ? program->file : program->arguments.items[0]);
    for (int i = 1; i < program->arguments.count; i++)
        words_add(command, "%s", program->arguments.items[i]);
}

/* `flag` comes before each variable of a program's own. */
static void add_programs(struct words *command, const struct plan *plan, const char *flag,
                         const struct words *for_all)
{
    for (int i = 0; i < plan->program_count; i++) {
        const struct program *program = &plan->programs[i];
        if (i)
            words_add(command, ":");
        for (int j = 0; j < for_all->count; j++)
            add_pair(command, flag, for_all->items[j]);
        for (int j = 0; j < program->environment.count; j++)
            add_pair(command, flag, program->environment.items[j]);
        if (program->directory)
            add_pair(command, "-wdir", program->directory);
        add_program(command, program);
    }
}

static void for_srun(struct words *command, const struct plan *plan, const struct hosts *hosts)
{
    const struct program *program = plan->programs;
    words_add(command, "--mpi=pmi2");
    words_add(command, "--export=ALL");
    words_add(command, "--kill-on-bad-exit");
    if (plan->input_rank < 0)
        words_add(command, "--input=none");
    else
        words_add(command, "--input=%d", plan->input_rank);
    if (plan->binding != BIND_IF_FULL)
        words_add(command, "--cpu-bind=%s", SLURM_BINDINGS[plan->binding]);
    if (plan->tag_output)
        words_add(command, "--label");
    if (program->directory)
        add_pair(command, "--chdir", program->directory);
    struct buffer list = {0};
    for (int rank = 0, i = 0; hosts->count && rank < program->count; i = (i + 1) % hosts->count)
        for (int slot = 0; slot < hosts->items[i].slots && rank < program->count; slot++, rank++)
            append_item(&list, text_format("%s", hosts->items[i].name));
    if (list.length) {
        words_add(command, "--overcommit");
        words_add(command, "--distribution=arbitrary");
        add_list(command, "--nodelist", &list);
    } else if (plan->ranks_per_host) {
        words_add(command, "--ntasks-per-node=%d", plan->ranks_per_host);
    }
    for (int i = 0; i < program->environment.count; i++)
        variable_put(program->environment.items[i]);
    add_program(command, program);
}

/* Hydra passes the whole environment on. Spawned jobs get only that, so the auditor goes there. */
static void for_hydra(struct words *command, const struct plan *plan, const struct hosts *hosts)
{
    const char *auditor = program_variable(plan->programs, "LD_AUDIT");
    if (auditor)
        add_pair(command, "-genv", text_format("LD_AUDIT=%s", auditor));
    words_add_all(command, &plan->hydra_options);
    add_hosts(command, "-hosts", hosts, 0);
    if (!hosts->count && plan->ranks_per_host) {
        words_add(command, "-ppn");
        words_add(command, "%d", plan->ranks_per_host);
    }
    if (plan->binding > BIND_NONE)
        add_pair(command, "-bind-to", BINDINGS[plan->binding]);
    if (plan->tag_output)
        words_add(command, "-prepend-rank");
    add_programs(command, plan, "-env", &(struct words){0});
}

/* These pass on only the variables that are named. */
static void for_open_mpi(struct words *command, const struct plan *plan, const struct hosts *hosts)
{
    words_add(command, "--allow-run-as-root");
    words_add_all(command, &plan->prrte_options);
    add_pair(command, "--map-by", "slot:oversubscribe");
    add_hosts(command, "--host", hosts, plan_size(plan));
    add_pair(command, "--bind-to", BINDINGS[plan->binding]);
    if (plan->tag_output)
        words_add(command, "--tag-output");
    struct words variables = {0};
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "WEFT_", strlen("WEFT_")) == 0 ||
            strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
            words_add(&variables, "%s", *entry);
    words_add_all(&variables, &plan->environment);
    add_programs(command, plan, "-x", &variables);
    words_free(&variables);
}

static const struct launcher {
    const char *name;
    void (*describe)(struct words *command, const struct plan *plan, const struct hosts *hosts);
} LAUNCHERS[] = {
    {"srun", for_srun},
    {"mpiexec.hydra", for_hydra},
    {"prterun", for_open_mpi},
    {"orterun", for_open_mpi},
};

static bool suits(const struct launcher *launcher, const struct plan *plan, bool by_its_options)
{
    if (launcher->describe == for_srun)
        return getenv("SLURM_JOB_ID") && plan->program_count == 1;
    return !by_its_options || (launcher->describe == for_hydra) == !plan->prrte_options.count;
}

static bool describe_command(struct words *command, const struct plan *plan,
                             const struct hosts *hosts)
{
    for (size_t i = 0; i < 2 * COUNT_OF(LAUNCHERS); i++) {
        const struct launcher *launcher = &LAUNCHERS[i % COUNT_OF(LAUNCHERS)];
        char *file =
            suits(launcher, plan, i < COUNT_OF(LAUNCHERS)) ? tool_find(launcher->name) : NULL;
        if (file) {
            words_add(command, "%s", file);
            free(file);
            launcher->describe(command, plan, hosts);
            return true;
        }
    }
    return false;
}

int handover(struct plan *plan, const struct hosts *hosts)
{
    for (int i = 0; i < plan->program_count; i++) {
        /* A program that is not here may well be on the other hosts. */
        program_find(&plan->programs[i]);
        int status = loader_redirect(&plan->programs[i], true);
        if (status)
            return status;
    }
    if (plan->counters)
        variable_set("WEFT_JOB_COUNTERS", "1");
    unsetenv("WEFT_JOB_SOCKET");
    unsetenv("PMI_PORT");
    static struct words command;
    if (plan->timeout) {
        unsetenv("MPIEXEC_TIMEOUT");
        add_pair(&command, "timeout", "--foreground");
        words_add(&command, "--kill-after=%f", (double)plan->kill_after / SECOND);
        words_add(&command, "%f", (double)plan->timeout / SECOND);
    }
    if (!describe_command(&command, plan, hosts))
        return FAIL(EXIT_NOT_FOUND,
                    "running on other hosts needs a launcher, and none is in PATH. Install Hydra "
                    "(mpiexec.hydra, in Debian's package mpich) or PRRTE (prterun; orterun in "
                    "Debian's openmpi-bin) on every host, or run inside a Slurm allocation");
    execvp(command.items[0], command.items);
    return FAIL(EXIT_CANNOT_RUN, "cannot run %s: %m", command.items[0]);
}
