/* The target's side of the path by messages. All of it runs under the polling lock. */
#include "window/locks.h"
#include "window/stream.h"

#include "base/allocate.h"
#include "device/twin.h"
#include "transport/loss.h"
#include "window/failure.h"

#include <stdlib.h>

/* An order being carried out. */
struct served_rma {
    struct link link;
    struct rma_header order;
    enum { STAGE_TYPE, STAGE_SOURCE, STAGE_ACT } stage;
    const char *payload;
    struct datatype *type;
    void *received; /* the serial type, and later the source, if it came as a message */
    int error;
};

/* A result on its way. */
struct leaving {
    struct window *window;
    char bytes[];
};

static void advance(struct remote *remote);

static void *target_address(struct remote *remote, const struct rma_header *order)
{
    return (void *)((uintptr_t)own_target(remote->window)->memory + (uintptr_t)order->offset);
}

/* A refused order's message is received into nothing, and its truncation is no news. */
static void resume(struct request *request, void *remote)
{
    request_free(&request);
    advance(remote);
}

/* Says whether the message is here already; if not, the queue advances when it is. */
static bool receive(struct remote *remote, struct buffer into, uint32_t tag)
{
    struct request *request = NULL;
    message_start_receive(into.address, into.count, into.type, remote->rank, (int)tag,
                          &remote->window->team, &request);
    if (request_watch(request, resume, remote))
        return false;
    request_free(&request);
    return true;
}

static bool receive_type(struct remote *remote, struct served_rma *served)
{
    const struct rma_header *order = &served->order;
    if (type_is_inline(order))
        return true;
    served->received = allocate_bytes((size_t)order->type_bytes);
    return receive(remote, buffer_of_bytes(served->received, order->type_bytes),
                   order->tag + TAG_OF_TYPE);
}

/* The origin has checked the range, except in a dynamic window, where it cannot. */
static void read_type(struct remote *remote, struct served_rma *served)
{
    struct window *window = remote->window;
    served->type = datatype_deserialize(served->received ? served->received : served->payload);
    free(served->received);
    served->received = NULL;
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC &&
        !regions_hold(window, served->order.offset, served->order.count, served->type))
        served->error = MPI_ERR_RMA_RANGE;
    if (UNLIKELY(driver_was_found()) && !served->error) {
        struct buffer data = {target_address(remote, &served->order), served->order.count,
                              served->type};
        served->type = buffer_anywhere(data).type;
        object_release(data.type);
    }
}

static bool receive_source(struct remote *remote, struct served_rma *served)
{
    const struct rma_header *order = &served->order;
    if (source_is_inline(order))
        return true;
    struct buffer into = {target_address(remote, order), order->count, served->type};
    if (!served->error && order->verb != VERB_PUT) {
        served->received = malloc((size_t)order->source_bytes);
        served->error = served->received ? MPI_SUCCESS : MPI_ERR_NO_MEM;
        into = buffer_of_bytes(served->received, order->source_bytes);
    }
    return receive(remote, served->error ? buffer_of_bytes(NULL, 0) : into,
                   order->tag + TAG_OF_SOURCE);
}

static void act(struct remote *remote, const struct served_rma *served, void *result)
{
    const struct rma_header *order = &served->order;
    if (served->error || (order->verb == VERB_PUT && !source_is_inline(order)))
        return;
    struct action action = {.verb = order->verb,
                            .op = order->op ? op_predefined(order->op) : NULL,
                            .source_bytes = order->source_bytes,
                            .result_bytes = order->result_bytes,
                            .offset = order->offset,
                            .count = order->count,
                            .type = served->type};
    if (order->source_bytes)
        action.source = buffer_of_bytes(served->received ? served->received
                                                         : served->payload + order->type_bytes,
                                        order->source_bytes);
    if (order->result_bytes)
        action.result = buffer_of_bytes(result, order->result_bytes);
    float_modes before = float_modes_exchange(float_modes_without_traps(order->modes));
    apply(own_target(remote->window), &action);
    float_modes_exchange(before);
}

static void answer(struct remote *remote, const struct served_rma *served, const void *result,
                   int64_t bytes)
{
    struct rma_header order = {
        .kind = ANSWER_RESULT, .error = (uint8_t)served->error, .token = served->order.token};
    order_send(remote, &order, result, served->error ? 0 : (size_t)bytes);
}

static void end_leaving(struct request *request, void *context)
{
    struct leaving *leaving = context;
    request_finish(&request, NULL);
    leaving->window->answers_leaving--;
    free(leaving);
}

/* A get is sent straight from the window; an accumulate's result is a copy from before its update.
 */
static void act_with_large_result(struct remote *remote, struct served_rma *served)
{
    const struct rma_header *order = &served->order;
    struct buffer result = {target_address(remote, order), order->count, served->type};
    struct leaving *leaving = NULL;
    if (order->verb != VERB_GET && !served->error) {
        leaving = malloc(sizeof *leaving + (size_t)order->result_bytes);
        served->error = leaving ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    if (leaving) {
        act(remote, served, leaving->bytes);
        result = buffer_of_bytes(leaving->bytes, order->result_bytes);
    } else {
        leaving = allocate_bytes(sizeof *leaving);
    }
    leaving->window = remote->window;
    remote->window->answers_leaving++;
    answer(remote, served, NULL, 0);
    struct request *request = NULL;
    message_start_send(result.address, served->error ? 0 : result.count, result.type, remote->rank,
                       (int)order->tag + TAG_OF_RESULT, &remote->window->team, &request);
    if (!request_watch(request, end_leaving, leaving))
        end_leaving(request, leaving);
}

static void finish_action(struct remote *remote, struct served_rma *served)
{
    const struct rma_header *order = &served->order;
    if (result_is_inline(order)) {
        _Alignas(CACHE_LINE) char result[AM_SURE_PAYLOAD];
        act(remote, served, result);
        if (order->result_bytes)
            answer(remote, served, result, order->result_bytes);
        else if (!remote->refusal)
            remote->refusal = served->error;
    } else {
        act_with_large_result(remote, served);
    }
    object_release(served->type);
    free(served->received);
}

static void confirm(struct remote *remote, const struct rma_header *order)
{
    struct rma_header confirmation = {
        .kind = ANSWER_FLUSH, .error = (uint8_t)remote->refusal, .token = order->token};
    remote->refusal = MPI_SUCCESS;
    memory_barrier();
    order_send(remote, &confirmation, NULL, 0);
}

/* False if it must wait for a message. */
static bool carry_out(struct remote *remote, struct served_rma *served)
{
    if (UNLIKELY(team_failure(&remote->window->team))) { /* its message may never have come */
        object_release(served->type);
        free(served->received);
        return true;
    }
    if (served->order.kind != ORDER_ACT) {
        if (served->order.kind == ORDER_FLUSH)
            confirm(remote, &served->order);
        else if (served->order.kind == ORDER_UNLOCK)
            proxy_unlock(remote);
        else
            proxy_lock(remote, &served->order);
        return true;
    }
    if (served->stage == STAGE_TYPE) {
        served->stage = STAGE_SOURCE;
        if (!receive_type(remote, served))
            return false;
    }
    if (served->stage == STAGE_SOURCE) {
        served->stage = STAGE_ACT;
        read_type(remote, served);
        if (!receive_source(remote, served))
            return false;
    }
    finish_action(remote, served);
    return true;
}

static void advance(struct remote *remote)
{
    while (remote->orders.first) {
        struct served_rma *served = CONTAINER_OF(remote->orders.first, struct served_rma, link);
        if (!carry_out(remote, served))
            return;
        list_remove(&remote->orders, &served->link);
        free(served);
    }
}

static void advance_deferred(struct deferred *deferred)
{
    advance(CONTAINER_OF(deferred, struct remote, deferred));
}

static void enqueue(struct remote *remote, const struct served_rma *arrived, size_t length)
{
    struct served_rma *served = allocate_bytes(sizeof *served + length);
    *served = *arrived;
    served->payload = length ? memcpy(served + 1, arrived->payload, length) : NULL;
    if (!remote->orders.first) {
        remote->deferred.run = advance_deferred;
        progress_defer(&remote->deferred);
    }
    list_append(&remote->orders, &served->link);
}

void window_handle_am(struct peer *from, const void *header, struct payload payload)
{
    if (UNLIKELY(peer_is_lost(from)))
        return;
    if (*(const uint8_t *)header >= STREAM_PUT) {
        stream_handle_am(from, header, payload);
        return;
    }
    struct served_rma served = {.payload = payload.bytes};
    struct rma_header *order = &served.order;
    memcpy(order, header, offsetof(struct rma_header, offset));
    if (order->kind == ORDER_ACT)
        memcpy(order, header, sizeof *order);
    if (order->kind == NOTICE_LOCK_RETURNED) {
        proxies_admit();
        return;
    }
    struct window *window = (struct window *)object_from_number((unsigned)order->window);
    if (UNLIKELY(team_failure(&window->team)))
        return;
    struct remote *remote = remote_of(window, order->rank);
    if (order->kind >= ANSWER_RESULT)
        remote_hear(remote, order, payload.bytes, payload.length);
    else if (!remote->orders.first && type_is_inline(order) && source_is_inline(order) &&
             result_is_inline(order))
        carry_out(remote, &served);
    else /* a handler may not start messages */
        enqueue(remote, &served, payload.length);
}
