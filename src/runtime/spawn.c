/* The root opens a port and has the launcher start a job, which calls that port in MPI_Init. */
#include "runtime/processes.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "base/settings.h"
#include "runtime/call.h"
#include "runtime/port.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { START_SECONDS = 180, BETWEEN_INQUIRIES = 100 * MILLISECOND };

/* The root's arguments. */
struct spawn_arguments {
    int command_count;
    char **commands;
    char ***arguments;
    const int *counts;
    struct info **infos;
};

/* Texts and a NULL after them. */
struct texts {
    char **items;
    size_t count;
};

static char *join(const char *first, const char *between, const char *second)
{
    size_t size = strlen(first) + strlen(between) + strlen(second) + 1;
    char *text = allocate_bytes(size);
    snprintf(text, size, "%s%s%s", first, between, second);
    return text;
}

static void add(struct texts *texts, char *text)
{
    texts->items = reallocate(texts->items, texts->count + 2, sizeof(char *));
    texts->items[texts->count++] = text;
    texts->items[texts->count] = NULL;
}

static void free_texts(char **items)
{
    for (char **item = items; *item; item++)
        free(*item);
    free(items);
}

static char *absolute(const char *base, const char *path)
{
    return *path == '/' ? duplicate_text(path) : join(base, "/", path);
}

static char *program_in(const char *base, const char *folder, const char *name)
{
    char *whole = absolute(base, folder);
    char *path = absolute(whole, name);
    free(whole);
    struct stat file;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

/* A name that is in none of the caller's folders is left for the launcher to seek in PATH. */
static char *find_program(const char *name, const char *search_path, const char *here,
                          const char *directory)
{
    char *folders = duplicate_text(search_path ? search_path : "");
    char *path = NULL;
    for (char *rest = search_path ? folders : NULL; rest && !path;)
        path = program_in(here, strsep(&rest, ":"), name);
    free(folders);
    if (!path)
        path = program_in(here, directory, name);
    if (!path)
        path = program_in(here, here, name);
    return path ? path : duplicate_text(name);
}

/* The children must run on Weft too, and with this job's settings. */
static char **environment_for(struct info *info)
{
    struct texts variables = {allocate(1, sizeof(char *)), 0};
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LD_AUDIT=", strlen("LD_AUDIT=")) == 0 ||
            (strncmp(*entry, "WEFT_", strlen("WEFT_")) == 0 &&
             strncmp(*entry, "WEFT_JOB_", strlen("WEFT_JOB_")) != 0))
            add(&variables, duplicate_text(*entry));
    const char *handler = info_value(info, "mpi_initial_errhandler");
    if (handler)
        add(&variables, join("WEFT_JOB_ERRHANDLER", "=", handler));
    const char *kinds = info_value(info, "mpi_memory_alloc_kinds");
    if (kinds)
        add(&variables, join("WEFT_MEMORY_ALLOC_KINDS", "=", kinds));
    char *lines = duplicate_text(info_value(info, "env") ? info_value(info, "env") : "");
    for (char *rest = lines; rest;) {
        const char *line = strsep(&rest, "\n");
        if (strchr(line, '='))
            add(&variables, duplicate_text(line));
    }
    free(lines);
    return variables.items;
}

static struct job_command describe(const struct spawn_arguments *order, int position,
                                   const char *here)
{
    struct info *info = order->infos ? order->infos[position] : NULL;
    const char *folder = info_value(info, "wdir");
    char *directory = folder ? absolute(here, folder) : duplicate_text(here);
    struct texts arguments = {0};
    add(&arguments,
        find_program(order->commands[position], info_value(info, "path"), here, directory));
    for (char **word = order->arguments ? order->arguments[position] : NULL; word && *word; word++)
        add(&arguments, duplicate_text(*word));
    return (struct job_command){order->counts[position], arguments.items, environment_for(info),
                                directory, info_value(info, "host")};
}

static int launch(const struct spawn_arguments *order, const char *port)
{
    char *here = getcwd(NULL, 0);
    if (!here)
        return FAIL(MPI_ERR_SPAWN, "the working folder is gone: %m");
    struct job_command *commands = allocate((size_t)order->command_count, sizeof *commands);
    for (int i = 0; i < order->command_count; i++)
        commands[i] = describe(order, i, here);
    int error = job_spawn(commands, order->command_count, port);
    for (int i = 0; i < order->command_count; i++) {
        free_texts(commands[i].arguments);
        free_texts(commands[i].environment);
        free(commands[i].directory);
    }
    free(commands);
    free(here);
    return error;
}

static int check(const struct spawn_arguments *order, int *total)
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
    *total = (int)sum;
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

static int launch_and_answer(const struct spawn_arguments *order, int *socket)
{
    char port[JOB_PORT_BYTES];
    int error = port_open(NULL, job_may_spread(), port);
    if (error)
        return error;
    /* Weft's mpiexec ends a job whose children never come. Others may not even know. */
    int64_t deadline =
        job_may_spread() ? clock_nanoseconds() + (int64_t)START_SECONDS * SECOND : NO_DEADLINE;
    if (!(error = launch(order, port)) &&
        (error = await_children(port, deadline, socket)) == MPI_ERR_PORT)
        error = FAIL(MPI_ERR_SPAWN,
                     "the launcher took the request, but in %d seconds no child has called "
                     "MPI_Init. See the launcher's messages; it may lack free slots",
                     START_SECONDS);
    port_close(port);
    return error;
}

static int spawn(const struct spawn_arguments *order, int root, struct comm *comm,
                 struct comm **result, int *codes, int failure_code)
{
    *result = NULL;
    int error = processes_check_root(comm, root);
    if (error)
        return error;
    int total = 0;
    int socket = -1;
    if (comm->team.rank == root && !(error = check(order, &total)))
        error = launch_and_answer(order, &socket);
    socket = error ? -1 : socket;
    error = processes_meet(comm, root, socket, error, result);
    error = error == MPI_ERR_PORT ? MPI_ERR_SPAWN : error; /* the program has named no port */
    if (socket >= 0)
        close(socket);
    if (!error)
        total = (*result)->team.map.size;
    else if (collective_bcast(&comm->collective, &total, sizeof total, root))
        total = 0;
    for (int i = 0; codes && i < total; i++)
        codes[i] = error ? failure_code : MPI_SUCCESS;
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
