/* Reading from rails. Only whole active messages reach their handlers. */
#include "transport/tcp/route.h"

#include "base/report.h"

#include <errno.h>

enum {
    SMALL_READ = 2048, /* when a chunk may come, whose bytes should not pass through the buffer */
    LARGE_READ = 4 * PAYLOAD_LIMIT,
};

static _Noreturn void reject(const struct rail *rail)
{
    char address[WAY_TEXT_BYTES];
    way_describe(&rail->remote, address);
    report_fatal("%s sent damaged data from tcp %s", rail->route->description, address);
}

static void fill_target(struct rail *rail, size_t length)
{
    tcp.chunk_moved_at = clock_nanoseconds();
    rail->target += length;
    rail->target_left -= length;
    if (!rail->target_left)
        get_advance(rail->route, rail->filling, rail->chunk_length);
}

/* Takes what the buffer has of a chunk; the rest will be read straight into place. */
static void begin_chunk(struct rail *rail, const uint64_t words[static CHUNK_WORDS], size_t length)
{
    struct transfer *transfer = get_find(rail->route, words[0]);
    if (!transfer || !get_has_room(transfer, words[1], length))
        reject(rail);
    rail->used = true;
    rail->filling = transfer;
    rail->target = (uint8_t *)transfer->local + words[1];
    rail->target_left = rail->chunk_length = length;

    struct byte_queue *input = &rail->input;
    size_t present = smaller(length, input->length);
    memcpy(rail->target, byte_queue_front(input), present);
    byte_queue_consume(input, present);
    if (input->start % 8) /* headers must be aligned */
        byte_queue_compact(input);
    fill_target(rail, present);
}

static void obey(struct rail *rail, const struct frame *frame, const uint8_t *header)
{
    struct route *route = rail->route;
    uint64_t words[GET_WORDS];
    struct reader reader = {.next = header, .left = frame->header_length};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = read_number(&reader, 8);

    if (frame->kind == FRAME_CHUNK) {
        begin_chunk(rail, words, frame->length);
    } else if (frame->kind == FRAME_GET) {
        get_serve(route, words);
    } else if (frame->kind == FRAME_REFUSAL) {
        struct transfer *transfer = get_find(route, words[0]);
        if (!transfer)
            reject(rail);
        get_finish(route, transfer, false);
    } else {
        pthread_mutex_lock(&route->mutex);
        route->departed = true;
        output_flush(route);
        pthread_mutex_unlock(&route->mutex);
        peer_ended(route->contact.name);
    }
}

static void deliver(struct contact *from, const struct frame *frame, const uint8_t *header)
{
    contact_note_arrival(from, frame->handler);
    if (LIKELY(!tcp.closing))
        am_handlers[frame->handler](
            contact_peer(from), header,
            (struct payload){.bytes = header + frame->header_length, .length = frame->length});
}

/* Acts on each whole frame, and returns how many bytes the next one lacks, if that is known. */
static size_t take_frames(struct rail *rail)
{
    struct byte_queue *input = &rail->input;
    while (input->length >= FRAME_BYTES) {
        const uint8_t *bytes = byte_queue_front(input), *header = bytes + FRAME_BYTES;
        struct frame frame;
        if (UNLIKELY(!frame_decode(bytes, &frame)))
            reject(rail);
        if (input->length < frame_size(&frame))
            return frame_size(&frame) - input->length;
        byte_queue_consume(input, frame_size(&frame));
        if (UNLIKELY(frame.kind != FRAME_AM))
            obey(rail, &frame, header);
        else if (UNLIKELY(!am_handlers[frame.handler]))
            reject(rail);
        else
            deliver(&rail->route->contact, &frame, header);
    }
    return 0;
}

static void end_input(struct rail *rail, int error)
{
    if (error == EFAULT)
        report_fatal(
            "a buffer to receive from %s is not writable memory; check its address and count",
            rail->route->description);
    bool is_first = rail == rail->route->rails[0];
    bool in_frame = rail->target_left || rail->input.length;
    bool is_closed = !error || error == ECONNRESET || error == EPIPE;
    route_lose_rail(rail, is_closed ? LOSS_BY_DEATH : LOSS_BY_SILENCE,
                    error                  ? strerror(error)
                    : is_first || in_frame ? "it ended without MPI_Finalize"
                                           : NULL);
    route_close_rail(rail);
}

bool input_read(struct rail *rail)
{
    if (UNLIKELY(rail->ended))
        return false;
    struct byte_queue *input = &rail->input;
    uint8_t *end = byte_queue_reserve(input, rail->lacking + SMALL_READ);
    size_t room = byte_queue_room(input);
    if (atomic_load_explicit(&rail->route->gets_awaited, memory_order_relaxed))
        room = rail->lacking + SMALL_READ;

    struct iovec parts[] = {{rail->target, rail->target_left}, {end, room}};
    ssize_t result =
        rail->target_left
            ? recvmsg(rail->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                      MSG_DONTWAIT)
            : recv(rail->socket, end, room, MSG_DONTWAIT);
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (UNLIKELY(result <= 0)) {
        end_input(rail, result ? errno : 0);
        return true;
    }

    if (UNLIKELY(rail->route->is_dropped))
        return true;
    size_t in_place = smaller(result, rail->target_left);
    input->length += (size_t)result - in_place;
    if (in_place)
        fill_target(rail, in_place);
    bool was_filled = !byte_queue_room(input);
    rail->lacking = take_frames(rail);
    if (was_filled && input->capacity < LARGE_READ)
        byte_queue_reserve(input, input->capacity + 1);
    return true;
}
