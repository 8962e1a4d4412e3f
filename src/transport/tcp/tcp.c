#include "transport/tcp/route.h"

#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "transport/network/pace.h"
#include "transport/tcp/lend.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { EVENTS_PER_POLL = 32, AWAKE_AFTER_CHUNK = MILLISECOND, IDLE_INTERVAL = 5 * MICROSECOND };

struct tcp tcp = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* The rail that last had data. Reading it directly saves the system call that asks epoll. */
static struct rail *busy_rail;

/* Sets the way's number. -1 if the address cannot be listened on. */
static int listen_at(struct way *way)
{
    union socket_address address;
    socklen_t length = way_to_socket_address(way, &address);
    int listener = descriptor_keep(
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (listener < 0)
        return -1;
    if (bind(listener, &address.any, length) || listen(listener, SOMAXCONN) ||
        getsockname(listener, &address.any, &length)) {
        close(listener);
        return -1;
    }
    way->number = way_from_socket_address(&address.any).number;
    return listener;
}

static const char *tcp_open(bool asked)
{
    struct ways found;
    const char *reason = ways_discover(&found, asked && job.host_count <= 1);
    if (reason)
        return reason;
    for (int i = 0; i < found.count; i++)
        if ((tcp.listeners[tcp.ways.count] = listen_at(&found.way[i])) >= 0)
            tcp.ways.way[tcp.ways.count++] = found.way[i];
    if (!tcp.ways.count)
        return explain_errno("it cannot listen on any interface", "Check ulimit -a");

    gethostname(tcp.host, sizeof tcp.host - 1);
    tcp.bell = bell_create();
    tcp.epoll = bells_create();
    bells_add(tcp.epoll, tcp.bell);
    service_thread_start(&tcp.service_thread, tcp_service_thread);
    return NULL;
}

static size_t tcp_address(uint8_t *address, size_t capacity)
{
    uint8_t bytes[TCP_ADDRESS_LIMIT];
    struct ways ways = tcp.ways;
    size_t length;
    while ((length = ways_encode(&ways, bytes)) > capacity)
        if (!ways.count--)
            return 0;
    memcpy(address, bytes, length);
    return length;
}

static const char *tcp_connect(struct peer *peer, const uint8_t *address, size_t length)
{
    struct ways ways;
    uint8_t secret[JOB_SECRET_BYTES];
    const char *reason = ways_decode(address, length, &ways);
    if (reason || (reason = contact_secret(peer, secret)))
        return reason;
    ways_rank(&ways, &tcp.ways, peer_is_local(peer->index));

    char description[2 * CONTACT_HOST_BYTES];
    peer_describe(peer, description, sizeof description);
    struct route *route = route_to(peer->name, description);
    peer->link = route;
    if (route->rails[0]) /* the peer called, and makes the further rails too */
        return NULL;

    struct dialing *dialing = allocate(1, sizeof *dialing);
    dialing->route = route;
    dialing->ways = ways;
    memcpy(dialing->secret, secret, sizeof secret);
    pthread_mutex_lock(&tcp.mutex);
    list_append(&tcp.new_dialings, &dialing->link);
    pthread_mutex_unlock(&tcp.mutex);
    bell_ring(tcp.service_thread.bell);
    return NULL;
}

static bool survey(void)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(tcp.epoll, events, EVENTS_PER_POLL, 0);
    for (int i = 0; i < count; i++) {
        struct rail *rail = events[i].data.ptr;
        if (!rail) {
            bell_hush(tcp.bell);
            continue;
        }
        if (events[i].events & EPOLLOUT) {
            pthread_mutex_lock(&rail->route->mutex);
            output_resume(rail->route);
            pthread_mutex_unlock(&rail->route->mutex);
        }
        if (events[i].events & ~EPOLLOUT && input_read(rail))
            busy_rail = rail;
    }
    return count > 0;
}

/* On crowded cores a poll that looks in the wrong place costs a turn of the scheduler. */
static bool read_rails(void)
{
    static unsigned reads;
    if (!busy_rail || busy_rail->ended || tcp.blocked_count ||
        (tcp.rail_count > 1 && (job.crowded || ++reads % 2)))
        return survey();
    return input_read(busy_rail);
}

static bool tcp_poll(void)
{
    static struct pace pace;
    unsigned polls = atomic_load_explicit(&tcp.polls, memory_order_relaxed);
    atomic_store_explicit(&tcp.polls, polls + 1, memory_order_relaxed);
    bool worked = tcp.held && output_flush_held();
    if (tcp.rail_count && pace_allows(&pace, IDLE_INTERVAL))
        worked |= read_rails();
    return pace_record(&pace, worked);
}

static bool tcp_prepare_to_sleep(struct sleep_plan *plan)
{
    /* The gaps in and between large messages are longer than a usual spin, and waking is slow. */
    if (!job.crowded && clock_nanoseconds() - tcp.chunk_moved_at < AWAKE_AFTER_CHUNK)
        return false;
    plan->descriptor = tcp.epoll;
    return !output_flush_held() && !bell_hush(tcp.bell);
}

/* Closing a socket may reset it, which drops what its peer's kernel has not acknowledged. */
static bool is_delivered(struct route *route)
{
    if (route->departed || (route->fault && (endpoint.is_resting || route->contact.may_end)))
        return true;
    if (route->has_output)
        return false;
    for (int number = 0; number < RAIL_LIMIT; number++) {
        struct rail *rail = route->rails[number];
        int unacknowledged = 0;
        if (rail && rail->used && !rail->ended && !rail->mute)
            ioctl(rail->socket, SIOCOUTQ, &unacknowledged);
        if (unacknowledged)
            return false;
    }
    return true;
}

static bool tcp_is_delivered(void)
{
    bool delivered = true;
    FOR_EACH_ROUTE (route) {
        pthread_mutex_lock(&route->mutex);
        delivered &= is_delivered(route);
        pthread_mutex_unlock(&route->mutex);
    }
    return delivered;
}

/* A peer that has left too wants nothing more, so its acknowledgement is not waited for. */
static bool tcp_take_leave(void)
{
    bool is_free = true;
    FOR_EACH_ROUTE (route) {
        pthread_mutex_lock(&route->mutex);
        output_leave(route);
        is_free &= (route->contact.may_end && !route->has_output) || is_delivered(route);
        pthread_mutex_unlock(&route->mutex);
    }
    return is_free;
}

static void tcp_depend_on(struct peer *peer, bool depends)
{
    pthread_mutex_lock(&tcp.mutex);
    contacts_depend_on(&tcp.routes, peer, depends);
    pthread_mutex_unlock(&tcp.mutex);
}

/* Says goodbye wherever that is still owed, and tells whether everything has been delivered. */
static bool say_goodbyes(void)
{
    bool delivered = true;
    FOR_EACH_ROUTE (route) {
        pthread_mutex_lock(&route->mutex);
        if (!route->said_goodbye && route->rails[0]) {
            route->said_goodbye = true;
            output_words(route, FRAME_GOODBYE, NULL, 0);
        }
        delivered &= is_delivered(route);
        pthread_mutex_unlock(&route->mutex);
    }
    return delivered;
}

static void await_delivery(void)
{
    for (int64_t pause = 50 * MICROSECOND; !say_goodbyes();
         pause = smaller(2 * pause, 10 * MILLISECOND))
        if (!output_flush_held() && !survey())
            bell_await(tcp.epoll, pause);
}

static void tcp_close(void)
{
    tcp.closing = true;
    await_delivery();
    service_thread_stop(&tcp.service_thread);
    say_goodbyes(); /* of those who called meanwhile */
    for (int i = 0; i < tcp.ways.count; i++)
        close(tcp.listeners[i]);
    for (struct route *route = route_of(tcp.routes.first), *next; route; route = next) {
        next = route_of(route->contact.next);
        route_free(route);
    }
    gets_close();
    lending_close();
    close(tcp.epoll);
    close(tcp.bell);
    busy_rail = NULL;
    tcp = (struct tcp){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

struct transport tcp_transport = {
    .name = "tcp",
    .number = 2,
    .exclusivity = 10,
    .get_threshold = 96 << 10,
    .registration_step = 1 << 30,
    .open = tcp_open,
    .close = tcp_close,
    .address = tcp_address,
    .connect = tcp_connect,
    .send = tcp_send,
    .poller = {.poll = tcp_poll, .prepare_to_sleep = tcp_prepare_to_sleep},
    .take_leave = tcp_take_leave,
    .drop = tcp_drop,
    .depend_on = tcp_depend_on,
    .is_delivered = tcp_is_delivered,
    .room = tcp_room,
    .register_memory = tcp_register,
    .deregister_memory = tcp_deregister,
    .get = tcp_get,
};
