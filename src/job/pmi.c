/* The PMI-1 wire protocol, which Hydra and `srun --mpi=pmi2` speak. */
#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "job/channel.h"
#include "job/exchange.h"
#include "job/mapping.h"
#include "job/wire.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE_LIMIT = 1024, /* of the servers */
    PIECE_BYTES = 320, /* of a value; as digits, with the other fields, they fit a line */
    SPACE_BYTES = 257,
};

static char space[SPACE_BYTES]; /* the job's "kvsname" */

/* Servers leave rc out when it is 0. */
static bool is_good(const char *answer, const char *command)
{
    return answer && wire_equals(answer, "cmd", command) && wire_number(answer, "rc", 0) == 0;
}

/* These three free the answer. */
static bool succeeded(char *answer, const char *command)
{
    bool good = is_good(answer, command);
    free(answer);
    return good;
}

static int number_in(char *answer, const char *key)
{
    int64_t number = answer ? wire_number(answer, key, -1) : -1;
    free(answer);
    return number < 0 || number > INT_MAX ? -1 : (int)number;
}

static char *text_in(char *answer, const char *command, const char *key)
{
    char *text = is_good(answer, command) ? wire_copy(answer, key) : NULL;
    free(answer);
    return text;
}

static char *get_text(const char *key)
{
    return text_in(channel_ask("cmd=get kvsname=%s key=%s", space, key), "get_result", "value");
}

/* A value goes in pieces. Each starts with M if more follow, and with L if it is the last. */
static bool put(const char *key, const void *value, size_t length)
{
    bool good = true;
    for (size_t done = 0; good && (done < length || !done); done += PIECE_BYTES) {
        bool last = length - done <= PIECE_BYTES;
        char *digits = wire_encode((const char *)value + done, last ? length - done : PIECE_BYTES);
        good = succeeded(channel_ask("cmd=put kvsname=%s key=weft-%s-%d-%zu value=%c%s", space, key,
                                     job.rank, done, last ? 'L' : 'M', digits),
                         "put_result");
        free(digits);
    }
    return good;
}

static ssize_t get(int rank, const char *key, void *value, size_t capacity)
{
    for (size_t done = 0;; done += PIECE_BYTES) {
        char name[64];
        snprintf(name, sizeof name, "weft-%s-%d-%zu", key, rank, done);
        char *piece = get_text(name);
        bool last = piece && *piece == 'L';
        ssize_t count =
            piece && *piece ? wire_decode(piece + 1, (char *)value + done, capacity - done) : -1;
        free(piece);
        if (count >= 0 && last)
            return (ssize_t)done + count;
        if (count != PIECE_BYTES)
            return -1;
    }
}

static bool barrier(void)
{
    return succeeded(channel_ask("cmd=barrier_in"), "barrier_out");
}

static int number_variable(const char *name)
{
    const char *text = getenv(name);
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : -1;
    return number < 0 || number > INT_MAX || end == text || *end ? -1 : (int)number;
}

static int open_inherited(void)
{
    struct stat file;
    int socket = number_variable("PMI_FD");
    if (fstat(socket, &file) || !S_ISSOCK(file.st_mode))
        return exchange_rank_is_taken()
                   ? JOIN_NOT_A_RANK
                   : FAIL(MPI_ERR_OTHER,
                          "PMI_FD is %.20s, but that is no open socket: a program between the "
                          "launcher and this one closed it. Keep it open, or unset PMI_FD and "
                          "PMI_SIZE to run alone",
                          getenv("PMI_FD"));
    channel_open(socket);
    job.rank = number_variable("PMI_RANK");
    job.size = number_variable("PMI_SIZE");
    return MPI_SUCCESS;
}

/* An interrupted connect() goes on by itself. */
static bool connect_fully(int descriptor, const struct addrinfo *address)
{
    if (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0)
        return true;
    int error = 0;
    return errno == EINTR &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1)) > 0 &&
           !getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) &&
           !error;
}

static int connect_to(const char *place)
{
    char host[NI_MAXHOST];
    const char *colon = strrchr(place, ':');
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - place) : 0, place);
    struct addrinfo *addresses = NULL;
    if (!colon ||
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses))
        return -1;
    int descriptor = -1;
    for (struct addrinfo *address = addresses; address && descriptor < 0;
         address = address->ai_next) {
        descriptor = descriptor_keep(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        if (descriptor >= 0 && !connect_fully(descriptor, address)) {
            close(descriptor);
            descriptor = -1;
        }
    }
    freeaddrinfo(addresses);
    return descriptor;
}

static int open_port(void)
{
    if (exchange_rank_is_taken())
        return JOIN_NOT_A_RANK;
    const char *place = getenv("PMI_PORT");
    unsigned held = standard_streams_hold(); /* the resolver opens files too */
    int socket = place ? connect_to(place) : -1;
    standard_streams_release(held);
    if (socket < 0)
        return FAIL(
            MPI_ERR_OTHER,
            "cannot reach the launcher at %.80s, which PMI_PORT names; unset it to run alone",
            place);
    channel_open(socket);
    job.rank = job.size = -1;
    if (!succeeded(channel_ask("cmd=initack pmiid=%d", number_variable("PMI_ID")), "initack"))
        return MPI_SUCCESS;
    job.size = number_in(channel_read(), "size");
    job.rank = number_in(channel_read(), "rank");
    free(channel_read()); /* debug= */
    return MPI_SUCCESS;
}

static bool greet(void)
{
    if (job.rank < 0 || job.rank >= job.size ||
        !succeeded(channel_ask("cmd=init pmi_version=1 pmi_subversion=1"), "response_to_init"))
        return false;
    char *name = text_in(channel_ask("cmd=get_my_kvsname"), "my_kvsname", "kvsname");
    snprintf(space, sizeof space, "%s", name ? name : "");
    free(name);
    job.appnum = number_in(channel_ask("cmd=get_appnum"), "appnum");
    job.universe_size = number_in(channel_ask("cmd=get_universe_size"), "size");
    return *space;
}

/* For a job that Weft's mpiexec handed over; not for one that its ranks started in turn. */
static char *mapping_from_mpiexec(void)
{
    struct stat file;
    const char *line = getenv("WEFT_JOB_MAPPING");
    bool is_ours = line && !fstat(number_variable("PMI_FD"), &file) &&
                   wire_number(line, "socket", -1) == (int64_t)file.st_ino;
    return is_ours ? wire_copy(line, "mapping") : NULL;
}

static int join(void)
{
    static const struct store store = {put, barrier, get};
    int error = getenv("PMI_FD") ? open_inherited() : open_port();
    if (error)
        return error;
    if (!greet())
        return FAIL(MPI_ERR_OTHER, "the launcher that PMI_FD or PMI_PORT names does not answer as "
                                   "PMI-1 says; use Weft's mpiexec, Hydra or srun --mpi=pmi2");
    char *parent = number_variable("PMI_SPAWNED") > 0 ? get_text("weft-parent") : NULL;
    wire_decode(parent, launcher_parent_port, JOB_PORT_BYTES - 1);
    free(parent);
    char *mapping = mapping_from_mpiexec();
    mapping = mapping ? mapping : get_text("PMI_process_mapping");
    int *hosts = mapping ? mapping_parse(mapping, job.size) : NULL;
    free(mapping);
    return exchange_join(&store, hosts);
}

static void part(void)
{
    free(channel_ask("cmd=finalize"));
    channel_close();
}

/* Hydra stops passing output on when it hears of an abort, and the reason would be lost. */
static void await_reader(int descriptor)
{
    enum { PATIENCE_MILLISECONDS = 500 };
    struct stat file;
    if (fstat(descriptor, &file) || !S_ISFIFO(file.st_mode))
        return;
    for (int waited = 0, unread = 0; waited < PATIENCE_MILLISECONDS; waited++) {
        if (ioctl(descriptor, FIONREAD, &unread) || !unread)
            return;
        for (struct timespec rest = {0, 1000000}; nanosleep(&rest, &rest) && errno == EINTR;)
            continue;
    }
}

static void abort_job(int status)
{
    await_reader(STDOUT_FILENO);
    await_reader(STDERR_FILENO);
    channel_tell("cmd=abort exitcode=%d", status);
}

/* Returns whether the protocol can carry them, since it has no way to quote. */
static bool put_arguments(FILE *file, const struct words *words, int first, int *count)
{
    bool plain = true;
    for (int i = first; i < words->count; i++) {
        plain &= !strchr(words->items[i], '\n');
        fprintf(file, "arg%d=%s\n", ++*count, words->items[i]);
    }
    return plain;
}

/* Nor can it pass variables. Those that the program asks for go through `env`, which would take a
 * path with "=" for one more. */
static char *spawn_block(const struct job_command *command, int position, int count,
                         const char *parent)
{
    char *block = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&block, &length);
    if (!file)
        return NULL;
    const char *program = command->arguments.items[0];
    bool needs_env = command->environment.count > command->inherited_count;
    bool plain = !strpbrk(program, needs_env ? "\n=" : "\n") && !strchr(command->directory, '\n') &&
                 !(command->host && strchr(command->host, '\n'));
    fprintf(file, "mcmd=spawn\nnprocs=%d\nexecname=%s\ntotspawns=%d\nspawnssofar=%d\n",
            command->count, needs_env ? "/usr/bin/env" : program, count, position + 1);
    int words = 0;
    plain &= put_arguments(file, &command->environment, command->inherited_count, &words);
    plain &= put_arguments(file, &command->arguments, needs_env ? 0 : 1, &words);
    fprintf(file, "argcnt=%d\npreput_num=1\npreput_key_0=weft-parent\npreput_val_0=%s\n", words,
            parent);
    fprintf(file, "info_num=%d\ninfo_key_0=wdir\ninfo_val_0=%s\n", command->host ? 2 : 1,
            command->directory);
    if (command->host)
        fprintf(file, "info_key_1=host\ninfo_val_1=%s\n", command->host);
    fputs("endcmd", file);
    if (fclose(file) == 0 && plain && length < LINE_LIMIT)
        return block;
    free(block);
    return NULL;
}

static int spawn(const struct job_command *commands, int count, const char *port)
{
    char *parent = wire_encode(port, strlen(port));
    char **blocks = allocate((size_t)count, sizeof *blocks);
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error; i++)
        if (!(blocks[i] = spawn_block(&commands[i], i, count, parent)))
            error = FAIL(MPI_ERR_SPAWN,
                         "this launcher takes no command with a newline in it, nor of more than "
                         "about %d bytes with its variables, nor variables for a program whose "
                         "path has \"=\"; put it in a script",
                         LINE_LIMIT / 2);
    for (int i = 0; i < count - 1 && !error; i++)
        channel_tell("%s", blocks[i]);
    if (!error && !succeeded(channel_ask("%s", blocks[count - 1]), "spawn_result"))
        error =
            FAIL(MPI_ERR_SPAWN, "the launcher refused to start %s", commands->arguments.items[0]);
    for (int i = 0; i < count; i++)
        free(blocks[i]);
    free(blocks);
    free(parent);
    return error;
}

/* Asks about a service. Slurm ends its answer in "info=fail", with no rc. */
static char *ask_about(const char *request, const char *service, const char *port)
{
    char *name = wire_encode(service, strlen(service));
    char *digits = wire_encode(port, strlen(port));
    char *answer =
        channel_ask("cmd=%s service=%s%s%s", request, name, *port ? " port=" : "", digits);
    free(digits);
    free(name);
    if (!answer || !wire_equals(answer, "info", "fail"))
        return answer;
    free(answer);
    return NULL;
}

bool pmi_publish_name(const char *service, const char *port)
{
    return succeeded(ask_about("publish_name", service, port), "publish_result");
}

bool pmi_unpublish_name(const char *service)
{
    return succeeded(ask_about("unpublish_name", service, ""), "unpublish_result");
}

bool pmi_lookup_name(const char *service, char port[static JOB_PORT_BYTES])
{
    char *digits = text_in(ask_about("lookup_name", service, ""), "lookup_result", "port");
    ssize_t length = wire_decode(digits, port, JOB_PORT_BYTES - 1);
    free(digits);
    port[larger(length, 0)] = '\0';
    return length > 0;
}

const struct launcher pmi_launcher = {
    .join = join,
    .part = part,
    .publish = exchange_publish,
    .fetch = exchange_fetch,
    .abort = abort_job,
    .spawn = spawn,
    .publish_name = pmi_publish_name,
    .unpublish_name = pmi_unpublish_name,
    .lookup_name = pmi_lookup_name,
};
