/* The root opens a port and has the launcher start a job, which calls that port in MPI_Init. */
#include "runtime/processes.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "base/settings.h"
#include "runtime/call.h"
#include "runtime/port.h"
#include "runtime/spawn_commands.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { START_SECONDS = 180, BETWEEN_INQUIRIES = 100 * MILLISECOND };

/* Of one command's processes. */
struct spawn_outcome {
    int asked, started;
};

static int check(const struct spawn_arguments *order)
{
    if (order->command_count < 1)
        return FAIL(MPI_ERR_ARG, "count is %d; it must be positive", order->command_count);
    if (!order->commands || !order->counts)
        return FAIL(MPI_ERR_ARG, "array_of_commands or array_of_maxprocs is NULL at the root");
    int64_t sum = 0;
    for (int i = 0; i < order->command_count; i++) {
        if (!order->commands[i] || !*order->commands[i])
            return FAIL(MPI_ERR_ARG, "command %d is NULL or empty at the root", i);
        if (order->counts[i] < 0)
            return FAIL(MPI_ERR_ARG, "maxprocs is %d; it must not be negative", order->counts[i]);
        sum += order->counts[i];
    }
    if (sum < 1 || sum > INT_MAX)
        return FAIL(MPI_ERR_ARG, "maxprocs comes to %jd in all; it must be from 1 to %d",
                    (intmax_t)sum, INT_MAX);
    return MPI_SUCCESS;
}

/* In a job that survives, nothing else would end the wait for children that have died. */
static int await_children(const char *port, int64_t deadline, int *socket)
{
    while (settings.fault_tolerance && clock_nanoseconds() < deadline) {
        int error = port_accept(port, clock_nanoseconds() + BETWEEN_INQUIRIES, socket);
        if (error != MPI_ERR_PORT)
            return error;
        failure_take_explanation();
        if (job_spawn_has_failed(port))
            return FAIL(MPI_ERR_SPAWN, "a child has died before the end of its MPI_Init");
    }
    return port_accept(port, deadline, socket);
}

static int launch(const struct spawn_arguments *order, const char *port,
                  struct spawn_outcome *outcomes)
{
    struct job_command *commands = NULL;
    int error = spawn_commands_make(order, &commands);
    if (error)
        return error;
    for (int i = 0; i < order->command_count; i++)
        outcomes[i].started = commands[i].count;
    error = job_spawn(commands, order->command_count, port);
    spawn_commands_free(commands, order->command_count);
    return error;
}

static int launch_and_answer(const struct spawn_arguments *order, struct spawn_outcome *outcomes,
                             int *socket)
{
    char port[JOB_PORT_BYTES];
    int error = port_open(NULL, job_may_spread(), port);
    if (error)
        return error;
    /* Weft's mpiexec ends a job whose children never come. Others may not even know. */
    int64_t deadline =
        job_may_spread() ? clock_nanoseconds() + (int64_t)START_SECONDS * SECOND : NO_DEADLINE;
    if (!(error = launch(order, port, outcomes)) &&
        (error = await_children(port, deadline, socket)) == MPI_ERR_PORT)
        error = FAIL(MPI_ERR_SPAWN,
                     "the launcher took the request, but in %d seconds no child has called "
                     "MPI_Init. See the launcher's messages; it may lack free slots",
                     START_SECONDS);
    port_close(port);
    return error;
}

/* Returns their count, or 0 where the root cannot be heard, which fails the meeting too. */
static int share_outcomes(struct comm *comm, int root, int count, struct spawn_outcome **outcomes)
{
    if (collective_bcast(&comm->collective, &count, sizeof count, root) || !count)
        return 0;
    if (!*outcomes)
        *outcomes = allocate((size_t)count, sizeof **outcomes);
    int64_t bytes = count * (int64_t)sizeof **outcomes;
    return collective_bcast(&comm->collective, *outcomes, bytes, root) ? 0 : count;
}

static int spawn(const struct spawn_arguments *order, int root, struct comm *comm,
                 struct comm **result, int *codes, int failure_code)
{
    *result = NULL;
    int error = processes_check_root(comm, root);
    if (error)
        return error;
    struct spawn_outcome *outcomes = NULL;
    int count = 0, socket = -1;
    if (comm->team.rank == root && !(error = check(order))) {
        outcomes = allocate((size_t)(count = order->command_count), sizeof *outcomes);
        for (int i = 0; i < count; i++)
            outcomes[i].asked = order->counts[i];
        error = launch_and_answer(order, outcomes, &socket);
    }
    count = share_outcomes(comm, root, count, &outcomes);
    socket = error ? -1 : socket;
    error = processes_meet(comm, root, socket, error, result);
    error = error == MPI_ERR_PORT ? MPI_ERR_SPAWN : error; /* the program has named no port */
    if (socket >= 0)
        close(socket);
    for (int i = 0; codes && i < count; i++)
        for (int j = 0; j < outcomes[i].asked; j++)
            *codes++ = error || j >= outcomes[i].started ? failure_code : MPI_SUCCESS;
    free(outcomes);
    return error;
}

int processes_spawn(const char *command, char **arguments, int count, struct info *info, int root,
                    struct comm *comm, struct comm **result, int *codes, int failure_code)
{
    struct spawn_arguments order = {1, (char **)&command, &arguments, &count, &info};
    return spawn(&order, root, comm, result, codes, failure_code);
}

int processes_spawn_multiple(int command_count, char **commands, char ***arguments,
                             const int *counts, struct info **infos, int root, struct comm *comm,
                             struct comm **result, int *codes, int failure_code)
{
    struct spawn_arguments order = {command_count, commands, arguments, counts, infos};
    return spawn(&order, root, comm, result, codes, failure_code);
}
