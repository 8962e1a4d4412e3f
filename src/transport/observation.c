#include "transport/observation.h"

#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/settings.h"
#include "job/dynamic.h"
#include "job/stall.h"
#include "job/wire.h"
#include "transport/network/proof.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE = 250 * MILLISECOND, LINE_BYTES = 128 };

static const int64_t FIRST_REST = 2 * (int64_t)SECOND;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint8_t key[JOB_SECRET_BYTES];
static struct sockaddr_storage addresses[OBSERVER_ADDRESS_LIMIT]; /* once one has answered, that */
static int address_count;
static bool is_on;

/* A firewall must not cost a waiting rank its patience again and again. */
static int64_t rest, rests_until;

int64_t observation_proof(const uint8_t secret[static JOB_SECRET_BYTES], enum prover prover,
                          int64_t nonce)
{
    int64_t words[] = {prover, nonce};
    return (int64_t)(proof_of(secret, words, sizeof words) >> 1);
}

static void add_address(const char *ip, const char *port)
{
    struct addrinfo *found = NULL, hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    if (address_count == OBSERVER_ADDRESS_LIMIT || getaddrinfo(ip, port, &hints, &found))
        return;
    memcpy(&addresses[address_count++], found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
}

/* Spawned jobs and a rank's own children inherit the variable. */
void observation_open(void)
{
    const char *line = getenv(OBSERVER_VARIABLE);
    if (!line || !job_may_spread() || job_parent_port() ||
        wire_number(line, "size", 0) != job.size ||
        wire_decode(wire_find(line, "key"), key, sizeof key) != sizeof key)
        return;
    char *list = wire_copy(line, "addresses"), *port = wire_copy(line, "port");
    for (char *left = list; left && port;)
        add_address(strsep(&left, ","), port);
    free(list);
    free(port);
    is_on = address_count;
    job.is_profiled = is_on && wire_number(line, "profile", 0);
}

bool observation_is_on(void)
{
    return is_on;
}

static bool await(struct pollfd *sockets, int count, int64_t deadline)
{
    int ready = 0;
    for (int64_t left; ready <= 0 && (left = deadline - clock_nanoseconds()) > 0;)
        ready = poll(sockets, (nfds_t)count, (int)(left / MILLISECOND) + 1);
    return ready > 0;
}

static bool send_all(int socket, const char *text, int64_t deadline)
{
    for (size_t left = strlen(text); left;) {
        ssize_t count = send(socket, text, left, MSG_NOSIGNAL);
        if (count < 0 &&
            (errno != EAGAIN || !await(&(struct pollfd){socket, POLLOUT, 0}, 1, deadline)))
            return false;
        text += larger(count, 0);
        left -= (size_t)larger(count, 0);
    }
    return true;
}

/* The observer writes each answer at once, and they are far shorter than a packet. */
static bool read_answer(int socket, char line[static LINE_BYTES])
{
    ssize_t count = recv(socket, line, LINE_BYTES - 1, 0);
    line[larger(count - 1, 0)] = '\0';
    return count > 0;
}

static int start_call(const struct sockaddr_storage *address)
{
    int call =
        descriptor_keep(socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (call < 0 || !connect(call, (struct sockaddr *)address, sizeof *address) ||
        errno == EINPROGRESS)
        return call;
    close(call);
    return -1;
}

/* Calls all addresses at once. Returns the socket of the first to give the proof, or -1. */
static int call_observer(char greeting[static LINE_BYTES], int64_t deadline)
{
    struct pollfd calls[OBSERVER_ADDRESS_LIMIT];
    char question[LINE_BYTES];
    int64_t nonce = (int64_t)(proof_nonce() >> 1);
    int count = address_count, open = 0, winner = -1;
    snprintf(question, sizeof question, "nonce=%" PRId64 "\n", nonce);
    for (int i = 0; i < count; i++) {
        calls[i] = (struct pollfd){start_call(&addresses[i]), POLLOUT, 0};
        open += calls[i].fd >= 0;
    }
    while (winner < 0 && open && await(calls, count, deadline)) {
        for (int i = 0; winner < 0 && i < count; i++) {
            struct pollfd *call = &calls[i];
            if (!call->revents)
                continue;
            if (call->events == POLLOUT && send_all(call->fd, question, deadline)) {
                call->events = POLLIN;
                continue;
            }
            if (call->events == POLLIN && read_answer(call->fd, greeting) &&
                wire_number(greeting, "proof", -1) ==
                    observation_proof(key, PROVER_OBSERVER, nonce)) {
                winner = call->fd;
                addresses[0] = addresses[i];
                address_count = 1;
            } else {
                close(call->fd);
            }
            call->fd = -1;
            open--;
        }
    }
    for (int i = 0; i < count; i++)
        if (calls[i].fd >= 0)
            close(calls[i].fd);
    return winner;
}

static bool exchange(const char *lines, char answer[static LINE_BYTES], int64_t deadline)
{
    int socket = call_observer(answer, deadline);
    if (socket < 0)
        return false;
    char *text = text_format("proof=%" PRId64 " job=%" PRId64 " rank=%d size=%d now=%" PRId64
                             "\n%scmd=done\n",
                             observation_proof(key, PROVER_RANK, wire_number(answer, "nonce", 0)),
                             (int64_t)job.id, job.rank, job.size, clock_nanoseconds(), lines);
    bool is_heard = send_all(socket, text, deadline) &&
                    await(&(struct pollfd){socket, POLLIN, 0}, 1, deadline) &&
                    read_answer(socket, answer);
    free(text);
    close(socket);
    return is_heard;
}

const char *observation_report(const char *lines, bool is_last)
{
    char answer[LINE_BYTES];
    pthread_mutex_lock(&mutex);
    int64_t now = clock_nanoseconds();
    bool is_heard = false;
    if (is_last || now >= rests_until) {
        int64_t patience = is_last ? settings.peer_timeout * SECOND : PATIENCE;
        is_heard = exchange(lines, answer, now + patience);
        rest = is_heard ? 0 : larger(FIRST_REST, 2 * rest);
        rests_until = now + rest;
    }
    pthread_mutex_unlock(&mutex);
    if (is_heard && !is_last && wire_equals(answer, "cmd", "end"))
        job_end(EXIT_DEADLOCK);
    return is_heard ? NULL
                    : "mpiexec does not answer; a firewall may keep this host from its ports";
}
