#include "base/report.h"
#include "base/settings.h"
#include "job/cores.h"
#include "tools/mpiexec/guard.h"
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

static void fill_in_counts(void)
{
    for (int i = 0; i < plan.program_count; i++) {
        int *count = &plan.programs[i].count;
        if (!*count && plan.program_count == 1 && !plan.ranks_per_host) {
            cpu_set_t allowed;
            cores_allowed(&allowed);
            *count = cores_usable(&allowed);
        } else if (!*count) {
            *count = plan.program_count == 1 ? plan.ranks_per_host : 1;
        }
    }
}

static int run_here(void)
{
    int notices = guard_start();
    output_open();
    supervisor_open(&plan, notices);
    server_open(&plan);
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
    for (int i = 0; i < plan.environment.count; i++)
        putenv(plan.environment.items[i]);
    if (settings_load())
        refuse(EXIT_USAGE);
    settings_warn_of_unknown();
    fill_in_counts();
    return run_here();
}
