/* Writing to rails. What a socket does not take stays in the route's buffer, for the next poll or,
 * if none comes, for the service_thread. */
#include "transport/tcp/route.h"

#include "base/counters.h"
#include "base/report.h"
#include "transport/tcp/lend.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum {
    OUTPUT_LIMIT = 64 << 10, /* with this much waiting, send answers RETRY */
    GATHER_LIMIT = 16 << 10,
    GATHER_NANOSECONDS = 50 * MICROSECOND,
    COPY_LIMIT = 2048, /* a longer payload goes to the kernel from where it lies */
    STRIPE_BYTES = 256 << 10,
    CHUNKS_PER_FLUSH = 16,
    SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL,
};

static void set_blocked(struct rail *rail, bool blocked)
{
    if (LIKELY(rail->blocked == blocked))
        return;
    rail->blocked = blocked;
    tcp.blocked_count += blocked ? 1 : -1;
    struct epoll_event interest = {blocked ? EPOLLIN | EPOLLOUT : EPOLLIN, {rail}};
    epoll_ctl(tcp.epoll, EPOLL_CTL_MOD, rail->socket, &interest);
}

/* Turns the result of writing `length` bytes into how many went. Whether an error is a fault is for
 * the reader to find out. */
static size_t account(struct rail *rail, ssize_t written, size_t length)
{
    if (UNLIKELY(written < 0)) {
        if (errno == EFAULT)
            report_fatal("a buffer for %s is not readable memory; check its address and count",
                         rail->route->description);
        rail->mute = errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM;
        written = 0;
    }
    set_blocked(rail, (size_t)written < length && !rail->mute);
    counter_add(&counters.tcp_bytes, written);
    return (size_t)written;
}

static size_t write_some(struct rail *rail, const uint8_t *bytes, size_t length, int flags)
{
    return account(rail, send(rail->socket, bytes, length, SEND_FLAGS | flags), length);
}

static bool is_in_chunk(const struct rail *rail)
{
    return rail->body_left;
}

static bool write_chunk(struct rail *rail)
{
    size_t of_head = 0, of_body = 0;
    if (rail->head_left)
        of_head = write_some(rail, rail->head + sizeof rail->head - rail->head_left,
                             rail->head_left, MSG_MORE);
    rail->head_left -= of_head;
    if (!rail->head_left)
        of_body =
            account(rail, lend_or_send(rail->socket, rail->body, rail->body_left), rail->body_left);
    if (of_body)
        tcp.chunk_moved_at = clock_nanoseconds();
    rail->body += of_body;
    rail->body_left -= of_body;
    return of_head || of_body;
}

static void begin_chunk(struct route *route, struct rail *rail)
{
    struct served_get *stream = CONTAINER_OF(route->streams.first, struct served_get, link);
    size_t length =
        smaller(stream->length - stream->offset, route->rails[1] ? STRIPE_BYTES : CHUNK_LIMIT);
    frame_encode_words(FRAME_CHUNK, (uint64_t[]){stream->number, stream->offset}, CHUNK_WORDS,
                       length, rail->head);
    rail->head_left = sizeof rail->head;
    rail->body = stream->bytes + stream->offset;
    rail->body_left = length;
    rail->used = true;
    stream->offset += length;
    if (stream->offset == stream->length) {
        list_remove(&route->streams, &stream->link);
        free(stream);
    }
}

static bool can_write(const struct rail *rail)
{
    return rail && !rail->blocked && !rail->mute;
}

/* Frames go between the chunks of rail 0, and before any that has not begun. */
static bool write_frames(struct route *route)
{
    struct rail *rail = route->rails[0];
    struct byte_queue *output = &route->output;
    if (!output->length || !can_write(rail) || is_in_chunk(rail))
        return false;
    size_t written = write_some(rail, byte_queue_front(output), output->length, 0);
    byte_queue_consume(output, written);
    return written;
}

/* The next rail in turn that has a chunk to finish or can begin one. */
static struct rail *rail_for_chunk(struct route *route)
{
    for (int step = 0; step < RAIL_LIMIT; step++) {
        struct rail *rail = route->rails[route->next_rail];
        route->next_rail = (route->next_rail + 1) % RAIL_LIMIT;
        if (can_write(rail) && (is_in_chunk(rail) || route->streams.first))
            return rail;
    }
    return NULL;
}

static bool has_chunks(const struct route *route)
{
    for (int number = 0; number < RAIL_LIMIT; number++) {
        const struct rail *rail = route->rails[number];
        if (rail && is_in_chunk(rail) && !rail->mute)
            return true;
    }
    return route->streams.first;
}

/* Leaves the route's output to the next poll. */
static void hold(struct route *route)
{
    if (route->is_held)
        return;
    route->is_held = true;
    route->next_held = tcp.held;
    while (!atomic_compare_exchange_weak(&tcp.held, &route->next_held, route))
        ;
}

static void note_output(struct route *route, bool has_output)
{
    if (route->has_output == has_output)
        return;
    route->has_output = has_output;
    if (has_output)
        service_thread_alert();
}

static bool is_unheard(const struct route *route)
{
    const struct rail *first = route->rails[0];
    return route->departed || (first && first->mute);
}

bool output_flush(struct route *route)
{
    if (UNLIKELY(is_unheard(route))) {
        for (int number = 0; number < RAIL_LIMIT; number++)
            if (route->rails[number])
                set_blocked(route->rails[number], false);
        byte_queue_consume(&route->output, route->output.length);
        note_output(route, false);
        return false;
    }
    bool moved = write_frames(route), chunks_left = has_chunks(route);
    for (int budget = CHUNKS_PER_FLUSH; chunks_left; chunks_left = has_chunks(route)) {
        struct rail *rail = rail_for_chunk(route);
        if (!rail)
            break;
        if (!budget--) {
            hold(route);
            break;
        }
        if (!is_in_chunk(rail))
            begin_chunk(route, rail);
        moved |= write_chunk(rail);
        write_frames(route);
    }
    if (moved)
        route->written_at = clock_nanoseconds();
    note_output(route, chunks_left || route->output.length);
    return moved;
}

bool output_flush_held(void)
{
    struct route *route = atomic_exchange(&tcp.held, NULL);
    bool any = route;
    while (route) {
        pthread_mutex_lock(&route->mutex);
        struct route *next = route->next_held;
        route->is_held = false;
        output_flush(route);
        pthread_mutex_unlock(&route->mutex);
        route = next;
    }
    return any;
}

bool output_resume(struct route *route)
{
    for (int number = 0; number < RAIL_LIMIT; number++)
        if (route->rails[number])
            set_blocked(route->rails[number], false);
    return output_flush(route);
}

void output_words(struct route *route, enum frame_kind kind, const uint64_t *words, size_t count)
{
    size_t size = FRAME_BYTES + 8 * count;
    frame_encode_words(kind, words, count, 0, byte_queue_reserve(&route->output, size));
    route->output.length += size;
    output_flush(route);
}

/* Sends that come in a burst, with no poll between them, share a system call. The first does not
 * wait, since it may be the only one. */
static bool should_gather(struct route *route, const struct active_message *am)
{
    unsigned poll = atomic_load_explicit(&tcp.polls, memory_order_relaxed);
    bool in_burst = route->written_in_poll == poll;
    route->written_in_poll = poll;
    return am->more_may_follow && in_burst && route->output.length < GATHER_LIMIT &&
           clock_nanoseconds() - route->written_at < GATHER_NANOSECONDS;
}

/* Writes the buffer, which ends in an active message's header, with the payload and padding after
 * it. */
static void write_in_place(struct route *route, const struct active_message *am, size_t padding)
{
    static const uint8_t zeroes[8];
    struct byte_queue *output = &route->output;
    struct iovec parts[] = {{byte_queue_front(output), output->length},
                            {(void *)am->payload, am->length},
                            {(void *)zeroes, padding}};
    struct rail *rail = route->rails[0];
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    size_t written = account(rail, sendmsg(rail->socket, &message, SEND_FLAGS),
                             output->length + am->length + padding);
    byte_queue_consume(output, smaller(written, parts[0].iov_len));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t gone = smaller(written, parts[i].iov_len), left = parts[i].iov_len - gone;
        written -= gone;
        if (i && left)
            byte_queue_append(output, (uint8_t *)parts[i].iov_base + gone, left);
    }
}

static void accept_am(struct route *route, struct active_message *am)
{
    contact_note_sending(&route->contact, am->handler);
    am->length = smaller(am->length, PAYLOAD_LIMIT);
    struct frame frame = {FRAME_AM, am->handler, am->header_length, am->length};
    struct rail *rail = route->rails[0];
    bool in_place = am->length > COPY_LIMIT && !am->fill && can_write(rail) && !is_in_chunk(rail) &&
                    !route->departed;
    size_t head = FRAME_BYTES + am->header_length;
    size_t padding = frame_size(&frame) - head - am->length;
    size_t copied = in_place ? head : frame_size(&frame);

    uint8_t *bytes = byte_queue_reserve(&route->output, copied);
    route->output.length += copied;
    frame_encode(&frame, bytes);
    if (am->header_length)
        memcpy(bytes + FRAME_BYTES, am->header, am->header_length);
    if (in_place) {
        write_in_place(route, am, padding);
    } else {
        am_copy_payload(am, bytes + head, COPY_PLAIN);
        memset(bytes + head + am->length, 0, padding);
    }

    if (!in_place && should_gather(route, am)) {
        hold(route);
        atomic_store_explicit(&endpoint.holds_back, true, memory_order_relaxed);
        note_output(route, true);
    } else {
        output_flush(route);
    }
}

void output_leave(struct route *route)
{
    if (!route->contact.was_told && (route->rails[0] || route->has_output))
        accept_am(route, &(struct active_message){.handler = HANDLER_LEAVE});
}

enum outcome tcp_send(struct peer *peer, struct active_message *am)
{
    struct route *route = peer->link;
    pthread_mutex_lock(&route->mutex);
    bool has_room = route->output.length < OUTPUT_LIMIT;
    if (LIKELY(has_room))
        accept_am(route, am);
    pthread_mutex_unlock(&route->mutex);
    return has_room ? OUTCOME_DONE : OUTCOME_RETRY;
}

size_t tcp_room(struct peer *peer)
{
    struct route *route = peer->link;
    pthread_mutex_lock(&route->mutex);
    bool has_room = route->output.length < OUTPUT_LIMIT;
    pthread_mutex_unlock(&route->mutex);
    return has_room ? PAYLOAD_LIMIT : 0;
}
