#include "tools/mpiexec/server.h"

#include "base/report.h"
#include "hardware/cores.h"
#include "job/local_socket.h"
#include "job/wire.h"
#include "tools/mpiexec/admission.h"
#include "tools/mpiexec/dynamic.h"
#include "tools/mpiexec/inquiry.h"
#include "tools/mpiexec/mpir.h"
#include "tools/mpiexec/profile.h"
#include "tools/mpiexec/supervisor.h"
#include "tools/mpiexec/survival.h"
#include "tools/mpiexec/totals.h"
#include "tools/mpiexec/verdict.h"
#include "tools/mpiexec/waiters.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 4096, MOST_STRANGERS = 64 };

static const struct plan *options;
static struct watch listener;
static char listener_name[LOCAL_SOCKET_NAME_BYTES];
static int usable_cores;
static struct list strangers;
static int stranger_count;
static bool is_released;

const char *server_name(void)
{
    return listener_name;
}

const struct plan *server_plan(void)
{
    return options;
}

pid_t server_process_of(const struct rank *rank)
{
    return rank->connection ? rank->connection->process : 0;
}

/* A rank may go at any time. After any other failure it would wait for ever. */
static void check_hangup(void)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return;
    output_note("cannot talk to a rank: %m");
    supervisor_end_job(1);
}

void server_answer(struct connection *connection, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = text_format_list(format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    if (!wire_send(connection->watch.descriptor, line, length + 1))
        check_hangup();
    free(line);
}

static struct rank *rank_in(struct world *world, const char *request)
{
    int64_t number = wire_number(request, "rank", -1);
    return number >= 0 && number < world->size ? &world->ranks[number] : NULL;
}

static void welcome(struct connection *connection, const char *key)
{
    const struct rank *rank = connection->rank;
    const struct world *world = rank->world;
    char *secret = wire_encode(world->secret, sizeof world->secret);
    /* More ranks than cores can run, so there is always room to spawn. */
    int64_t universe =
        options->universe_size ? options->universe_size : larger(world->company + 1, usable_cores);
    server_answer(connection,
                  "cmd=welcome id=%" PRId64 " rank=%d size=%d appnum=%d universe=%" PRId64
                  " running=%d cores=%d counters=%d profile=%d secret=%s key=%s parent=%s",
                  (int64_t)(world->id + (uint64_t)rank->round), rank->number, world->size,
                  rank->appnum, universe, running_count, usable_cores, options->counters,
                  options->profile_path != NULL, secret, key,
                  world->parent_port && rank->round == 1 ? world->parent_port : "");
    free(secret);
}

static void forget_stranger(struct connection *connection)
{
    if (!connection->is_stranger)
        return;
    list_remove(&strangers, &connection->among_strangers);
    stranger_count--;
    connection->is_stranger = false;
}

static void join(struct connection *connection, const char *request)
{
    const char *key = admission_answer(request);
    if (!key && connection->is_stranger) {
        shutdown(connection->watch.descriptor, SHUT_RDWR);
        return;
    }
    forget_stranger(connection);
    int64_t number = wire_number(request, "world", -1);
    struct rank *rank =
        number >= 0 && number < world_count ? rank_in(worlds[number], request) : NULL;
    if (!rank || !key) {
        server_answer(connection, "cmd=refused");
        return;
    }
    /* While the rank's program lives, any other with its variables is one that it started. */
    server_catch_up(rank);
    if (!rank->process && !rank->round && rank->world->size > 1) {
        server_answer(connection, "cmd=late");
        return;
    }
    if (rank->connection || !rank->process || rank->stage == STAGE_IN_WORLD) {
        server_answer(connection, "cmd=taken");
        return;
    }
    while (rank->addresses.count < rank->round)
        words_add(&rank->addresses, "none");
    connection->rank = rank;
    rank->connection = connection;
    rank->round++;
    rank->stage = STAGE_JOINED;
    streams_see_program(rank->streams, connection->process,
                        (enum printing)wire_number(request, "printing", 0),
                        (uint64_t)wire_number(request, "output", 0));
    if (mpir_holds_ranks() && !is_released)
        connection->held_key = key;
    else
        welcome(connection, key);
    if (rank->round == 1)
        supervisor_see_arrival(rank);
}

void server_release(void)
{
    is_released = true;
    LIST_FOR_EACH (link, &running_ranks) {
        struct connection *connection = CONTAINER_OF(link, struct rank, running)->connection;
        if (connection && connection->held_key)
            welcome(connection, connection->held_key);
    }
}

static void stop_waiting(struct connection *connection)
{
    if (connection->awaited)
        list_remove(&connection->awaited->fetchers, &connection->fetching);
    connection->awaited = NULL;
}

static void answer_fetchers(struct rank *rank)
{
    for (struct link *link = rank->fetchers.first, *next; link; link = next) {
        next = link->next;
        struct connection *asker = CONTAINER_OF(link, struct connection, fetching);
        int round = asker->rank->round;
        if (round <= rank->addresses.count) {
            server_answer(asker, "cmd=address address=%s", rank->addresses.items[round - 1]);
            stop_waiting(asker);
        } else if (!rank->process && rank->round < round && !rank->is_lost) {
            verdict_see_entry(rank->world, round);
        } else if (!rank->process && (rank->stage != STAGE_IN_WORLD || rank->is_lost)) {
            server_answer(asker, "cmd=no_address");
            stop_waiting(asker);
        }
    }
}

void server_see_end(struct rank *rank)
{
    if (!rank->round)
        supervisor_see_arrival(rank);
    answer_fetchers(rank);
}

static void publish(struct connection *connection, const char *request)
{
    struct rank *rank = connection->rank;
    const char *address = wire_find(request, "address");
    if (address && rank->addresses.count < rank->round)
        words_add(&rank->addresses, "%.*s", (int)wire_length(address), address);
    answer_fetchers(rank);
}

static void fetch(struct connection *connection, const char *request)
{
    stop_waiting(connection);
    connection->awaited = rank_in(connection->rank->world, request);
    if (!connection->awaited) {
        server_answer(connection, "cmd=no_address");
        return;
    }
    list_append(&connection->awaited->fetchers, &connection->fetching);
    answer_fetchers(connection->awaited);
}

static void enter_world(struct connection *connection, const char *request)
{
    (void)request;
    connection->rank->stage = STAGE_IN_WORLD;
    verdict_see_entry(connection->rank->world, connection->rank->round);
}

static void leave(struct connection *connection, const char *request)
{
    (void)request;
    connection->rank->stage = STAGE_LEFT;
}

static void see_exit(struct connection *connection, const char *request)
{
    (void)request;
    verdict_see_hangup(connection->rank);
}

static void count(struct connection *connection, const char *request)
{
    (void)connection;
    totals_add(request);
}

/* What a connection may ask once it has sent "cmd=join world= rank= key= printing= output=". */
static const struct {
    const char *name;
    void (*handle)(struct connection *connection, const char *request);
} REQUESTS[] = {
    {"publish", publish},                    /* address= */
    {"fetch", fetch},                        /* rank=; answered once that rank has published */
    {"enter_world", enter_world},            /* MPI_Init */
    {"leave", leave},                        /* MPI_Finalize */
    {"abort", verdict_take_abort},           /* exitcode= */
    {"last_words", verdict_take_last_words}, /* signal= exitcode= cause= trace= */
    {"lost", verdict_take_loss},             /* text= */
    {"counter", count},                      /* name= value= */
    {"exit", see_exit}, /* from an adopted process, which then waits for mpiexec's end */
    {"account", waiters_take_account}, /* see job/stall.h */
    {"still", waiters_take_stillness},
    {"spawn", dynamic_spawn},                   /* parent= programs= */
    {"spawn_state", survival_tell_of_spawn},    /* parent= */
    {"profile", profile_take_ledger},           /* with the descriptor */
    {"publish_name", dynamic_publish_name},     /* service= port= */
    {"unpublish_name", dynamic_unpublish_name}, /* service= */
    {"lookup_name", dynamic_lookup_name},       /* service= */
};

static void handle(struct connection *connection, const char *request)
{
    if (!connection->rank && !connection->is_stranger && wire_equals(request, "cmd", "report")) {
        inquiry_answer(connection);
        return;
    }
    if (!connection->rank) {
        join(connection, wire_equals(request, "cmd", "join") ? request : "");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++)
        if (wire_equals(request, "cmd", REQUESTS[i].name))
            REQUESTS[i].handle(connection, request);
}

static void hang_up(struct connection *connection)
{
    stop_waiting(connection);
    profile_see_hangup(connection);
    if (connection->rank) {
        connection->rank->connection = NULL;
        verdict_see_hangup(connection->rank);
    }
    waiters_forget(connection);
    forget_stranger(connection);
    if (connection->passed >= 0)
        close(connection->passed);
    watch_close(&connection->watch);
    free(connection->input.memory);
    free(connection);
}

/* False if there is nothing more for now. The connection may be gone by then. */
static bool take_in(struct connection *connection)
{
    char bytes[READ_BYTES];
    struct byte_queue *input = &connection->input;
    int passed = -1;
    ssize_t count =
        local_socket_receive(connection->watch.descriptor, bytes, sizeof bytes, &passed);
    if (passed >= 0 && connection->rank && connection->passed < 0)
        connection->passed = passed;
    else if (passed >= 0)
        close(passed);
    if (count < 0 && errno == EAGAIN)
        return false;
    if (count < 0)
        check_hangup();
    if (count <= 0 || input->length > (connection->rank ? WIRE_LINE_LIMIT : READ_BYTES)) {
        hang_up(connection);
        return false;
    }
    byte_queue_append(input, bytes, (size_t)count);
    if (!memchr(bytes, '\n', (size_t)count))
        return true;
    for (char *end;
         input->length && (end = memchr(byte_queue_front(input), '\n', input->length));) {
        *end = '\0';
        handle(connection, byte_queue_front(input));
        byte_queue_release(input, (size_t)(end + 1 - (char *)byte_queue_front(input)));
    }
    return true;
}

static void connection_ready(struct watch *watch)
{
    take_in(CONTAINER_OF(watch, struct connection, watch));
}

void server_catch_up(struct rank *rank)
{
    while (rank->connection && take_in(rank->connection))
        continue;
}

static struct connection *add_connection(int socket, pid_t process)
{
    struct connection *connection = allocate(1, sizeof *connection);
    connection->process = process;
    connection->passed = -1;
    watch_open(&connection->watch, EVENTS_CONTROL, socket, connection_ready);
    return connection;
}

void server_adopt(int socket)
{
    struct ucred other;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}))
        report_fatal("mpiexec was given no socket to serve: %m");
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    struct rank *rank = world_add(1)->ranks;
    rank->adopted = true;
    rank->round = 1;
    rank->stage = STAGE_JOINED;
    rank->connection = add_connection(socket, other.pid);
    rank->connection->rank = rank;
    rank_set_process(rank, other.pid);
}

/* Other users must not use up mpiexec's descriptors. A rank that is dropped calls again. */
static void drop_oldest_stranger(void)
{
    struct connection *oldest = CONTAINER_OF(strangers.first, struct connection, among_strangers);
    int before = stranger_count;
    take_in(oldest);
    if (stranger_count == before)
        hang_up(oldest);
}

static void listener_ready(struct watch *watch)
{
    struct ucred other;
    int socket = local_socket_accept_any(watch->descriptor, &other);
    if (socket >= 0) {
        struct connection *connection = add_connection(socket, other.pid);
        connection->is_stranger = other.uid != geteuid();
        if (connection->is_stranger)
            list_append(&strangers, &connection->among_strangers);
        if ((stranger_count += connection->is_stranger) > MOST_STRANGERS)
            drop_oldest_stranger();
    } else if (errno == EMFILE && stranger_count) {
        drop_oldest_stranger();
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        output_note("cannot hear from a rank: %s", strerror(errno));
        watch_close(watch);
        supervisor_end_job(1);
    }
}

void server_open(const struct plan *plan)
{
    options = plan;
    usable_cores = cores_here();
    char prefix[LOCAL_SOCKET_NAME_BYTES];
    inquiry_prefix(prefix);
    int socket = local_socket_listen(prefix, listener_name);
    if (socket < 0)
        report_fatal("mpiexec cannot make a socket for its ranks: %m");
    watch_open(&listener, EVENTS_CONTROL, socket, listener_ready);
}

void server_close(void)
{
    watch_close(&listener);
    if (options->counters)
        totals_print();
    if (options->profile_path)
        profile_report(options);
}
