/* The service thread's loop: handshakes, output that nobody else writes, and peers that are lost.
 */
#include "transport/tcp/route.h"

#include "base/report.h"
#include "base/settings.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    TICK = MILLISECOND,
    SLOW_TICK = 20 * MILLISECOND, /* for output that waits on a full socket or on a handshake */
    ALERT_TICKS = 20,
    ABANDONED_AFTER = 200 * MICROSECOND,
    CHECKS_PER_TIMEOUT = 16,
};

static atomic_bool was_alerted;

void service_thread_alert(void)
{
    was_alerted = true;
    if (!tcp.service_thread_is_alert && !atomic_exchange(&tcp.service_thread_is_alert, true))
        bell_ring(tcp.service_thread.bell);
}

/* Writes the output that has been left lying, and says whether any went. */
static bool flush_abandoned(int64_t now, bool *any_left)
{
    bool moved = false;
    FOR_EACH_ROUTE (route) {
        if (!route->has_output)
            continue;
        if (!pthread_mutex_trylock(&route->mutex)) {
            if (now - route->written_at >= ABANDONED_AFTER)
                moved |= output_resume(route);
            pthread_mutex_unlock(&route->mutex);
        }
        *any_left |= route->has_output;
    }
    if (moved)
        bell_ring(tcp.bell);
    return moved;
}

/* Ticks quickly while there is output and for a little after, so that a burst of sends seldom has
 * to wake this thread. Returns when to look again. */
static int64_t tend_output(int64_t now)
{
    static int64_t alert_until;
    bool any_left = false;
    if (flush_abandoned(now, &any_left) || atomic_exchange(&was_alerted, false))
        alert_until = now + (int64_t)ALERT_TICKS * TICK;
    if (now < alert_until)
        return now + TICK;
    tcp.service_thread_is_alert = false;
    /* A sender sets was_alerted and then reads the flag above, so one of us sees the other. */
    return was_alerted ? now + TICK : any_left ? now + SLOW_TICK : INT64_MAX;
}

/* A rail is cut if nothing has come for most of the timeout although the kernel keeps asking. */
static void check_rail(struct rail *rail)
{
    struct tcp_info info;
    pthread_mutex_lock(&rail->route->mutex);
    bool is_open = !rail->ended && !getsockopt(rail->socket, IPPROTO_TCP, TCP_INFO, &info,
                                               &(socklen_t){sizeof info});
    pthread_mutex_unlock(&rail->route->mutex);
    if (!is_open)
        return;
    int64_t silence = smaller(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    bool is_asking =
        info.tcpi_state == TCP_ESTABLISHED && (info.tcpi_probes || info.tcpi_retransmits);
    if (is_asking && rail->unanswered && silence >= settings.peer_timeout * SECOND * 3 / 4)
        route_lose_rail(rail, LOSS_BY_SILENCE,
                        "no answer within WEFT_PEER_TIMEOUT; the host is down or the link is cut");
    rail->unanswered = is_asking;
}

static void check_rails(void)
{
    FOR_EACH_ROUTE (route)
        for (int number = 0; number < RAIL_LIMIT && !route->departed; number++)
            if (route->rails[number])
                check_rail(route->rails[number]);
}

/* Returns when the next fault falls due. */
static int64_t report_faults(int64_t now)
{
    int64_t due = INT64_MAX;
    FOR_EACH_ROUTE (route) {
        const char *fault = route->fault;
        if (!fault || route->departed || route->was_reported)
            continue;
        if (route->contact.may_end) {
            route->was_reported = settings.fault_tolerance;
            peer_ended(route->contact.name);
        } else if (now < route->fault_at) {
            due = smaller(due, route->fault_at);
        } else if (!endpoint.is_resting) {
            route->was_reported = true;
            peer_lost(route->contact.name, route->loss, "%s", fault);
        }
    }
    return due;
}

void *tcp_service_thread(void *argument)
{
    struct service_thread *service_thread = argument;
    struct pollfd watched[1 + HANDSHAKE_LIMIT + WAY_LIMIT] = {
        {.fd = service_thread->bell, .events = POLLIN}};
    int64_t next_check = 0;
    while (!service_thread->stopping) {
        int64_t now = clock_nanoseconds();
        if (now >= next_check) {
            check_rails();
            next_check = now + settings.peer_timeout * SECOND / CHECKS_PER_TIMEOUT;
        }
        int64_t until = smaller(next_check, handshakes_tend(now));
        until = smaller(until, tend_output(now));
        until = smaller(until, report_faults(now));

        int count = handshakes_list(watched + 1);
        struct timespec limit = {(until - now) / SECOND, (until - now) % SECOND};
        if (ppoll(watched, (nfds_t)count + 1, &limit, NULL) <= 0)
            continue;
        if (watched[0].revents)
            bell_hush(service_thread->bell);
        handshakes_advance(watched + 1, count);
    }
    handshakes_close();
    return NULL;
}
