#include "tools/mpiexec/handover/command.h"

#include "base/settings.h"
#include "job/mapping.h"

#include <fcntl.h>
#include <unistd.h>

static char *login_for(const struct host *host)
{
    return text_format("%s%s%s", host->user ? host->user : "", host->user ? "@" : "", host->name);
}

static const char *objection(const struct handed_job *job)
{
    return job->with_ipv6      ? "takes no IPv6 address"
           : job->ports_differ ? "takes only one port for all hosts"
           : job->plan->input_rank > 0 || job->plan->input_rank == INPUT_ALL
               ? "gives input only to rank 0"
               : NULL;
}

/* Hydra fills its list in order, and goes round. Spawned ranks go to the slots that are left. */
static void add_hosts(struct handed_job *job)
{
    const struct placement *placement = job->placement;
    const int *hosts = placement->host_of;
    int runs = 0;
    for (int rank = 0; rank < placement->size; rank++)
        runs += !rank || hosts[rank] != hosts[rank - 1];
    bool goes_round = runs > job->used_hosts;
    int end = goes_round ? mapping_period(hosts, placement->size) : placement->size;
    struct byte_queue list = {0};
    for (int rank = 0, count = 1; rank < end; rank++, count++) {
        if (rank + 1 < end && hosts[rank + 1] == hosts[rank])
            continue;
        append_item(&list, login_for(host_of(job, rank)), "\n");
        bool is_last = !goes_round && rank + 1 == end;
        append_item(&list,
                    text_format("%d", (int)larger(count, is_last ? host_of(job, rank)->slots : 0)),
                    ":");
        count = 0;
    }
    for (int i = 0; !goes_round && i < placement->hosts.count; i++) {
        const struct host *host = &placement->hosts.items[i];
        if (!job->counts[i] && host->slots && !host->port && !strchr(host->name, ':')) {
            append_item(&list, login_for(host), "\n");
            append_item(&list, text_format("%d", host->slots), ":");
        }
    }
    add_list(&job->command, "-hosts", "-f", &list);
}

/* Gives Hydra what the other launchers' variables say of how to reach hosts. */
static void tell_of_ssh(const struct handed_job *job)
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
static void describe(struct handed_job *job)
{
    const char *auditor = program_variable(job->plan->programs, "LD_AUDIT");
    if (auditor) {
        words_add(&job->command, "-genv");
        words_add(&job->command, "LD_AUDIT=%s", auditor);
    }
    words_add_all(&job->command, &job->plan->hydra_options);
    if (settings.fault_tolerance)
        words_add(&job->command, "-disable-auto-cleanup");
    add_hosts(job);
    tell_of_ssh(job);
    variable_set("I_MPI_PIN", "off"); /* it may be Intel's */
    variable_set("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off");
    if (job->plan->input_rank == INPUT_NONE) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    add_programs(job, "-env", &(struct words){0});
}

const struct taker hydra_taker = {objection, describe};
