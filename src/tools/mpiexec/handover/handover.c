#include "tools/mpiexec/handover/handover.h"

#include "base/clock.h"
#include "base/report.h"
#include "base/settings.h"
#include "job/mapping.h"
#include "tools/mpiexec/handover/command.h"
#include "tools/mpiexec/handover/far_rank.h"
#include "tools/mpiexec/handover/observer.h"
#include "tools/mpiexec/handover/relay.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/tool.h"

#include <unistd.h>

enum { KILL_AFTER_SECONDS = 3, SPARE_CONNECTIONS = 8 };

/* Only Open MPI's launchers can use its way to reach hosts. And Hydra connects to a host anew for
 * each run of ranks there, which an ssh server allows only a few times at once. */
static bool prefers_open_mpi(const struct handed_job *job)
{
    bool has_agent = getenv("OMPI_MCA_plm_rsh_agent") || getenv("PRTE_MCA_plm_ssh_agent");
    bool scattered = job->runs > job->used_hosts + SPARE_CONNECTIONS;
    return job->plan->prrte_options.count ||
           ((has_agent || scattered) && !job->plan->hydra_options.count &&
            !getenv("HYDRA_LAUNCHER_EXEC"));
}

/* Adds its file to the command. NULL, with an explanation, if none will do. */
static const struct taker *choose_launcher(struct handed_job *job)
{
    const struct {
        const char *name;
        const struct taker *taker;
        bool suits;
    } launchers[] = {
        {"srun", &srun_taker, getenv("SLURM_JOB_ID")},
        {"mpiexec.hydra", &hydra_taker, !prefers_open_mpi(job)},
        {"prterun", &open_mpi_taker, true},
        {"orterun", &open_mpi_taker, !settings.fault_tolerance}, /* it would never end */
        {"mpiexec.hydra", &hydra_taker, true},
    };
    const char *objector = NULL;
    const char *objection = NULL;
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        const struct taker *taker = launchers[i].taker;
        char *file = launchers[i].suits ? tool_find(launchers[i].name) : NULL;
        if (!file)
            continue;
        objector = launchers[i].name;
        objection = taker->objection ? taker->objection(job) : NULL;
        if (!objection)
            words_add(&job->command, "%s", file);
        free(file);
        if (!objection)
            return taker;
    }
    if (objector)
        failure_explain("%s %s, and no other launcher is in PATH. Install PRRTE (prterun; orterun "
                        "in Debian's openmpi-bin) on every host",
                        objector, objection);
    else
        failure_explain("running on other hosts needs a launcher, and none is in PATH. Install "
                        "Hydra (mpiexec.hydra, in Debian's package mpich) or PRRTE (prterun; "
                        "orterun in Debian's openmpi-bin) on every host, or run inside a Slurm "
                        "allocation");
    return NULL;
}

static void survey_hosts(struct handed_job *job)
{
    const struct hosts *hosts = &job->placement->hosts;
    job->counts = allocate((size_t)hosts->count, sizeof *job->counts);
    const struct host *far = NULL;
    int period = mapping_period(job->placement->host_of, job->placement->size);
    for (int rank = 0; rank < job->placement->size; rank++) {
        const struct host *host = host_of(job, rank);
        job->runs += !rank || (rank < period && host != host_of(job, rank - 1));
        if (job->counts[host - hosts->items]++)
            continue;
        job->used_hosts++;
        if (host_is_local(host->name))
            continue;
        far = far ? far : host;
        job->ports_differ |= host->port != far->port;
        job->with_user = host->user ? host : job->with_user;
        job->with_port = host->port ? host : job->with_port;
        job->with_ipv6 = strchr(host->name, ':') ? host : job->with_ipv6;
    }
}

static void clear_variables(void)
{
    static const char *const STALE[] = {"WEFT_JOB_SOCKET", "PMI_PORT", "MPIEXEC_TIMEOUT"};
    for (size_t i = 0; i < COUNT_OF(STALE); i++)
        unsetenv(STALE[i]);
    choices_unset_variables();
    /* Hydra and PRRTE start their helpers with srun, which would give each one task's cpus. And a
     * step would wait for those that a shell under srun, or a spawn's parents, hold. */
    if (getenv("SLURM_JOB_ID")) {
        variable_set("SLURM_CPU_BIND", "none");
        variable_set("SLURM_OVERCOMMIT", "1");
        variable_set("SLURM_OVERLAP", "1");
    }
}

int handover(struct plan *plan, struct placement *placement)
{
    for (int i = 0; i < plan->program_count; i++) {
        /* A program that is not here may well be on the other hosts. */
        program_find(&plan->programs[i]);
        int refusal = loader_redirect(&plan->programs[i], true);
        if (refusal)
            return refusal;
    }
    if (plan->counters)
        variable_set("WEFT_JOB_COUNTERS", "1");
    static struct handed_job job;
    job = (struct handed_job){plan, placement, .self = realpath("/proc/self/exe", NULL)};
    if (plan->timeout) {
        add_pair(&job.command, "timeout", "--foreground");
        words_add(&job.command, "--kill-after=%f",
                  plan->kill_after < 0 ? KILL_AFTER_SECONDS : (double)plan->kill_after / SECOND);
        words_add(&job.command, "%f", (double)plan->timeout / SECOND);
    }
    survey_hosts(&job);
    const struct taker *launcher = choose_launcher(&job);
    if (!launcher)
        return EXIT_NOT_FOUND;
    if (relay_prepare(&plan->streams, &placement->hosts))
        return 1;
    if (far_rank_prepare(placement, plan, launcher == &open_mpi_taker))
        return EXIT_USAGE;
    int status = observer_start(plan, placement->size);
    if (status)
        return status;
    clear_variables();
    launcher->describe(&job);
    execvp(job.command.items[0], job.command.items);
    return FAIL(EXIT_CANNOT_RUN, "cannot run %s: %m", job.command.items[0]);
}
