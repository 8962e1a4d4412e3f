/* A rank's side of Weft's own mpiexec. tools/mpiexec/server.c lists the requests. */
#include "base/counters.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "job/channel.h"
#include "job/launcher.h"
#include "job/local_socket.h"
#include "job/printing.h"
#include "job/stall.h"
#include "job/wire.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELPER_SOCKET = 3, MOST_CALLS = 20 };

static bool counters_wanted;
static pid_t helper; /* the mpiexec that this process started */

static int read_welcome(const char *answer, const char *key)
{
    if (wire_equals(answer, "cmd", "taken"))
        return JOIN_NOT_A_RANK;
    if (wire_equals(answer, "cmd", "late"))
        return FAIL(MPI_ERR_OTHER, "the command that mpiexec started for this rank has ended. Have "
                                   "it wait for this program");
    job.id = (uint64_t)wire_number(answer, "id", 0);
    job.rank = (int)wire_number(answer, "rank", -1);
    job.size = job.local_size = (int)wire_number(answer, "size", 0);
    job.appnum = (int)wire_number(answer, "appnum", 0);
    job.universe_size = (int)wire_number(answer, "universe", job.size);
    job.host_count = 1;
    job.cores = (int)wire_number(answer, "cores", 1);
    job.crowded = wire_number(answer, "running", job.size) > job.cores;
    wire_decode(wire_find(answer, "parent"), launcher_parent_port, JOB_PORT_BYTES - 1);
    counters_wanted = wire_number(answer, "counters", 0);
    job.is_profiled = wire_number(answer, "profile", 0);
    if (job.rank < 0 || job.rank >= job.size || !wire_equals(answer, "key", key) ||
        wire_decode(wire_find(answer, "secret"), job.secret, JOB_SECRET_BYTES) != JOB_SECRET_BYTES)
        return FAIL(MPI_ERR_OTHER,
                    "mpiexec did not accept this process; use the mpiexec that was installed with "
                    "this library, and leave a rank its WEFT_JOB_ variables");
    return MPI_SUCCESS;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* See tools/mpiexec/admission.h. */
static int join(void)
{
    const char *key = variable("WEFT_JOB_KEY");
    int half = (int)strlen(key) / 2;
    struct stat output = {0};
    fstat(STDOUT_FILENO, &output);
    char *answer = NULL;
    for (int calls = 0; !answer && calls < MOST_CALLS; calls++) {
        if (calls)
            channel_close();
        int socket = local_socket_connect_any(variable("WEFT_JOB_SOCKET"));
        if (socket < 0)
            return FAIL(MPI_ERR_OTHER,
                        "cannot reach the mpiexec that WEFT_JOB_SOCKET names: %m. A rank must keep "
                        "mpiexec's network namespace; unset the variable to run alone");
        struct ucred other = {0};
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
        job.launcher_process = other.pid;
        channel_open(socket);
        answer = channel_ask("cmd=join world=%s rank=%s key=%.*s printing=%d output=%" PRId64,
                             variable("WEFT_JOB_WORLD"), variable("WEFT_JOB_RANK"), half, key,
                             (int)printing_style(), (int64_t)output.st_ino);
    }
    int result = read_welcome(answer ? answer : "", key + half);
    free(answer);
    if (result != MPI_SUCCESS)
        channel_close();
    return result;
}

void mpiexec_enter_world(void)
{
    channel_tell("cmd=enter_world");
}

/* The socket stays open: while it does, mpiexec knows that the rank is taken. */
void mpiexec_leave(void)
{
    for (size_t i = 0; counters_wanted && i < counter_count; i++)
        channel_tell("cmd=counter name=%s value=%" PRId64, counter_table[i].name,
                     atomic_load_explicit(counter_table[i].value, memory_order_relaxed));
    channel_tell("cmd=leave");
}

void mpiexec_tell_loss(const char *text)
{
    char *digits = wire_encode(text, strlen(text));
    channel_tell("cmd=lost text=%s", digits);
    free(digits);
}

static void publish(const void *address, size_t length)
{
    char *digits = wire_encode(address, length);
    channel_tell("cmd=publish address=%s", digits);
    free(digits);
}

static ssize_t fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    char *answer = channel_ask("cmd=fetch rank=%d", rank);
    ssize_t length =
        answer ? wire_decode(wire_find(answer, "address"), address, JOB_ADDRESS_LIMIT) : -1;
    free(answer);
    return length;
}

static void abort_job(int status)
{
    channel_tell("cmd=abort exitcode=%d", status);
}

/* Like any mpiexec, a helper lasts as long as the jobs that it started. */
static void part(void)
{
    if (!helper)
        return;
    channel_tell("cmd=exit");
    TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
}

static void put_word(FILE *file, char kind, const char *text)
{
    if (text)
        fprintf(file, "%c%s%c", kind, text, '\0');
}

/* Words that end with a zero, each after a letter that says what it is. */
static char *encode_commands(const struct job_command *commands, int count)
{
    char *bytes = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&bytes, &length);
    for (const struct job_command *command = commands; file && count--; command++) {
        fprintf(file, "n%d%c", command->count, '\0');
        put_word(file, 'd', command->directory);
        put_word(file, 'h', command->host);
        for (int i = 0; i < command->arguments.count; i++)
            put_word(file, 'a', command->arguments.items[i]);
        for (int i = 0; i < command->environment.count; i++)
            put_word(file, 'e', command->environment.items[i]);
    }
    bool fits = file && fclose(file) == 0 && length < WIRE_LINE_LIMIT / 4;
    char *digits = fits ? wire_encode(bytes, length) : NULL;
    free(bytes);
    return digits;
}

static int spawn(const struct job_command *commands, int count, const char *port)
{
    char *programs = encode_commands(commands, count);
    if (!programs)
        return FAIL(MPI_ERR_SPAWN, "the commands and their arguments pass the limit of %d bytes",
                    WIRE_LINE_LIMIT / 4);
    char *parent = wire_encode(port, strlen(port));
    char *answer = channel_ask("cmd=spawn parent=%s programs=%s", parent, programs);
    char *reason = answer ? wire_decode_text(wire_find(answer, "reason"), NULL) : NULL;
    int error = answer && wire_equals(answer, "rc", "0")
                    ? MPI_SUCCESS
                    : FAIL(MPI_ERR_SPAWN, "%s", reason ? reason : "mpiexec does not answer");
    free(reason);
    free(answer);
    free(parent);
    free(programs);
    return error;
}

bool mpiexec_spawn_has_failed(const char *port)
{
    char *parent = wire_encode(port, strlen(port));
    char *answer = channel_ask("cmd=spawn_state parent=%s", parent);
    bool has_failed = answer && wire_number(answer, "lost", 0);
    free(answer);
    free(parent);
    return has_failed;
}

/* This library lies in PREFIX/lib, or in PREFIX/lib/weft/ABI. */
static bool find_mpiexec(char path[static PATH_MAX])
{
    Dl_info self;
    char *folder = dladdr(&job, &self) ? realpath(self.dli_fname, NULL) : NULL;
    bool found = false;
    for (int up = 1; folder && !found && up <= 4 && strrchr(folder, '/'); up++) {
        *strrchr(folder, '/') = '\0';
        snprintf(path, PATH_MAX, "%s/bin/mpiexec", folder);
        found = up % 2 == 0 && access(path, X_OK) == 0;
    }
    free(folder);
    return found;
}

static int run_helper(char *path, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET);
    posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_SOCKET + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn(&helper, path, &actions, &attributes,
                            (char *[]){path, "--adopt-singleton", "3", NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int mpiexec_start(void)
{
    char path[PATH_MAX];
    int ends[2];
    if (!find_mpiexec(path))
        return FAIL(MPI_ERR_SPAWN, "bin/mpiexec is not installed beside Weft's library; start this "
                                   "program with mpiexec -n 1");
    if (descriptor_keep_pair(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), ends))
        return FAIL(MPI_ERR_SPAWN, "cannot make a socket for mpiexec: %m");
    int error = run_helper(path, ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return FAIL(MPI_ERR_SPAWN, "cannot start %s: %s", path, strerror(error));
    }
    channel_open(ends[0]);
    return MPI_SUCCESS;
}

const struct launcher mpiexec_launcher = {
    .join = join,
    .part = part,
    .publish = publish,
    .fetch = fetch,
    .abort = abort_job,
    .spawn = spawn,
    .publish_name = pmi_publish_name,
    .unpublish_name = pmi_unpublish_name,
    .lookup_name = pmi_lookup_name,
};
