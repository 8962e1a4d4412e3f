#include "tools/mpiexec/world.h"

#include "base/clock.h"
#include "base/report.h"
#include "job/local_socket.h"
#include "job/wire.h"
#include "tools/mpiexec/admission.h"
#include "tools/mpiexec/binding.h"
#include "tools/mpiexec/guard.h"
#include "tools/mpiexec/input.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/rank_variables.h"
#include "tools/mpiexec/server.h"
#include "tools/mpiexec/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DESCRIPTORS_PER_RANK = 3, SPARE_DESCRIPTORS = 16 };

struct world **worlds;
int world_count;
struct list running_ranks;
int running_count;
int64_t latest_ending;

static struct rlimit inherited_limit;

struct world *world_add(int size)
{
    struct world *world = allocate(1, sizeof *world);
    *world = (struct world){.number = world_count, .size = size, .company = running_count + size};
    world->ranks = allocate((size_t)size, sizeof *world->ranks);
    random_fill(&world->id, sizeof world->id);
    random_fill(world->secret, sizeof world->secret);
    for (int i = 0; i < size; i++) {
        struct rank *rank = &world->ranks[i];
        *rank = (struct rank){.world = world, .number = i};
        for (int j = 0; j < 2; j++)
            rank->streams[j] = (struct stream){.watch.descriptor = -1,
                                               .origin = {world->number, i, size, .stream = j + 1}};
        if (world->number)
            snprintf(rank->name, sizeof rank->name, "rank %d of spawn %d", i, world->number);
        else
            snprintf(rank->name, sizeof rank->name, "rank %d", i);
    }
    worlds = reallocate(worlds, (size_t)world_count + 1, sizeof(struct world *));
    return worlds[world_count++] = world;
}

void rank_set_process(struct rank *rank, pid_t process)
{
    rank->process = process;
    running_count += process ? 1 : -1;
    if (process) {
        list_append(&running_ranks, &rank->running);
    } else {
        list_remove(&running_ranks, &rank->running);
        latest_ending = clock_nanoseconds();
    }
}

static void set_variables(const struct rank *rank, const struct plan *plan)
{
    const struct words *own = &plan->programs[rank->appnum].environment;
    for (int i = 0; i < own->count; i++)
        variable_put(own->items[i]);
    int size = rank->world->size;
    rank_variables_set(&(struct position){rank->number, size, rank->number, size});
    char world[16];
    snprintf(world, sizeof world, "%d", rank->world->number);
    variable_set("WEFT_JOB_WORLD", world);
    variable_set("WEFT_JOB_SOCKET", server_name());
    variable_set("WEFT_JOB_KEY", admission_key());
    /* A launcher that started mpiexec itself knows nothing of these ranks. */
    unsetenv("PMI_FD");
    unsetenv("PMIX_NAMESPACE");
    variable_set("PMI_PORT", WIRE_NO_PMI_PORT);
}

static bool enter_directory(const char *directory)
{
    if (!directory)
        return true;
    if (chdir(directory))
        return false;
    char *path = get_current_dir_name();
    if (path)
        variable_set("PWD", path);
    free(path);
    return true;
}

/* Ranks stay in mpiexec's process group, so that a terminal treats them as it does any command. */
static _Noreturn void become_rank(const struct rank *rank, const struct plan *plan,
                                  const int ends[static 3])
{
    const struct program *program = &plan->programs[rank->appnum];
    binding_apply(plan, rank->number);
    for (int i = 0; i < 3; i++)
        if (ends[i] >= 0)
            dup2(ends[i], i);
    if (ends[0] < 0 && rank->number != plan->input_rank) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    set_variables(rank, plan);
    setrlimit(RLIMIT_NOFILE, &inherited_limit);
    guard_restore_signals();
    if (enter_directory(program->directory))
        execvp(program->file, program->arguments.items);
    dprintf(STDERR_FILENO, "mpiexec: cannot run %s: %s\n", program->arguments.items[0],
            errno == ENOENT ? "its interpreter is missing; does its first line end in a carriage "
                              "return?"
                            : strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

static bool connect_streams(struct rank *rank, const struct plan *plan, int ends[static 3])
{
    bool is_alone = world_count == 1 && rank->world->size == 1;
    return streams_open(rank->streams, &plan->streams, is_alone, ends + 1) &&
           (plan->input_rank != INPUT_ALL || (ends[0] = input_add_reader()) >= 0);
}

static bool names_process(const char *pattern)
{
    return pattern && strstr(pattern, "%i");
}

static int start_rank(struct rank *rank, const struct plan *plan)
{
    const struct stream_options *options = &plan->streams;
    bool files_come_late = names_process(options->files[0]) || names_process(options->files[1]);
    int ends[3] = {-1, -1, -1};
    bool has_streams = connect_streams(rank, plan, ends);
    int status = has_streams && !files_come_late ? streams_add_files(rank->streams, options) : 0;
    pid_t supervisor = getpid();
    pid_t process = has_streams && !status ? fork() : -1;
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, supervisor); /* Yama would keep reports from its stack */
        if (getppid() != supervisor)
            _exit(1);
        become_rank(rank, plan, ends);
    }
    if (process < 0 && !status)
        status = FAIL(1,
                      "cannot start %s: %m. Start fewer ranks, or raise the limits that `ulimit "
                      "-a` shows",
                      rank->name);
    for (int i = 0; i < 3; i++)
        if (ends[i] >= 0)
            close(ends[i]);
    if (status)
        return status;
    rank->streams[0].origin.process = rank->streams[1].origin.process = process;
    rank_set_process(rank, process);
    return files_come_late ? streams_add_files(rank->streams, options) : 0;
}

static int make_room(const struct plan *plan)
{
    int64_t size = plan_size(plan);
    int each = DESCRIPTORS_PER_RANK + !!plan->streams.files[0] + !!plan->streams.files[1] +
               (plan->input_rank == INPUT_ALL);
    if (size > RANK_LIMIT)
        return FAIL(EXIT_USAGE, "%" PRId64 " ranks are too many for one host; the limit is %d",
                    size, RANK_LIMIT);
    if (!inherited_limit.rlim_max)
        getrlimit(RLIMIT_NOFILE, &inherited_limit);
    rlim_t most = inherited_limit.rlim_max;
    rlim_t needed = (rlim_t)((running_count + size) * each) + SPARE_DESCRIPTORS;
    if (needed > most)
        return FAIL(1,
                    "%" PRId64
                    " ranks need %ju open files, but the hard limit is %ju. Start fewer, "
                    "or raise `ulimit -Hn`",
                    size, (uintmax_t)needed, (uintmax_t)most);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    return 0;
}

int world_start(struct plan *plan, const char *parent_port)
{
    int status = make_room(plan);
    for (int i = 0; !status && i < plan->program_count; i++)
        if (!(status = program_find(&plan->programs[i])))
            status = loader_redirect(&plan->programs[i], false);
    int size = (int)plan_size(plan);
    if (status)
        return status;
    admission_key(); /* made once, and not in each fork */
    output_drain();  /* ends any burst, which new streams would not respect */
    struct world *world = world_add(size);
    world->parent_port = parent_port ? duplicate_text(parent_port) : NULL;
    struct rank *rank = world->ranks;
    for (int appnum = 0; appnum < plan->program_count; appnum++) {
        for (int i = 0; !status && i < plan->programs[appnum].count; i++, rank++) {
            rank->appnum = appnum;
            status = start_rank(rank, plan);
        }
    }
    if (plan->input_rank == INPUT_ALL)
        input_start();
    if (status)
        supervisor_end_job(status);
    return status;
}
