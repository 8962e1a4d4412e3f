#include "base/report.h"
#include "base/settings.h"
#include "job/cores.h"
#include "tools/mpiexec/binding.h"
#include "tools/mpiexec/guard.h"
#include "tools/mpiexec/handover.h"
#include "tools/mpiexec/profile.h"
#include "tools/mpiexec/server.h"
#include "tools/mpiexec/supervisor.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct plan plan;

static _Noreturn void refuse(int status)
{
    fprintf(stderr, "mpiexec: %s\n", failure_take_explanation());
    exit(status);
}

/* A pipe or socket that took the number of a closed standard stream would be mistaken for it. */
static void fill_standard_streams(void)
{
    for (int i = 0; i <= STDERR_FILENO; i++)
        if (fcntl(i, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

/* A lone program gets all the slots, and each of several gets one rank. */
static void fill_in_counts(int64_t slots)
{
    for (int i = 0; i < plan.program_count; i++)
        if (!plan.programs[i].count)
            plan.programs[i].count = plan.program_count > 1 ? 1 : (int)smaller(slots, INT32_MAX);
}

static int slots_here(void)
{
    if (plan.ranks_per_host)
        return plan.ranks_per_host;
    cpu_set_t allowed;
    cores_allowed(&allowed);
    return cores_usable(&allowed);
}

static void open_supervisor(void)
{
    int notices = guard_start();
    output_open();
    supervisor_open(&plan, notices);
    server_open(&plan);
}

static int run_here(void)
{
    if (plan.input_rank >= plan_size(&plan))
        refuse(FAIL(EXIT_USAGE, "--stdin is %d, but the job has no such rank", plan.input_rank));
    if (plan.profile_path && profile_check_path(plan.profile_path))
        refuse(EXIT_USAGE);
    int size = (int)smaller(plan_size(&plan), RANK_LIMIT);
    if (binding_divide(plan.binding, size, &plan.shares))
        refuse(EXIT_USAGE);
    open_supervisor();
    int status = world_start(&plan, NULL);
    if (status && !world_count)
        refuse(status);
    if (status)
        output_note("%s", failure_take_explanation());
    return supervisor_run();
}

int main(int count, char **arguments)
{
    fill_standard_streams();
    if (plan_parse(&plan, arguments + (count > 0)))
        refuse(EXIT_USAGE);
    if (plan.adopted_socket) {
        plan.timeout = 0;
        open_supervisor();
        server_adopt(plan.adopted_socket);
        return supervisor_run();
    }
    for (int i = 0; i < plan.environment.count; i++)
        variable_put(plan.environment.items[i]);
    static struct hosts hosts;
    if (settings_load() || hosts_read(&hosts, &plan))
        refuse(EXIT_USAGE);
    bool elsewhere = hosts.count ? !hosts_are_local(&hosts) : handover_has_allocation();
    if (hosts.count || elsewhere)
        fill_in_counts(hosts_slots(&hosts));
    if (elsewhere && plan.profile_path)
        refuse(FAIL(EXIT_USAGE,
                    "--profile works only for a job on this host, and this one would go "
                    "to another launcher. Run it on one host, or leave the option out"));
    if (elsewhere)
        refuse(handover(&plan, &hosts));
    settings_warn_of_unknown();
    if (!plan.programs->count || plan.program_count > 1)
        fill_in_counts(slots_here());
    return run_here();
}
