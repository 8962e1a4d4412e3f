#include "tools/mpiexec/handover.h"

#include "base/clock.h"
#include "base/report.h"
#include "job/mapping.h"
#include "tools/mpiexec/buffer.h"
#include "tools/mpiexec/far_rank.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/relay.h"
#include "tools/mpiexec/tool.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KILL_AFTER_SECONDS = 3, ARGUMENT_LIMIT = 100 << 10 };

struct job_to_hand {
    struct plan *plan;
    const struct placement *placement;
    struct words command;
    char *self;
    int *counts; /* of each host's ranks */
    int used_hosts;
    const struct host *with_port, *with_ipv6; /* the first that has ranks, or NULL */
    bool ports_differ;
};

static void add_pair(struct words *command, const char *flag, const char *value)
{
    words_add(command, "%s", flag);
    words_add(command, "%s", value);
}

static void append_item(struct buffer *list, char *item, const char *separator)
{
    buffer_append(list, separator, list->length ? strlen(separator) : 0);
    buffer_append(list, item, strlen(item));
    free(item);
}

/* A file with no name, which the launcher inherits and can open again. */
static void add_as_file(struct words *command, const char *flag, struct buffer *lines)
{
    int file = memfd_create("hosts", 0);
    buffer_append(lines, "\n", 1);
    if (file < 0 || dprintf(file, "%.*s", (int)lines->length, lines->memory) < 0)
        report_fatal("mpiexec cannot write the list of hosts for the launcher: %m");
    words_add(command, "%s", flag);
    words_add(command, "/proc/self/fd/%d", file);
    free(lines->memory);
}

/* The lines as one argument with commas between them, if the kernel takes one so long. */
static void add_list(struct words *command, const char *flag, const char *file_flag,
                     struct buffer *lines)
{
    if (lines->length > ARGUMENT_LIMIT) {
        add_as_file(command, file_flag, lines);
        return;
    }
    words_add(command, "%s", flag);
    words_add(command, "%.*s", (int)lines->length, lines->memory);
    for (char *letter = words_last(command); (letter = strchr(letter, '\n'));)
        *letter = ',';
    free(lines->memory);
}

static void add_program(struct job_to_hand *job, const struct program *program)
{
    struct words *command = &job->command;
    words_add(command, "-n");
    words_add(command, "%d", program->count);
    add_pair(command, job->self, FAR_RANK_OPTION);
    words_add(command, "%s", program->file ? program->file : program->arguments.items[0]);
    for (int i = 1; i < program->arguments.count; i++)
        words_add(command, "%s", program->arguments.items[i]);
}

/* `flag` comes before each variable. */
static void add_variables_and_program(struct job_to_hand *job, const struct program *program,
                                      const char *flag, const struct words *for_all)
{
    for (int i = 0; i < for_all->count; i++)
        add_pair(&job->command, flag, for_all->items[i]);
    for (int i = 0; i < program->environment.count; i++)
        add_pair(&job->command, flag, program->environment.items[i]);
    if (program->directory)
        add_pair(&job->command, "-wdir", program->directory);
    add_program(job, program);
    if (program < job->plan->programs + job->plan->program_count - 1)
        words_add(&job->command, ":");
}

static const struct host *host_of(const struct job_to_hand *job, int rank)
{
    return &job->placement->hosts.items[job->placement->host_of[rank]];
}

static char *login_for(const struct host *host)
{
    return text_format("%s%s%s", host->user ? host->user : "", host->user ? "@" : "", host->name);
}

static const char *input_for(const struct plan *plan, char text[static 16])
{
    snprintf(text, 16, "%d", plan->input_rank);
    return plan->input_rank == INPUT_ALL ? "all" : plan->input_rank == INPUT_NONE ? "none" : text;
}

static const char *against_srun(const struct job_to_hand *job)
{
    for (int i = 0; i < job->placement->hosts.count; i++)
        if (job->counts[i] && job->placement->hosts.items[i].user)
            return "cannot change the user";
    return job->with_port                 ? "takes no port"
           : job->plan->program_count > 1 ? "takes only one program"
                                          : NULL;
}

static void for_srun(struct job_to_hand *job)
{
    struct words *command = &job->command;
    const struct program *program = job->plan->programs;
    words_add(command, "--mpi=pmi2");
    words_add(command, "--export=ALL");
    words_add(command, "--kill-on-bad-exit");
    words_add(command, "--input=%s", input_for(job->plan, (char[16]){0}));
    /* Each task gets all that the job has on its host, and takes its own share. */
    words_add(command, "--cpu-bind=none");
    words_add(command, "--overcommit");
    words_add(command, "--distribution=arbitrary");
    if (program->directory)
        add_pair(command, "--chdir", program->directory);
    struct buffer names = {0};
    for (int rank = 0; rank < job->placement->size; rank++) {
        const char *name = host_of(job, rank)->name;
        const char *own = getenv("SLURMD_NODENAME");
        append_item(&names, duplicate_text(own && host_is_local(name) ? own : name), "\n");
    }
    add_list(command, "--nodelist", "--nodelist", &names);
    for (int i = 0; i < program->environment.count; i++)
        variable_put(program->environment.items[i]);
    /* srun would take the allocation's shape for the step's. */
    static const char *const SHAPE[] = {"SLURM_NNODES",          "SLURM_JOB_NUM_NODES",
                                        "SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_SOCKET",
                                        "SLURM_NTASKS_PER_CORE", "SLURM_HINT"};
    for (size_t i = 0; i < COUNT_OF(SHAPE); i++)
        unsetenv(SHAPE[i]);
    add_program(job, program);
}

static const char *against_hydra(const struct job_to_hand *job)
{
    return job->with_ipv6      ? "takes no IPv6 address"
           : job->ports_differ ? "takes only one port for all hosts"
           : job->plan->input_rank > 0 || job->plan->input_rank == INPUT_ALL
               ? "gives input only to rank 0"
               : NULL;
}

/* Hydra fills its list in order, and goes round. Spawned ranks go to the slots that are left. */
static void add_hydra_hosts(struct job_to_hand *job)
{
    const struct placement *placement = job->placement;
    const int *hosts = placement->host_of;
    int runs = 0;
    for (int rank = 0; rank < placement->size; rank++)
        runs += !rank || hosts[rank] != hosts[rank - 1];
    bool goes_round = runs > job->used_hosts;
    int end = goes_round ? mapping_period(hosts, placement->size) : placement->size;
    struct buffer list = {0};
    runs = 0;
    for (int rank = 0, count = 1; rank < end; rank++, count++) {
        if (rank + 1 < end && hosts[rank + 1] == hosts[rank])
            continue;
        append_item(&list, login_for(host_of(job, rank)), "\n");
        bool is_last = !goes_round && rank + 1 == end;
        append_item(&list,
                    text_format("%d", (int)larger(count, is_last ? host_of(job, rank)->slots : 0)),
                    ":");
        count = 0;
        runs++;
    }
    for (int i = 0; !goes_round && i < placement->hosts.count; i++) {
        const struct host *host = &placement->hosts.items[i];
        if (!job->counts[i] && host->slots && !host->port && !strchr(host->name, ':')) {
            append_item(&list, login_for(host), "\n");
            append_item(&list, text_format("%d", host->slots), ":");
        }
    }
    if (runs > job->used_hosts)
        variable_set("WEFT_JOB_HOSTS_BY_NAME", "1");
    add_list(&job->command, "-hosts", "-f", &list);
}

/* Gives Hydra what the other launchers' variables say of how to reach hosts. */
static void tell_hydra_of_ssh(const struct job_to_hand *job)
{
    static const char *const SAME[][4] = {
        {"HYDRA_LAUNCHER_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"},
        {"HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
         "OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"},
    };
    for (size_t i = 0; i < COUNT_OF(SAME); i++)
        for (size_t j = 1; j < COUNT_OF(*SAME) && SAME[i][j] && !getenv(*SAME[i]); j++)
            if (getenv(SAME[i][j]))
                variable_set(*SAME[i], getenv(SAME[i][j]));
    if (job->with_port) {
        const char *others = getenv(*SAME[1]);
        char *all = text_format("-p %d %s", job->with_port->port, others ? others : "");
        variable_set(*SAME[1], all);
        variable_set("HYDRA_LAUNCHER", "ssh");
        free(all);
    }
}

/* Hydra passes the whole environment on. Spawned jobs get only that, so the auditor goes there. */
static void for_hydra(struct job_to_hand *job)
{
    const char *auditor = program_variable(job->plan->programs, "LD_AUDIT");
    if (auditor) {
        words_add(&job->command, "-genv");
        words_add(&job->command, "LD_AUDIT=%s", auditor);
    }
    words_add_all(&job->command, &job->plan->hydra_options);
    add_hydra_hosts(job);
    tell_hydra_of_ssh(job);
    variable_set("I_MPI_PIN", "off"); /* it may be Intel's */
    variable_set("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off");
    if (job->plan->input_rank == INPUT_NONE) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    for (int i = 0; i < job->plan->program_count; i++)
        add_variables_and_program(job, &job->plan->programs[i], "-env", &(struct words){0});
}

static const char *against_open_mpi(const struct job_to_hand *job)
{
    (void)job;
    return NULL;
}

/* Their sequential mappers take a line for each rank, and only in the default file go on from one
 * program to the next. They would take a field for processors, so those follow the last rank. */
static void add_open_mpi_hosts(struct job_to_hand *job)
{
    struct buffer lines = {0};
    for (int rank = 0; rank < job->placement->size; rank++)
        append_item(&lines, duplicate_text(host_of(job, rank)->name), "\n");
    for (int i = 0; i < job->placement->hosts.count; i++) {
        const struct host *host = &job->placement->hosts.items[i];
        if (job->counts[i] && host->user)
            append_item(&lines, text_format("%s username=%s", host->name, host->user), "\n");
        if (job->counts[i] && host->port)
            append_item(&lines, text_format("%s port=%d", host->name, host->port), "\n");
    }
    add_as_file(&job->command, "--default-hostfile", &lines);
}

/* These pass on only the variables that are named. */
static void for_open_mpi(struct job_to_hand *job)
{
    struct words *command = &job->command;
    words_add(command, "--allow-run-as-root");
    words_add_all(command, &job->plan->prrte_options);
    add_open_mpi_hosts(job);
    if (job->with_ipv6) /* the others take no colon in a name */
        variable_set("OMPI_MCA_regx", "naive");
    add_pair(command, "--map-by", "seq:oversubscribe");
    add_pair(command, "--bind-to", "none");
    add_pair(command, "--stdin", input_for(job->plan, (char[16]){0}));
    struct words variables = {0};
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "WEFT_", strlen("WEFT_")) == 0 ||
            strncmp(*entry, "OMP_", strlen("OMP_")) == 0 ||
            strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
            words_add(&variables, "%s", *entry);
    words_add_all(&variables, &job->plan->environment);
    for (int i = 0; i < job->plan->program_count; i++)
        add_variables_and_program(job, &job->plan->programs[i], "-x", &variables);
    words_free(&variables);
}

static const struct launcher {
    const char *name;
    const char *(*objection)(const struct job_to_hand *job); /* why it cannot run the job */
    void (*describe)(struct job_to_hand *job);
} LAUNCHERS[] = {
    {"srun", against_srun, for_srun},
    {"mpiexec.hydra", against_hydra, for_hydra},
    {"prterun", against_open_mpi, for_open_mpi},
    {"orterun", against_open_mpi, for_open_mpi},
};

/* Only Open MPI's launchers can use its way to reach hosts. */
static bool prefers_open_mpi(const struct plan *plan)
{
    bool has_agent = getenv("OMPI_MCA_plm_rsh_agent") || getenv("PRTE_MCA_plm_ssh_agent");
    return plan->prrte_options.count ||
           (has_agent && !plan->hydra_options.count && !getenv("HYDRA_LAUNCHER_EXEC"));
}

/* Adds its file to the command. NULL, with an explanation, if none will do. */
static const struct launcher *choose_launcher(struct job_to_hand *job)
{
    failure_explain("running on other hosts needs a launcher, and none is in PATH. Install Hydra "
                    "(mpiexec.hydra, in Debian's package mpich) or PRRTE (prterun; orterun in "
                    "Debian's openmpi-bin) on every host, or run inside a Slurm allocation");
    for (size_t i = 0; i < 2 * COUNT_OF(LAUNCHERS); i++) {
        const struct launcher *launcher = &LAUNCHERS[i % COUNT_OF(LAUNCHERS)];
        if (launcher->describe == for_srun
                ? !getenv("SLURM_JOB_ID")
                : launcher->describe == for_hydra && i < COUNT_OF(LAUNCHERS) &&
                      prefers_open_mpi(job->plan))
            continue;
        char *reason = duplicate_text(failure_take_explanation());
        char *file = tool_find(launcher->name);
        const char *objection = launcher->objection(job);
        if (file && !objection)
            words_add(&job->command, "%s", file);
        else if (file)
            failure_explain("%s %s, and no other launcher is in PATH. Install PRRTE (prterun; "
                            "orterun in Debian's openmpi-bin) on every host",
                            launcher->name, objection);
        else
            failure_explain("%s", reason);
        free(reason);
        free(file);
        if (file && !objection)
            return launcher;
    }
    return NULL;
}

static void survey_hosts(struct job_to_hand *job)
{
    const struct hosts *hosts = &job->placement->hosts;
    job->counts = allocate((size_t)hosts->count, sizeof *job->counts);
    const struct host *far = NULL;
    for (int rank = 0; rank < job->placement->size; rank++) {
        const struct host *host = host_of(job, rank);
        if (job->counts[host - hosts->items]++)
            continue;
        job->used_hosts++;
        if (host_is_local(host->name))
            continue;
        far = far ? far : host;
        job->ports_differ |= host->port != far->port;
        job->with_port = host->port ? host : job->with_port;
        job->with_ipv6 = strchr(host->name, ':') ? host : job->with_ipv6;
    }
}

static void clear_variables(void)
{
    static const char *const STALE[] = {"WEFT_JOB_SOCKET", "WEFT_JOB_HOSTS_BY_NAME", "PMI_PORT",
                                        "MPIEXEC_TIMEOUT"};
    for (size_t i = 0; i < COUNT_OF(STALE); i++)
        unsetenv(STALE[i]);
    choices_unset_variables();
    /* Hydra and PRRTE start their helpers with srun, which would give each one task's cpus. A shell
     * under srun holds its own, which the job must share. */
    if (getenv("SLURM_JOB_ID")) {
        variable_set("SLURM_CPU_BIND", "none");
        variable_set("SLURM_OVERCOMMIT", "1");
    }
    if (getenv("SLURM_STEP_ID"))
        variable_set("SLURM_OVERLAP", "1");
}

int handover(struct plan *plan, struct placement *placement)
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
    static struct job_to_hand job;
    job = (struct job_to_hand){plan, placement, .self = realpath("/proc/self/exe", NULL)};
    if (plan->timeout) {
        add_pair(&job.command, "timeout", "--foreground");
        words_add(&job.command, "--kill-after=%f",
                  plan->kill_after < 0 ? KILL_AFTER_SECONDS : (double)plan->kill_after / SECOND);
        words_add(&job.command, "%f", (double)plan->timeout / SECOND);
    }
    survey_hosts(&job);
    const struct launcher *launcher = choose_launcher(&job);
    if (!launcher)
        return EXIT_NOT_FOUND;
    if (relay_prepare(&plan->streams, &placement->hosts))
        return 1;
    if (far_rank_prepare(placement, plan, launcher->describe == for_open_mpi))
        return EXIT_USAGE;
    clear_variables();
    launcher->describe(&job);
    execvp(job.command.items[0], job.command.items);
    return FAIL(EXIT_CANNOT_RUN, "cannot run %s: %m", job.command.items[0]);
}
