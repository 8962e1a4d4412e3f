#include "runtime/port.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/list.h"
#include "base/report.h"
#include "job/local_socket.h"
#include "job/wire.h"
#include "runtime/call.h"
#include "transport/network/ports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEY_BYTES = 16,
    LISTENER_LIMIT = 5,
    WAITING_LIMIT = 32, /* callers that have not shown a key; one more displaces the oldest */
    CONFIRM_SECONDS = 10,
};

struct keys {
    uint8_t caller[KEY_BYTES], port[KEY_BYTES];
};

struct port_name {
    char socket[LOCAL_SOCKET_NAME_BYTES];
    struct keys keys;
    struct ways ways;
};

struct port {
    struct link link;
    struct keys keys;
    int listeners[LISTENER_LIMIT]; /* the local one first */
    int waiting[WAITING_LIMIT];
    int listener_count, waiting_count;
};

static pthread_mutex_t ports_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list ports;

static bool parse_ip(const char *text, struct way *way)
{
    union socket_address address = {.v4.sin_family = AF_INET};
    if (inet_pton(AF_INET, text, &address.v4.sin_addr) != 1) {
        address.v6.sin6_family = AF_INET6;
        if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) != 1)
            return false;
    }
    *way = way_from_socket_address(&address.any);
    return true;
}

static bool parse_way(char *text, struct way *way)
{
    if (!parse_ip(strsep(&text, "/"), way) || !text || *text < '1' || *text > '9')
        return false;
    long number = strtol(text, &text, 10);
    way->number = (uint16_t)number;
    return number <= UINT16_MAX && !*text;
}

/* A name may come from a file, with its line's end. */
static int parse_name(const char *text, struct port_name *name)
{
    char copy[JOB_PORT_BYTES];
    const char *start = text + strspn(text, " \t\r\n");
    int length = snprintf(copy, sizeof copy, "%.*s", (int)strcspn(start, " \t\r\n"), start);
    char *rest = copy;
    bool good = length < JOB_PORT_BYTES && strcmp(strsep(&rest, ":"), "weft") == 0 && rest;
    snprintf(name->socket, sizeof name->socket, "%s", good ? strsep(&rest, ":") : "");
    good = good &&
           wire_decode(strsep(&rest, ","), &name->keys, sizeof name->keys) == sizeof name->keys;
    for (name->ways.count = 0; good && rest;)
        good = name->ways.count < LISTENER_LIMIT &&
               parse_way(strsep(&rest, ","), &name->ways.way[name->ways.count++]);
    return good ? MPI_SUCCESS
                : FAIL(MPI_ERR_PORT, "port_name is \"%.40s\", which no MPI_Open_port of Weft gave",
                       text);
}

/* Takes as long wherever they differ. */
static bool same_key(const uint8_t *first, const uint8_t *second)
{
    unsigned difference = 0;
    for (int i = 0; i < KEY_BYTES; i++)
        difference |= first[i] ^ second[i];
    return !difference;
}

static void destroy(struct port *port)
{
    for (int i = 0; i < port->listener_count; i++)
        close(port->listeners[i]);
    for (int i = 0; i < port->waiting_count; i++)
        close(port->waiting[i]);
    free(port);
}

/* Leaves errno set if it cannot. */
static void listen_on(struct port *port, const struct way *way, char name[static JOB_PORT_BYTES])
{
    union socket_address address;
    socklen_t length = way_to_socket_address(way, &address);
    int listener = descriptor_keep(
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (listener < 0)
        return;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    char ip[INET6_ADDRSTRLEN];
    bool is_v4 = address.any.sa_family == AF_INET;
    inet_ntop(address.any.sa_family, is_v4 ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr,
              ip, sizeof ip);
    size_t used = strlen(name);
    if (used + strlen(ip) + sizeof ",/65535" > JOB_PORT_BYTES ||
        bind(listener, &address.any, length) || listen(listener, INT_MAX) ||
        getsockname(listener, &address.any, &length)) {
        close(listener);
        return;
    }
    snprintf(name + used, JOB_PORT_BYTES - used, ",%s/%u", ip,
             way_from_socket_address(&address.any).number);
    port->listeners[port->listener_count++] = listener;
}

static int listen_on_network(struct port *port, struct info *info, char name[static JOB_PORT_BYTES])
{
    const char *ip = info_value(info, "ip_address");
    int64_t number = info_value(info, "ip_port") ? info_number(info, "ip_port", -1) : 0;
    struct ways ways = {.count = 1};
    if (number < 0 || number > UINT16_MAX)
        return FAIL(MPI_ERR_INFO_VALUE, "the info key ip_port must be a number from 0 to 65535");
    if (ip && !parse_ip(ip, ways.way))
        return FAIL(MPI_ERR_INFO_VALUE, "the info key ip_address is \"%.60s\", which is none", ip);
    /* With no interface to use, callers on this host can still come. */
    if (!ip && ways_discover(&ways, false))
        ways.count = 0;
    for (int i = 0; i < ways.count && port->listener_count < LISTENER_LIMIT; i++) {
        const struct in6_addr *own = &ways.way[i].ip;
        ways.way[i].number = (uint16_t)number;
        if (ip || !(IN6_IS_ADDR_LOOPBACK(own) ||
                    (IN6_IS_ADDR_V4MAPPED(own) && own->s6_addr[12] == IN_LOOPBACKNET)))
            listen_on(port, &ways.way[i], name);
    }
    if (port->listener_count == 1 && (ip || number))
        return FAIL(MPI_ERR_OTHER, "cannot listen where ip_address and ip_port ask: %m");
    return MPI_SUCCESS;
}

int port_open(struct info *info, bool from_other_hosts, char name[static JOB_PORT_BYTES])
{
    char local[LOCAL_SOCKET_NAME_BYTES];
    int listener = local_socket_listen("", local);
    if (listener < 0)
        return FAIL(MPI_ERR_OTHER, "cannot make a socket for the port: %m");
    struct port *port = allocate(1, sizeof *port);
    port->listeners[port->listener_count++] = listener;
    random_fill(&port->keys, sizeof port->keys);
    char *digits = wire_encode(&port->keys, sizeof port->keys);
    snprintf(name, JOB_PORT_BYTES, "weft:%s:%s", local, digits);
    free(digits);
    bool asked = info_value(info, "ip_address") || info_value(info, "ip_port");
    int error = from_other_hosts || asked ? listen_on_network(port, info, name) : MPI_SUCCESS;
    if (error) {
        destroy(port);
        return error;
    }
    pthread_mutex_lock(&ports_mutex);
    list_append(&ports, &port->link);
    pthread_mutex_unlock(&ports_mutex);
    return MPI_SUCCESS;
}

/* On success the caller holds the mutex. */
static int lock_port(const struct keys *keys, struct port **port)
{
    pthread_mutex_lock(&ports_mutex);
    LIST_FOR_EACH (link, &ports) {
        *port = CONTAINER_OF(link, struct port, link);
        if (memcmp(&(*port)->keys, keys, sizeof *keys) == 0)
            return MPI_SUCCESS;
    }
    pthread_mutex_unlock(&ports_mutex);
    return FAIL(MPI_ERR_PORT, "port_name is closed, or was opened by another process");
}

int port_close(const char *name)
{
    struct port_name parsed;
    struct port *port = NULL;
    int error = parse_name(name, &parsed);
    if (error || (error = lock_port(&parsed.keys, &port)))
        return error;
    list_remove(&ports, &port->link);
    pthread_mutex_unlock(&ports_mutex);
    destroy(port);
    return MPI_SUCCESS;
}

enum showing { KEY_AWAITED, KEY_RIGHT, KEY_WRONG };

/* A key is sent in one piece, so a part of one is as good as none. */
static enum showing check_key(int socket, const uint8_t key[static KEY_BYTES])
{
    uint8_t shown[KEY_BYTES];
    ssize_t count = recv(socket, shown, sizeof shown, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return KEY_AWAITED;
    return count == KEY_BYTES && same_key(shown, key) ? KEY_RIGHT : KEY_WRONG;
}

static int take_waiting(struct port *port, int position)
{
    int socket = port->waiting[position];
    memmove(&port->waiting[position], &port->waiting[position + 1],
            (size_t)(--port->waiting_count - position) * sizeof(int));
    return socket;
}

/* A caller that has shown its key, or -1. Those that have not are never waited for. */
static int next_caller(struct port *port)
{
    for (int i = 0; i < port->waiting_count; i++) {
        enum showing showing = check_key(port->waiting[i], port->keys.caller);
        if (showing == KEY_RIGHT)
            return take_waiting(port, i);
        if (showing == KEY_WRONG)
            close(take_waiting(port, i--));
    }
    for (int i = 0; i < port->listener_count; i++) {
        int socket = i ? descriptor_keep(accept4(port->listeners[i], NULL, NULL, SOCK_CLOEXEC))
                       : local_socket_accept(port->listeners[i], NULL);
        if (socket >= 0 && port->waiting_count == WAITING_LIMIT)
            close(take_waiting(port, 0));
        if (socket >= 0)
            port->waiting[port->waiting_count++] = socket;
    }
    return -1;
}

static int watch_all(struct pollfd *polls, const int *descriptors, int count)
{
    for (int i = 0; i < count; i++)
        polls[i] = (struct pollfd){descriptors[i], POLLIN, 0};
    return count;
}

int port_accept(const char *name, int64_t deadline, int *socket)
{
    struct port_name parsed;
    struct port *port = NULL;
    int error = parse_name(name, &parsed);
    for (int steps = 0; !error && !(error = lock_port(&parsed.keys, &port));) {
        struct pollfd polls[LISTENER_LIMIT + WAITING_LIMIT];
        errno = 0;
        *socket = next_caller(port);
        if (errno == EMFILE || errno == ENFILE)
            error = FAIL(MPI_ERR_OTHER, "cannot accept a caller: %m. Raise `ulimit -n`");
        else if (*socket < 0 && clock_nanoseconds() > deadline)
            error = FAIL(MPI_ERR_PORT, "no caller came in time");
        int count = watch_all(polls, port->listeners, port->listener_count);
        count += watch_all(polls + count, port->waiting, port->waiting_count);
        pthread_mutex_unlock(&ports_mutex);
        if (*socket < 0)
            call_wait(polls, count, &steps);
        else if (call_exchange(*socket, parsed.keys.port, KEY_BYTES, &(char){0}, 1,
                               clock_nanoseconds() + (int64_t)CONFIRM_SECONDS * SECOND))
            return MPI_SUCCESS;
        else
            close(*socket);
    }
    return error;
}

static int dial(const struct way *way)
{
    union socket_address address;
    socklen_t length = way_to_socket_address(way, &address);
    int descriptor = descriptor_keep(
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (descriptor < 0 || connect(descriptor, &address.any, length) == 0 || errno == EINPROGRESS)
        return descriptor;
    close(descriptor);
    return -1;
}

/* Takes one step on a call that is ready for it. Closes a call that has failed. */
static bool is_answered(struct pollfd *call, const struct keys *keys)
{
    enum showing showing = KEY_AWAITED;
    if (call->events == POLLIN)
        showing = check_key(call->fd, keys->port);
    else if (send(call->fd, keys->caller, KEY_BYTES, MSG_DONTWAIT | MSG_NOSIGNAL) != KEY_BYTES)
        showing = KEY_WRONG;
    call->events = POLLIN;
    if (showing == KEY_RIGHT && send(call->fd, "", 1, MSG_NOSIGNAL) == 1)
        return true;
    if (showing != KEY_AWAITED) {
        close(call->fd);
        call->fd = -1;
    }
    return false;
}

/* All ways are tried at once, since any of them may lead nowhere. */
static int await_answer(struct pollfd *calls, int count, const struct keys *keys, int64_t deadline,
                        int *socket)
{
    for (int steps = 0; clock_nanoseconds() < deadline; call_wait(calls, count, &steps)) {
        bool ringing = false;
        for (struct pollfd *call = calls; call < calls + count; call++) {
            if (call->fd >= 0 && call->revents && is_answered(call, keys)) {
                *socket = call->fd;
                call->fd = -1;
                return MPI_SUCCESS;
            }
            ringing |= call->fd >= 0;
        }
        if (!ringing)
            return FAIL(MPI_ERR_PORT,
                        "the port is closed or out of reach, or its name is damaged. A job on one "
                        "host takes callers from others only if MPI_Open_port had the info key "
                        "ip_address or ip_port");
    }
    return FAIL(MPI_ERR_PORT, "the port is open, but MPI_Comm_accept was not called on it in time; "
                              "the info key timeout gives the seconds to wait");
}

int port_call(const char *name, int64_t deadline, int *socket)
{
    struct port_name parsed;
    int error = parse_name(name, &parsed);
    if (error)
        return error;
    struct pollfd calls[1 + LISTENER_LIMIT] = {{local_socket_connect(parsed.socket), POLLOUT, 0}};
    int count = 1;
    for (int i = 0; calls->fd < 0 && i < parsed.ways.count; i++)
        calls[count++] = (struct pollfd){dial(&parsed.ways.way[i]), POLLOUT, 0};
    error = await_answer(calls, count, &parsed.keys, deadline, socket);
    for (int i = 0; i < count; i++)
        if (calls[i].fd >= 0)
            close(calls[i].fd);
    return error;
}
