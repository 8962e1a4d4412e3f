/* Making connections: calling a peer's ways in turn, answering calls, and the handshake that
 * frame.h describes. All of it is the service thread's. */
#include "transport/tcp/route.h"

#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "base/settings.h"
#include "transport/network/proof.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NEXT_WAY_AFTER = 250 * MILLISECOND, /* a way that is silent for so long gets a rival */
    SIDE_LIMIT = HANDSHAKE_LIMIT / 2,   /* for calls and answers each, so neither starves */
    STRANGER_AFTER = 500 * MILLISECOND, /* an answer that is this old may give way to a new one */
};

enum handshake_stage { STAGE_CONNECT, STAGE_GREETING, STAGE_PROOF, STAGE_VERDICT };

struct handshake {
    struct link link;
    int socket;
    enum handshake_stage stage;
    int64_t started;
    struct dialing *dialing; /* NULL when answering */
    int way;
    struct greeting other;
    uint8_t own_bytes[GREETING_BYTES], other_bytes[GREETING_BYTES];
    uint8_t heard[GREETING_BYTES];
    size_t heard_length;
};

static struct list handshakes, dialings;
static int call_count, answer_count;

static int64_t patience(void)
{
    return settings.peer_timeout * SECOND * 3 / 4;
}

static struct handshake *begin(int socket, struct dialing *dialing, int way)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct handshake *handshake = allocate(1, sizeof *handshake);
    handshake->socket = socket;
    handshake->stage = dialing ? STAGE_CONNECT : STAGE_GREETING;
    handshake->started = clock_nanoseconds();
    handshake->dialing = dialing;
    handshake->way = way;
    list_append(&handshakes, &handshake->link);
    ++*(dialing ? &call_count : &answer_count);
    return handshake;
}

/* A way is worth another call unless it is known to lead to nobody, or to somebody else. */
static void end(struct handshake *handshake, const char *trouble, bool worth_another)
{
    struct dialing *dialing = handshake->dialing;
    if (dialing) {
        struct attempt *attempt = &dialing->attempts[handshake->way];
        attempt->state = worth_another ? ATTEMPT_FAILED : ATTEMPT_OVER;
        snprintf(attempt->trouble, sizeof attempt->trouble, "%s", trouble);
        dialing->next_call = 0;
    }
    if (handshake->socket >= 0)
        close(handshake->socket);
    list_remove(&handshakes, &handshake->link);
    --*(dialing ? &call_count : &answer_count);
    free(handshake);
}

static void end_by_error(struct handshake *handshake, int error)
{
    if (handshake->dialing && error == ECONNREFUSED)
        handshake->dialing->was_refused = true;
    end(handshake, strerror(error), error != ECONNREFUSED && error != ENETUNREACH);
}

/* A new socket takes these few bytes whole, or is broken, which the next read will show. */
static void say(const struct handshake *handshake, const void *bytes, size_t length)
{
    if (send(handshake->socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        report_if_short("tcp cannot greet a peer");
}

static void say_greeting(struct handshake *handshake, struct peer_name to)
{
    struct greeting greeting = {.from = own_name(), .to = to, .nonce = proof_nonce()};
    memcpy(greeting.host, tcp.host, sizeof greeting.host);
    greeting_encode(&greeting, handshake->own_bytes);
    say(handshake, handshake->own_bytes, GREETING_BYTES);
}

static const uint8_t *secret_of(const struct handshake *handshake)
{
    return handshake->dialing ? handshake->dialing->secret : job.secret;
}

static void say_proof(const struct handshake *handshake)
{
    uint64_t proof = htole64(greeting_proof(secret_of(handshake), handshake->dialing,
                                            handshake->own_bytes, handshake->other_bytes));
    say(handshake, &proof, PROOF_BYTES);
}

static int own_port_of(const struct handshake *handshake)
{
    union socket_address address = {0};
    getsockname(handshake->socket, &address.any, &(socklen_t){sizeof address});
    struct way local = way_from_socket_address(&address.any);
    const struct way *own = ways_find(&tcp.ways, &local.ip);
    return own ? own->port : WAY_LIMIT;
}

static struct route *route_for(const struct handshake *handshake)
{
    char description[2 * CONTACT_HOST_BYTES];
    contact_describe(handshake->other.from, handshake->other.host, description, sizeof description);
    return route_to(handshake->other.from, description);
}

/* Each of the judge's interfaces carries one rail to a peer. */
static uint8_t judge(const struct handshake *handshake)
{
    const struct route *route = route_for(handshake);
    int own_port = own_port_of(handshake), number = 0;
    for (; number < RAIL_LIMIT && route->rails[number]; number++)
        if (route->rails[number]->own_port == own_port)
            return VERDICT_NOT_NEEDED;
    return number < RAIL_LIMIT ? (uint8_t)number : VERDICT_NOT_NEEDED;
}

static void follow_verdict(struct handshake *handshake, uint8_t verdict)
{
    struct route *route = route_for(handshake);
    if (verdict < RAIL_LIMIT && !route->rails[verdict]) {
        route_add_rail(route, verdict, handshake->socket, own_port_of(handshake));
        handshake->socket = -1;
    }
    if (handshake->dialing)
        handshake->dialing->was_answered = true;
    end(handshake, "the peer chose another connection", false);
}

static void hear_greeting(struct handshake *handshake)
{
    struct greeting *other = &handshake->other;
    memcpy(handshake->other_bytes, handshake->heard, GREETING_BYTES);
    if (!greeting_decode(handshake->other_bytes, other) || !names_equal(other->to, own_name()) ||
        !name_is_possible(other->from) || names_equal(other->from, own_name()) ||
        (handshake->dialing &&
         !names_equal(other->from, handshake->dialing->route->contact.name))) {
        end(handshake, "something else answers there", false);
        return;
    }
    if (!handshake->dialing) {
        say_greeting(handshake, other->from);
        say_proof(handshake);
    }
    handshake->stage = STAGE_PROOF;
}

static void hear_proof(struct handshake *handshake)
{
    struct reader reader = {.next = handshake->heard, .left = PROOF_BYTES};
    if (read_number(&reader, PROOF_BYTES) !=
        greeting_proof(secret_of(handshake), !handshake->dialing, handshake->other_bytes,
                       handshake->own_bytes)) {
        end(handshake, "what answers there does not know the job's secret", false);
        return;
    }
    if (handshake->dialing)
        say_proof(handshake);
    handshake->stage = STAGE_VERDICT;
    struct peer_name other = handshake->other.from;
    if (job.id != other.job ? job.id < other.job : job.rank < other.rank) {
        uint8_t verdict = judge(handshake);
        say(handshake, &verdict, 1);
        follow_verdict(handshake, verdict);
    }
}

static void finish_connecting(struct handshake *handshake)
{
    int error = 0;
    getsockopt(handshake->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        end_by_error(handshake, error);
        return;
    }
    say_greeting(handshake, handshake->dialing->route->contact.name);
    handshake->stage = STAGE_GREETING;
}

/* Reads no more than the stage needs, so frames that follow the verdict stay for poll. */
static void listen_to(struct handshake *handshake)
{
    static const size_t lengths[] = {
        [STAGE_GREETING] = GREETING_BYTES, [STAGE_PROOF] = PROOF_BYTES, [STAGE_VERDICT] = 1};
    size_t length = lengths[handshake->stage];
    ssize_t result = recv(handshake->socket, handshake->heard + handshake->heard_length,
                          length - handshake->heard_length, MSG_DONTWAIT);
    if (result < 0)
        report_if_short("tcp cannot hear a peer");
    if (result == 0)
        end(handshake, "what answers there hangs up", true);
    else if (result < 0 && errno != EAGAIN)
        end_by_error(handshake, errno);
    if (result <= 0 || (handshake->heard_length += (size_t)result) < length)
        return;
    handshake->heard_length = 0;
    if (handshake->stage == STAGE_GREETING)
        hear_greeting(handshake);
    else if (handshake->stage == STAGE_PROOF)
        hear_proof(handshake);
    else
        follow_verdict(handshake, handshake->heard[0]);
}

/* Answering. */

static void check_descriptors(int error)
{
    if (error == EMFILE || error == ENFILE)
        report_fatal("tcp needs a descriptor for each peer and interface, and there are no more; "
                     "raise ulimit -n");
}

static void answer(int listener)
{
    while (answer_count < SIDE_LIMIT) {
        int socket = descriptor_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (socket < 0) {
            check_descriptors(errno);
            return;
        }
        begin(socket, NULL, 0);
    }
}

int handshakes_list(struct pollfd *watched)
{
    int count = 0;
    LIST_FOR_EACH (link, &handshakes) {
        struct handshake *handshake = CONTAINER_OF(link, struct handshake, link);
        short events = handshake->stage == STAGE_CONNECT ? POLLOUT : POLLIN;
        watched[count++] = (struct pollfd){.fd = handshake->socket, .events = events};
    }
    for (int i = 0; i < tcp.ways.count && answer_count < SIDE_LIMIT; i++)
        watched[count++] = (struct pollfd){.fd = tcp.listeners[i], .events = POLLIN};
    return count;
}

void handshakes_advance(const struct pollfd *watched, int count)
{
    int at = 0;
    for (struct link *link = handshakes.first, *next; link; link = next) {
        struct handshake *handshake = CONTAINER_OF(link, struct handshake, link);
        next = link->next;
        if (!watched[at++].revents)
            continue;
        if (handshake->stage == STAGE_CONNECT)
            finish_connecting(handshake);
        else
            listen_to(handshake);
    }
    for (; at < count; at++)
        if (watched[at].revents)
            answer(watched[at].fd);
}

/* Calling. */

static void call(struct dialing *dialing, int way)
{
    union socket_address address;
    socklen_t length = way_to_socket_address(&dialing->ways.way[way], &address);
    int descriptor = descriptor_keep(
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    int error = descriptor < 0 || connect(descriptor, &address.any, length) ? errno : 0;
    check_descriptors(error);
    dialing->attempts[way] = (struct attempt){ATTEMPT_RUNNING, "no answer"};
    struct handshake *handshake = begin(descriptor, dialing, way);
    if (error && error != EINPROGRESS)
        end_by_error(handshake, error);
}

static int find_attempt(const struct dialing *dialing, enum attempt_state state)
{
    for (int way = 0; way < dialing->ways.count; way++)
        if (dialing->attempts[way].state == state)
            return way;
    return -1;
}

static bool port_has_rail(const struct dialing *dialing, int port)
{
    for (int number = 0; number < RAIL_LIMIT; number++) {
        const struct rail *rail = dialing->route->rails[number];
        const struct way *way = rail ? ways_find(&dialing->ways, &rail->remote.ip) : NULL;
        if (way && way->port == port)
            return true;
    }
    return false;
}

/* Once there is a first rail, one call is made by each way that would add another. */
static void rule_out_ways(struct dialing *dialing)
{
    const struct way *first = ways_find(&dialing->ways, &dialing->route->rails[0]->remote.ip);
    for (int way = 0; way < dialing->ways.count; way++) {
        struct attempt *attempt = &dialing->attempts[way];
        const struct way *candidate = &dialing->ways.way[way];
        bool is_wanted = !port_has_rail(dialing, candidate->port) && !dialing->route->departed &&
                         way_adds_bandwidth(candidate, &tcp.ways, first ? first->megabits : 0);
        if (attempt->state == ATTEMPT_FAILED || (attempt->state == ATTEMPT_DUE && !is_wanted))
            attempt->state = ATTEMPT_OVER;
    }
}

static void report_unreachable(const struct dialing *dialing, enum loss loss)
{
    char tried[WAY_LIMIT * (WAY_TEXT_BYTES + TROUBLE_BYTES + 8)] = "", address[WAY_TEXT_BYTES];
    size_t length = 0;
    for (int way = 0; way < dialing->ways.count; way++) {
        const char *trouble = dialing->attempts[way].trouble;
        way_describe(&dialing->ways.way[way], address);
        length += (size_t)snprintf(tried + length, sizeof tried - length, "%s%s (%s)",
                                   way ? ", " : "", address, *trouble ? trouble : "no time left");
    }
    route_fail(dialing->route, loss,
               "cannot reach %s by tcp; tried %s. If that rank still runs, check the firewall, or "
               "name an interface in WEFT_TCP_INCLUDE",
               dialing->route->description, tried);
}

static void forget(struct dialing *dialing)
{
    for (struct link *link = handshakes.first, *next; link; link = next) {
        struct handshake *handshake = CONTAINER_OF(link, struct handshake, link);
        next = link->next;
        if (handshake->dialing == dialing)
            end(handshake, "", false);
    }
    list_remove(&dialings, &dialing->link);
    free(dialing);
}

/* Makes the calls that are due. False once the search is over. */
static bool dial(struct dialing *dialing, int64_t now)
{
    bool is_connected = dialing->route->rails[0];
    if (is_connected)
        rule_out_ways(dialing);
    if (!dialing->deadline && call_count < SIDE_LIMIT)
        dialing->deadline = now + patience();
    int way;
    while (now >= dialing->next_call && call_count < SIDE_LIMIT &&
           (way = find_attempt(dialing, ATTEMPT_DUE)) >= 0) {
        dialing->next_call = now + NEXT_WAY_AFTER;
        call(dialing, way);
    }
    if (find_attempt(dialing, ATTEMPT_DUE) < 0)
        while ((way = find_attempt(dialing, ATTEMPT_FAILED)) >= 0) {
            dialing->attempts[way].state = ATTEMPT_DUE;
            dialing->next_call = now + NEXT_WAY_AFTER;
        }

    /* If the peer chose another connection, it may be one that the peer is making. */
    bool has_hope = find_attempt(dialing, ATTEMPT_DUE) >= 0 ||
                    find_attempt(dialing, ATTEMPT_RUNNING) >= 0 ||
                    (dialing->was_answered && !is_connected);
    if (has_hope && (!dialing->deadline || now < dialing->deadline))
        return true;
    if (!is_connected)
        report_unreachable(dialing, dialing->was_answered || (dialing->was_refused && !has_hope)
                                        ? LOSS_BY_DEATH
                                        : LOSS_BY_SILENCE);
    return false;
}

static void take_new_dialings(void)
{
    pthread_mutex_lock(&tcp.mutex);
    for (struct link *link; (link = tcp.new_dialings.first);) {
        list_remove(&tcp.new_dialings, link);
        list_append(&dialings, link);
    }
    pthread_mutex_unlock(&tcp.mutex);
}

int64_t handshakes_tend(int64_t now)
{
    take_new_dialings();
    for (struct link *link = dialings.first, *next; link; link = next) {
        struct dialing *dialing = CONTAINER_OF(link, struct dialing, link);
        next = link->next;
        if (!dial(dialing, now))
            forget(dialing);
    }
    for (struct link *link = handshakes.first, *next; link; link = next) {
        struct handshake *handshake = CONTAINER_OF(link, struct handshake, link);
        int64_t age = now - handshake->started;
        bool is_in_the_way = answer_count == SIDE_LIMIT && age >= STRANGER_AFTER &&
                             handshake->stage != STAGE_VERDICT;
        next = link->next;
        if (!handshake->dialing && (age >= patience() || is_in_the_way))
            end(handshake, "", false);
    }
    return dialings.first || handshakes.first ? now + NEXT_WAY_AFTER / 4 : INT64_MAX;
}

void handshakes_close(void)
{
    take_new_dialings();
    while (dialings.first)
        forget(CONTAINER_OF(dialings.first, struct dialing, link));
    while (handshakes.first)
        end(CONTAINER_OF(handshakes.first, struct handshake, link), "", false);
}
