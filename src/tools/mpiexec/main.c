#include "base/report.h"
#include "base/settings.h"
#include "tools/mpiexec/guard.h"
#include "tools/mpiexec/handover/far_rank.h"
#include "tools/mpiexec/handover/handover.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/placement/display.h"
#include "tools/mpiexec/profile.h"
#include "tools/mpiexec/server.h"
#include "tools/mpiexec/supervisor.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct plan plan;
static struct placement placement;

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

static void open_supervisor(void)
{
    int notices = guard_start();
    output_open();
    supervisor_open(&plan, notices);
    server_open(&plan);
}

static void share_processors(void)
{
    struct rules rules;
    if (placement_rules(&placement, placement.host_of[0], &rules) ||
        placement_shares(&placement, &rules, placement.size, &plan.shares))
        refuse(EXIT_USAGE);
    bool reports = chosen_is_on(&plan.choices.items[CHOICE_REPORT_BINDINGS]);
    for (int rank = 0; reports && rank < placement.size; rank++)
        display_binding(rank, NULL, plan.shares ? &plan.shares[rank] : NULL);
}

/* The other hosts may not be like this one, so what cannot be shown may still run. */
static void show_map(void)
{
    if (!display_map(&placement, &plan))
        return;
    if (placement.only_looking || placement.is_local)
        refuse(EXIT_USAGE);
    fprintf(stderr, "mpiexec: no map, since on this host %s\n", failure_take_explanation());
}

static int run_here(void)
{
    share_processors();
    loader_stop_open_mpi(placement.size);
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
    if (count > 1 && strcmp(arguments[1], FAR_RANK_OPTION) == 0)
        refuse(far_rank_run(arguments + 2));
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
    if (settings_load() || placement_make(&placement, &plan))
        refuse(EXIT_USAGE);
    if (plan.input_rank >= placement.size)
        refuse(FAIL(EXIT_USAGE, "--stdin is %d, but the job has no such rank", plan.input_rank));
    if (placement.only_looking || chosen_is_on(&plan.choices.items[CHOICE_DISPLAY_MAP]))
        show_map();
    if (placement.only_looking)
        return 0;
    if (plan.profile_path && profile_check_path(plan.profile_path))
        refuse(EXIT_USAGE);
    if (!placement.is_local)
        refuse(handover(&plan, &placement));
    settings_warn_of_unknown();
    return run_here();
}
