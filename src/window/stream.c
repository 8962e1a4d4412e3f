#include "window/stream.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "transport/outbox.h"

#include <stdlib.h>

enum {
    UNFINISHED_LIMIT = 1024,     /* bounds what waits in backlogs for a slow target */
    LONGEST_AT_ONCE = 256 << 10, /* a longer stream takes turns with what comes the other way */
    PREDEFINED_SERIAL_SIZE = 8,  /* see datatype_serial_size() */
};

/* The header of each active message. */
struct stream_piece {
    uint8_t kind, op; /* a fetch with no operation compares and swaps */
    uint16_t type;
    int32_t window;
    int32_t sender; /* the origin's slot at the target; in a result, the target's rank */
    float_modes modes;
    uint64_t place; /* an offset in the window; in a result, an address in the origin */
    int64_t left;   /* bytes, from this piece on */
    /* Only an operation that has a result has the rest. */
    struct rma_operation *operation; /* NULL unless the program has a request */
    uint64_t result;
};

/* Bytes to be cut into pieces, of whole elements. */
struct rma_stream {
    struct outgoing outgoing;
    struct stream_piece piece;
    size_t header_length;
    const char *bytes;
    int64_t length, unit;
    bool is_backlogged;
    atomic_int *unfinished;          /* counts it while it is in the backlog */
    struct rma_operation *operation; /* has a piece for that time; or NULL */
};

static bool send_piece(struct rma_stream *stream, struct peer *peer, struct transport *transport)
{
    struct active_message am = {.handler = HANDLER_WINDOW,
                                .header = &stream->piece,
                                .header_length = stream->header_length,
                                .length = (size_t)stream->piece.left,
                                .least = smaller(stream->piece.left, AM_SURE_PAYLOAD),
                                .payload = stream->bytes + stream->outgoing.position,
                                .total = (size_t)stream->length};
    if (transport->send(peer, &am) != OUTCOME_DONE)
        return false;
    int64_t whole = (int64_t)am.length - (int64_t)am.length % stream->unit;
    stream->outgoing.position += whole;
    stream->piece.place += (uint64_t)whole;
    stream->piece.left -= whole;
    return true;
}

/* Turns keep few of the transport's buffers in the cache. Only polling may look for the peer's. */
static bool push(struct outgoing *outgoing, struct peer *peer, struct transport *transport)
{
    struct rma_stream *stream = (struct rma_stream *)outgoing;
    while (send_piece(stream, peer, transport) && stream->piece.left)
        if (stream->length > LONGEST_AT_ONCE && (!stream->is_backlogged || peer_has_sent(peer)))
            break;
    return !stream->piece.left;
}

static void end_stream(struct outgoing *outgoing)
{
    struct rma_stream *stream = (struct rma_stream *)outgoing;
    if (stream->operation)
        operation_end_piece(stream->operation, MPI_SUCCESS);
    shared_count_add(stream->unfinished, -1);
    free(stream);
}

/* The stream is copied if it must wait, and its bytes are not. */
static void send_stream(struct peer *peer, enum lane lane, struct rma_stream *stream,
                        struct remote *remote, struct request **request)
{
    lock_acquire(&peer->lock);
    if (peer->backlog[lane].first || !push(&stream->outgoing, peer, peer_transport_locked(peer))) {
        struct rma_stream *copy = allocate_bytes(sizeof *copy);
        *copy = *stream;
        copy->is_backlogged = true;
        copy->outgoing.push = push;
        copy->outgoing.sent = end_stream;
        copy->operation = request ? operation_begin(remote, request) : NULL;
        shared_count_add(copy->unfinished, 1);
        outbox_enqueue_locked(peer, lane, &copy->outgoing);
    }
    lock_release(&peer->lock);
}

/* The origin's side. */

static bool is_one_run(const struct buffer *elements)
{
    return !elements->type || elements->type->contiguous;
}

static char *first_byte(const struct buffer *elements)
{
    return elements->type ? datatype_first_byte(elements->type, elements->address) : NULL;
}

static bool suits(struct remote *remote, const struct action *action)
{
    if (!remote->window->targets[remote->rank].takes_streams || !action->type->contiguous ||
        !is_one_run(&action->source) || !is_one_run(&action->result))
        return false;
    if (action->verb == VERB_PUT || action->verb == VERB_GET)
        return true;
    /* An earlier order may still wait at the target, and accumulates must keep their order. */
    if (remote->unfinished || remote->confirmed != remote->sent ||
        datatype_serial_size(action->type) != PREDEFINED_SERIAL_SIZE)
        return false;
    return !action->result_bytes ||
           (action->result_bytes <= AM_SURE_PAYLOAD &&
            (!action->source_bytes || action->source_bytes >= action->result_bytes));
}

static uint8_t kind_of(const struct action *action)
{
    if (action->verb == VERB_PUT || action->verb == VERB_GET)
        return action->verb == VERB_PUT ? STREAM_PUT : STREAM_GET;
    return action->result_bytes ? STREAM_FETCH : STREAM_ACCUMULATE;
}

static void fetch(struct remote *remote, const struct action *action, struct stream_piece *piece,
                  struct request **request)
{
    piece->left = action->result_bytes;
    piece->result = (uintptr_t)first_byte(&action->result);
    piece->operation = request ? operation_begin(remote, request) : NULL;
    shared_count_add(&remote->streams_unfinished, 1);
    shared_count_add(&remote->published, 1);
    outbox_send(remote->peer, HANDLER_WINDOW, piece, sizeof *piece, first_byte(&action->source),
                (size_t)action->source_bytes);
}

bool stream_issue(struct remote *remote, const struct action *action, struct request **request)
{
    if (!suits(remote, action))
        return false;
    if (remote->streams_unfinished > UNFINISHED_LIMIT)
        streams_await(remote, false);
    const struct target *target = &remote->window->targets[remote->rank];
    struct stream_piece piece = {.kind = kind_of(action),
                                 .window = target->number,
                                 .sender = (int32_t)(target->slot - target->control->slots),
                                 .place = (uint64_t)action->offset,
                                 .left = action->source_bytes};
    if (action->verb >= VERB_ACCUMULATE) {
        piece.type = (uint16_t)object_number(&action->type->annotated.object);
        piece.op = action->op ? (uint8_t)object_number(&action->op->object) : 0;
        piece.modes = float_modes_now();
    }
    counter_add(&counters.window_messages, 1);
    if (action->result_bytes) {
        fetch(remote, action, &piece, request);
        return true;
    }
    /* Counted first, so that a flush covers those that other threads have sent ahead of it. */
    remote->streams_sent++;
    struct rma_stream stream = {.piece = piece,
                                .header_length = offsetof(struct stream_piece, operation),
                                .bytes = first_byte(&action->source),
                                .length = action->source_bytes,
                                .unit = action->type->size,
                                .unfinished = &remote->streams_unfinished};
    send_stream(remote->peer, LANE_ORDERED, &stream, remote, request);
    return true;
}

int streams_await(struct remote *remote, bool at_target)
{
    const struct target *target = &remote->window->targets[remote->rank];
    if (!target->takes_streams)
        return MPI_SUCCESS;
    uint64_t sent = at_target ? remote->streams_sent : 0;
    struct need need = need_of(NEED_MEMBER, &remote->window->team, remote->rank, 0);
    struct wait wait = {.need = &need};
    int error = PROGRESS_UNTIL(!remote->streams_unfinished, &wait);
    if (error || sent <= remote->streams_confirmed)
        return error;
    /* Acquire: pairs with the release in take_piece(). */
    wait.word = &target->slot->streams_done;
    error = PROGRESS_UNTIL(
        (wait.seen = atomic_load_explicit(wait.word, memory_order_acquire)) >= sent, &wait);
    atomic_store_explicit(&remote->streams_confirmed, wait.seen, memory_order_release);
    return error;
}

static void take_result(struct window *window, const struct stream_piece *piece,
                        struct payload payload)
{
    struct remote *remote = window->targets[piece->sender].remote;
    (void)atomic_load(&remote->published); /* pairs with fetch() */
    copy_bytes((void *)(uintptr_t)piece->place, payload.bytes, payload.length, payload.hint);
    if (payload.length < piece->left)
        return;
    if (piece->operation)
        operation_end_piece(piece->operation, MPI_SUCCESS);
    shared_count_add(&remote->streams_unfinished, -1);
}

/* The target's side, under the polling lock. */

static struct stream_piece answer_to(struct window *window, const struct stream_piece *piece)
{
    int origin = own_target(window)->control->slots[piece->sender].rank;
    return (struct stream_piece){.kind = STREAM_RESULT,
                                 .window = window->targets[origin].number,
                                 .sender = window->rank,
                                 .place = piece->result,
                                 .left = piece->left,
                                 .operation = piece->operation};
}

static void serve_get(struct peer *from, struct window *window, const struct stream_piece *piece)
{
    struct rma_stream stream = {.piece = answer_to(window, piece),
                                .header_length = offsetof(struct stream_piece, result),
                                .bytes = own_target(window)->memory + piece->place,
                                .length = piece->left,
                                .unit = 1,
                                .unfinished = &window->answers_leaving};
    send_stream(from, LANE_BULK, &stream, NULL, NULL);
}

/* `result` is NULL unless the piece fetches. */
static void update(struct window *window, const struct stream_piece *piece, struct payload payload,
                   void *result)
{
    struct datatype *type = datatype_predefined(piece->type);
    int64_t count = (result ? piece->left : payload.length) / type->size;
    struct action action = {.verb = piece->op ? VERB_ACCUMULATE : VERB_COMPARE_AND_SWAP,
                            .op = piece->op ? op_predefined(piece->op) : NULL,
                            .offset = (int64_t)piece->place,
                            .count = count,
                            .type = type};
    if (payload.length) {
        action.source_bytes = result ? payload.length : count * type->size;
        action.source = buffer_of_bytes(payload.bytes, action.source_bytes);
    }
    if (result) {
        action.result_bytes = piece->left;
        action.result = buffer_of_bytes(result, piece->left);
    }
    float_modes before = float_modes_exchange(float_modes_without_traps(piece->modes));
    apply(own_target(window), &action);
    float_modes_exchange(before);
}

static void serve_fetch(struct peer *from, struct window *window, const struct stream_piece *piece,
                        struct payload payload)
{
    _Alignas(CACHE_LINE) char result[AM_SURE_PAYLOAD];
    struct stream_piece answer = answer_to(window, piece);
    update(window, piece, payload, result);
    outbox_send(from, HANDLER_WINDOW, &answer, offsetof(struct stream_piece, result), result,
                (size_t)piece->left);
}

static void take_piece(struct peer *from, struct window *window, const struct stream_piece *piece,
                       struct payload payload)
{
    struct target *own = own_target(window);
    if (piece->kind == STREAM_PUT)
        copy_bytes(own->memory + piece->place, payload.bytes, payload.length, payload.hint);
    else
        update(window, piece, payload, NULL);
    if (payload.length < piece->left)
        return;
    _Atomic uint64_t *done = &own->control->slots[piece->sender].streams_done;
    atomic_store_explicit(done, atomic_load_explicit(done, memory_order_relaxed) + 1,
                          memory_order_release);
    peer_wake(from);
}

void stream_handle_am(struct peer *from, const void *header, struct payload payload)
{
    const struct stream_piece *piece = header;
    struct window *window = (struct window *)object_from_number((unsigned)piece->window);
    if (piece->kind == STREAM_RESULT)
        take_result(window, piece, payload);
    else if (piece->kind == STREAM_GET)
        serve_get(from, window, piece);
    else if (piece->kind == STREAM_FETCH)
        serve_fetch(from, window, piece, payload);
    else
        take_piece(from, window, piece, payload);
}
