#include "tools/mpiexec/handover/observer.h"

#include "base/report.h"
#include "base/settings.h"
#include "job/local_socket.h"
#include "job/wire.h"
#include "tools/mpiexec/profile.h"
#include "tools/mpiexec/supervisor.h"
#include "tools/mpiexec/waiters.h"
#include "transport/observation.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_BYTES = 16 << 10,
    UNPROVEN_LINE_LIMIT = 256,
    MOST_CALLERS = 900, /* within the usual limit on descriptors */
};

struct caller {
    struct watch watch;
    struct link link;
    struct byte_queue input;
    int64_t nonce, greeted_at;  /* 0 until then */
    struct rank *rank;          /* NULL until it has given its proof */
    int64_t its_time, heard_at; /* its own clock read that between the greeting and this */
};

static uint8_t key[JOB_SECRET_BYTES];
static struct world *world;
static struct list callers;
static int caller_count;
static pid_t launcher;
static int launcher_status = -1;

static void dismiss(struct caller *caller)
{
    list_remove(&callers, &caller->link);
    caller_count--;
    watch_close(&caller->watch);
    free(caller->input.memory);
    free(caller);
}

static bool answer(struct caller *caller, const char *line)
{
    return send(caller->watch.descriptor, line, strlen(line), MSG_NOSIGNAL) > 0;
}

static bool greet(struct caller *caller, const char *line)
{
    char greeting[UNPROVEN_LINE_LIMIT];
    random_fill(&caller->nonce, sizeof caller->nonce);
    caller->nonce &= INT64_MAX;
    caller->greeted_at = clock_nanoseconds();
    snprintf(greeting, sizeof greeting, "proof=%" PRId64 " nonce=%" PRId64 "\n",
             observation_proof(key, PROVER_OBSERVER, wire_number(line, "nonce", 0)), caller->nonce);
    return answer(caller, greeting);
}

static bool admit(struct caller *caller, const char *line)
{
    int64_t number = wire_number(line, "rank", -1);
    if (wire_number(line, "proof", -1) != observation_proof(key, PROVER_RANK, caller->nonce) ||
        number < 0 || number >= world->size)
        return false;
    uint64_t id = (uint64_t)wire_number(line, "job", 0);
    for (int i = 0; id != world->id && i < world->size; i++) /* the ranks' scripts ran another */
        waiters_forget(world->ranks[i].connection);
    world->id = id;
    caller->rank = &world->ranks[number];
    caller->its_time = wire_number(line, "now", 0);
    caller->heard_at = clock_nanoseconds();
    return true;
}

static void flush_output(void)
{
    struct pollfd polls[OUTPUT_POLLS];
    for (output_advance(); !sinks_are_written(); output_advance()) {
        output_fill_polls(polls);
        poll(polls, OUTPUT_POLLS - 1, -1);
    }
}

/* False once the caller is done with. */
static bool hear(struct caller *caller, const char *line)
{
    if (!caller->rank)
        return caller->greeted_at ? admit(caller, line) : greet(caller, line);
    struct connection *connection = caller->rank->connection;
    if (wire_equals(line, "cmd", "account")) {
        waiters_take_account(connection, line);
    } else if (wire_equals(line, "cmd", "still")) {
        /* The hosts' clocks differ, so the span is narrowed to what is certain on this one. */
        struct stillness stillness = stall_read_stillness(line);
        stillness.since += caller->heard_at - caller->its_time;
        stillness.until += caller->greeted_at - caller->its_time;
        waiters_note_stillness(connection, stillness);
    } else if (wire_equals(line, "cmd", "ledger")) {
        profile_take_copy(connection, line, caller->its_time);
    } else {
        flush_output(); /* the launcher may end this process at once */
        answer(caller, supervisor_is_ending() ? "cmd=end\n" : "cmd=go_on\n");
        return false;
    }
    return true;
}

static void caller_ready(struct watch *watch)
{
    struct caller *caller = CONTAINER_OF(watch, struct caller, watch);
    struct byte_queue *input = &caller->input;
    char bytes[READ_BYTES];
    ssize_t count = recv(watch->descriptor, bytes, sizeof bytes, 0);
    if (count < 0 && errno == EAGAIN)
        return;
    bool stays = count > 0;
    if (stays)
        byte_queue_append(input, bytes, (size_t)count);
    for (char *end;
         stays && input->length && (end = memchr(byte_queue_front(input), '\n', input->length));) {
        *end = '\0';
        stays = hear(caller, byte_queue_front(input));
        byte_queue_release(input, (size_t)(end + 1 - (char *)byte_queue_front(input)));
    }
    if (!stays || input->length > (caller->rank ? WIRE_LINE_LIMIT : UNPROVEN_LINE_LIMIT))
        dismiss(caller);
}

/* A caller that is dropped ends through its own watch, which may be due in this very turn. */
static void listener_ready(struct watch *watch)
{
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (callers.first && (caller_count >= MOST_CALLERS || (socket < 0 && errno == EMFILE)))
        shutdown(CONTAINER_OF(callers.first, struct caller, link)->watch.descriptor, SHUT_RDWR);
    if (socket < 0)
        return;
    struct caller *caller = allocate(1, sizeof *caller);
    list_append(&callers, &caller->link);
    caller_count++;
    watch_open(&caller->watch, EVENTS_CONTROL, socket, caller_ready);
}

/* The terminal's signals reach the launcher by themselves. */
static void signals_ready(struct watch *watch)
{
    struct signalfd_siginfo signal;
    int status = 0;
    if (read(watch->descriptor, &signal, sizeof signal) <= 0)
        return;
    if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL && signal.ssi_signo != SIGPIPE)
        kill(launcher, (int)signal.ssi_signo);
    if (waitpid(launcher, &status, WNOHANG) == launcher)
        launcher_status =
            WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
}

static void observe(int socket, int size)
{
    static struct watch listener;
    output_open();
    world = world_add(size);
    for (struct rank *rank = world->ranks; rank < world->ranks + size; rank++) {
        rank->connection = allocate(1, sizeof *rank->connection);
        rank->connection->rank = rank;
        rank->stage = STAGE_IN_WORLD;
        rank_set_process(rank, FAR_PROCESS);
    }
    waiters_expect_interval(observation_interval(size));
    watch_open(&listener, EVENTS_CONTROL, socket, listener_ready);
    while (launcher_status < 0) {
        poll(&(struct pollfd){events_descriptor(EVENTS_CONTROL), POLLIN, 0}, 1, -1);
        events_dispatch(EVENTS_CONTROL);
    }
}

static _Noreturn void observe_as_parent(const struct plan *plan, int socket, int size,
                                        sigset_t *signals)
{
    static struct watch watch;
    watch_open(&watch, EVENTS_CONTROL, signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK),
               signals_ready);
    observe(socket, size);
    bool is_deadlocked = supervisor_is_ending();
    profile_report(plan);
    flush_output();
    if (is_deadlocked)
        _exit(EXIT_DEADLOCK);
    _exit(launcher_status ? launcher_status : supervisor_is_ending());
}

/* Of both families where the host has IPv6. */
static int listen_anywhere(int *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in6 v6; /* whose port lies where that of IPv4 does */
    } address = {0};
    socklen_t length = sizeof address;
    int flags = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int listener = socket(AF_INET6, flags, 0);
    if (listener >= 0)
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    else
        listener = socket(AF_INET, flags, 0);
    if (listener < 0 || listen(listener, SOMAXCONN) || getsockname(listener, &address.any, &length))
        return -1;
    *port = ntohs(address.v6.sin6_port);
    return listener;
}

static void publish(const struct plan *plan, int size, int port)
{
    char list[OBSERVER_ADDRESS_LIMIT * (INET6_ADDRSTRLEN + 1)] = "", ip[INET6_ADDRSTRLEN];
    struct ifaddrs *interfaces = NULL;
    int count = 0;
    getifaddrs(&interfaces);
    for (struct ifaddrs *each = interfaces; each && count < OBSERVER_ADDRESS_LIMIT;
         each = each->ifa_next) {
        /* A link-local address is written with its interface, which other hosts do not have. */
        if (each->ifa_addr && each->ifa_flags & IFF_UP &&
            !getnameinfo(each->ifa_addr,
                         each->ifa_addr->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                                              : sizeof(struct sockaddr_in6),
                         ip, sizeof ip, NULL, 0, NI_NUMERICHOST) &&
            !strchr(ip, '%'))
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", count++ ? "," : "",
                     ip);
    }
    freeifaddrs(interfaces);
    random_fill(key, sizeof key);
    char *digits = wire_encode(key, sizeof key);
    char *line = text_format("port=%d key=%s size=%d profile=%d addresses=%s", port, digits, size,
                             plan->profile_path != NULL, list);
    variable_set(OBSERVER_VARIABLE, line);
    free(line);
    free(digits);
}

int observer_start(const struct plan *plan, int size)
{
    unsetenv(OBSERVER_VARIABLE);
    if (!plan->profile_path && !settings.detect_deadlock)
        return 0;
    int port = 0, socket = listen_anywhere(&port);
    if (socket >= 0)
        publish(plan, size, port);
    sigset_t signals, before;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP); /* it stops and goes on with the launcher */
    sigprocmask(SIG_BLOCK, &signals, &before);
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), child = socket < 0 ? -1 : fork();
    if (child < 0)
        return FAIL(EXIT_CANNOT_RUN,
                    "cannot watch the job: %m. WEFT_DETECT_DEADLOCK=off does without");
    if (!child &&
        (prctl(PR_SET_PDEATHSIG, plan->profile_path ? SIGTERM : SIGKILL), getppid() != parent))
        _exit(1);
    if (child && plan->profile_path) {
        launcher = child;
        observe_as_parent(plan, socket, size, &signals);
    } else if (!child && !plan->profile_path) {
        close(STDIN_FILENO); /* its writer must see when the launcher has done with it */
        open("/dev/null", O_RDONLY);
        observe(socket, size);
    }
    close(socket);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return 0;
}
