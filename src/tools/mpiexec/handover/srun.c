#include "tools/mpiexec/handover/command.h"

#include "base/settings.h"
#include "tools/mpiexec/placement/allocation.h"

static const char *objection(const struct handed_job *job)
{
    return job->with_user || job->with_port ? "takes no user and no port"
           : job->plan->program_count > 1   ? "takes only one program"
                                            : NULL;
}

static const char *node_name(const struct host *host)
{
    const char *own = getenv("SLURMD_NODENAME");
    return own && host_is_local(host->name) ? own : host->name;
}

/* Whether each host in turn has `each` ranks, all have as many in the end, and Slurm lists them in
 * that order. */
static bool is_regular(const struct handed_job *job, int each)
{
    int size = job->placement->size;
    bool regular = size % job->used_hosts == 0;
    for (int rank = 0; regular && rank < size; rank++)
        regular = host_of(job, rank) == host_of(job, rank / each % job->used_hosts * each);
    struct hosts granted = {0};
    const char *list = getenv("SLURM_JOB_NODELIST");
    int found = 0;
    if (regular && list && !allocation_expand(&granted, list, &(struct host){0}))
        for (int i = 0; i < granted.count && found < job->used_hosts; i++)
            found += !strcmp(granted.items[i].name, node_name(host_of(job, found * each)));
    hosts_free(&granted);
    return found == job->used_hosts;
}

/* An arbitrary distribution fits any job, but Slurm cannot spawn from one. */
static void add_distribution(struct handed_job *job)
{
    int per_host = (int)larger(job->placement->size / job->used_hosts, 1);
    int each = is_regular(job, per_host) ? per_host : is_regular(job, 1) ? 1 : 0;
    struct byte_queue names = {0};
    for (int i = 0; i < (each ? job->used_hosts : job->placement->size); i++)
        append_item(&names, duplicate_text(node_name(host_of(job, each ? i * each : i))), "\n");
    words_add(&job->command, "--distribution=%s",
              each == per_host ? "block"
              : each           ? "cyclic"
                               : "arbitrary");
    if (each) {
        words_add(&job->command, "--nodes=%d", job->used_hosts);
        words_add(&job->command, "--ntasks-per-node=%d", per_host);
    } else {
        unsetenv("SLURM_NTASKS_PER_NODE");
    }
    add_list(&job->command, "--nodelist", "--nodelist", &names);
}

static void describe(struct handed_job *job)
{
    struct words *command = &job->command;
    const struct program *program = job->plan->programs;
    words_add(command, "--mpi=pmi2");
    words_add(command, "--export=ALL");
    words_add(command, "--kill-on-bad-exit=%d", !settings.fault_tolerance);
    if (settings.fault_tolerance)
        add_pair(command, "--no-kill", "--wait=0");
    add_input(job, "--input=");
    /* Each task gets all that the job has on its host, and takes its own share. */
    words_add(command, "--cpu-bind=none");
    words_add(command, "--overcommit");
    unsetenv("SLURM_HINT");
    add_distribution(job);
    if (program->directory)
        add_pair(command, "--chdir", program->directory);
    for (int i = 0; i < program->environment.count; i++)
        variable_put(program->environment.items[i]);
    add_program(job, program);
}

const struct taker srun_taker = {objection, describe};
