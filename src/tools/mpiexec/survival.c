#include "tools/mpiexec/survival.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "job/wire.h"
#include "tools/mpiexec/server.h"
#include "tools/mpiexec/supervisor.h"

#include <string.h>
#include <sys/wait.h>

static int lost_count, first_status;

bool survival_applies(void)
{
    return settings.fault_tolerance && !supervisor_signal() && !supervisor_is_doomed();
}

char *survival_describe(int ending)
{
    return WIFSIGNALED(ending) ? text_format("was killed by signal %d (%s)", WTERMSIG(ending),
                                             strsignal(WTERMSIG(ending)))
                               : text_format("exited with status %d without calling MPI_Finalize",
                                             WEXITSTATUS(ending));
}

void survival_lose(struct rank *rank, int ending, const char *how)
{
    if (rank->is_lost)
        return;
    rank->is_lost = true;
    output_note("%s is lost: it %s", rank->name, how);
    if (!lost_count++)
        first_status =
            WIFSIGNALED(ending) ? EXIT_BY_SIGNAL + WTERMSIG(ending) : WEXITSTATUS(ending);
}

void survival_tell_of_spawn(struct connection *connection, const char *request)
{
    bool has_lost = false;
    for (int i = 0; i < world_count; i++)
        if (worlds[i]->parent_port && wire_equals(request, "parent", worlds[i]->parent_port))
            for (int rank = 0; rank < worlds[i]->size; rank++)
                has_lost |= worlds[i]->ranks[rank].is_lost;
    server_answer(connection, "cmd=spawn_state lost=%d", has_lost);
}

void survival_close(void)
{
    int rank_count = 0;
    for (int i = 0; i < world_count; i++)
        rank_count += worlds[i]->size;
    if (!lost_count || lost_count < rank_count)
        return;
    output_note(NO_SURVIVORS);
    supervisor_keep_status(first_status ? first_status : 1);
}
