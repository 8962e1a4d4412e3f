#include "transport/tcp/route.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "transport/tcp/lend.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

enum {
    UNSENT_LIMIT = 256 << 10,
    PROBES_PER_TIMEOUT = 4,
    LONGEST_PROBE_SECONDS = 120,
    READS_TO_DRAIN = 64,
};

struct route *route_to(struct peer_name name, const char *description)
{
    pthread_mutex_lock(&tcp.mutex);
    struct route *route = route_of(contacts_find(&tcp.routes, name));
    if (!route) {
        route = allocate(1, sizeof *route);
        route->contact.name = name;
        pthread_mutex_init(&route->mutex, NULL);
        snprintf(route->description, sizeof route->description, "%s", description);
        contacts_add(&tcp.routes, &route->contact);
    }
    pthread_mutex_unlock(&tcp.mutex);
    return route;
}

static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

/* The peer's kernel answers probes even while the peer computes. TCP_USER_TIMEOUT would not do: it
 * also ends a connection whose receiver has merely not read for that long. */
static void tune(int socket)
{
    int seconds =
        (int)smaller(larger(1, settings.peer_timeout / PROBES_PER_TIMEOUT), LONGEST_PROBE_SECONDS);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_option(socket, IPPROTO_TCP, TCP_RTO_MAX_MS, seconds * 1000);
}

/* A slow rail must not queue up chunks that a fast one could carry. A lone rail is faster without.
 */
static void keep_queues_short(const struct route *route)
{
    for (int number = 0; route->rails[1] && number < RAIL_LIMIT; number++)
        if (route->rails[number])
            set_option(route->rails[number]->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_LIMIT);
}

void route_add_rail(struct route *route, int number, int socket, int own_port)
{
    union socket_address address = {0};
    getpeername(socket, &address.any, &(socklen_t){sizeof address});
    struct rail *rail = allocate(1, sizeof *rail);
    rail->route = route;
    rail->socket = socket;
    rail->remote = way_from_socket_address(&address.any);
    rail->own_port = own_port;
    rail->used = number == 0;
    tune(socket);

    pthread_mutex_lock(&route->mutex);
    route->rails[number] = rail;
    tcp.rail_count++;
    keep_queues_short(route);
    if (epoll_ctl(tcp.epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {rail}}))
        report_fatal("cannot watch the connection to %s: %s", route->description, strerror(errno));
    bool moved = output_flush(route);
    pthread_mutex_unlock(&route->mutex);
    if (moved)
        bell_ring(tcp.bell);
}

static void silence_rail(struct rail *rail)
{
    struct route *route = rail->route;
    pthread_mutex_lock(&route->mutex);
    epoll_ctl(tcp.epoll, EPOLL_CTL_DEL, rail->socket, NULL);
    tcp.blocked_count -= rail->blocked;
    rail->blocked = false;
    rail->mute = true;
    output_flush(route);
    pthread_mutex_unlock(&route->mutex);
}

void route_lose_rail(struct rail *rail, enum loss loss, const char *why)
{
    struct route *route = rail->route;
    /* Should the link come back, a job that survives has something to tell the other side. */
    if (!settings.fault_tolerance || loss != LOSS_BY_SILENCE || !rail->used)
        silence_rail(rail);
    if (!why || !rail->used)
        return;
    char address[WAY_TEXT_BYTES];
    way_describe(&rail->remote, address);
    route_fail(route, loss, "lost %s: tcp %s: %s", route->description, address, why);
}

void route_close_rail(struct rail *rail)
{
    struct route *route = rail->route;
    silence_rail(rail);
    pthread_mutex_lock(&route->mutex);
    rail->ended = true;
    tcp.rail_count--;
    lending_forget(rail->socket);
    close(rail->socket);
    rail->socket = -1;
    byte_queue_clear(&rail->input);
    if (rail == route->rails[0])
        byte_queue_clear(&route->output);
    pthread_mutex_unlock(&route->mutex);
}

void route_fail(struct route *route, enum loss loss, const char *format, ...)
{
    char text[WAY_LIMIT * (WAY_TEXT_BYTES + TROUBLE_BYTES)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&route->mutex);
    if (!route->fault) {
        route->fault_at =
            clock_nanoseconds() + smaller(launcher_grace(), settings.peer_timeout * SECOND / 8);
        route->loss = loss;
        route->fault = duplicate_text(text);
    }
    pthread_mutex_unlock(&route->mutex);
    bell_ring(tcp.service_thread.bell);
}

static void forget_streams(struct route *route)
{
    while (route->streams.first) {
        struct link *link = route->streams.first;
        list_remove(&route->streams, link);
        free(CONTAINER_OF(link, struct served_get, link));
    }
}

/* The sockets stay open, or a peer beyond a cut would take their end for this process's death. */
void tcp_drop(struct peer *peer)
{
    struct route *route = route_to(peer->name, "a rank that was lost");
    for (int number = 0; number < RAIL_LIMIT; number++) {
        struct rail *rail = route->rails[number];
        for (int reads = 0; rail && reads < READS_TO_DRAIN && input_read(rail); reads++)
            continue;
    }
    route->is_dropped = true;
    pthread_mutex_lock(&route->mutex);
    route->departed = true;
    output_flush(route);
    for (int number = 0; number < RAIL_LIMIT; number++) {
        struct rail *rail = route->rails[number];
        if (rail && !rail->ended)
            lending_forget(rail->socket);
        if (rail)
            rail->target_left = rail->body_left = 0;
    }
    forget_streams(route);
    pthread_mutex_unlock(&route->mutex);
    gets_abort(route);
}

void route_free(struct route *route)
{
    for (int number = 0; number < RAIL_LIMIT; number++) {
        struct rail *rail = route->rails[number];
        if (!rail)
            continue;
        if (!rail->ended)
            close(rail->socket);
        free(rail->input.memory);
        free(rail);
    }
    forget_streams(route);
    pthread_mutex_destroy(&route->mutex);
    free(route->output.memory);
    free(route->fault);
    free(route);
}
