/* The target's side of the path by messages. All of it runs under the polling lock. */
#include "window/locks.h"

#include "base/allocate.h"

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

static bool receive_type(struct remote *remote, struct served_rma *errand)
{
    const struct rma_header *order = &errand->order;
    if (type_is_inline(order))
        return true;
    errand->received = allocate_bytes((size_t)order->type_bytes);
    return receive(remote, buffer_of_bytes(errand->received, order->type_bytes),
                   order->tag + TAG_OF_TYPE);
}

/* The origin has checked the range, except in a dynamic window, where it cannot. */
static void read_type(struct window *window, struct served_rma *errand)
{
    errand->type = datatype_deserialize(errand->received ? errand->received : errand->payload);
    free(errand->received);
    errand->received = NULL;
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC &&
        !regions_hold(window, errand->order.offset, errand->order.count, errand->type))
        errand->error = MPI_ERR_RMA_RANGE;
}

static bool receive_source(struct remote *remote, struct served_rma *errand)
{
    const struct rma_header *order = &errand->order;
    if (source_is_inline(order))
        return true;
    struct buffer into = {target_address(remote, order), order->count, errand->type};
    if (!errand->error && order->verb != VERB_PUT) {
        errand->received = malloc((size_t)order->source_bytes);
        errand->error = errand->received ? MPI_SUCCESS : MPI_ERR_NO_MEM;
        into = buffer_of_bytes(errand->received, order->source_bytes);
    }
    return receive(remote, errand->error ? buffer_of_bytes(NULL, 0) : into,
                   order->tag + TAG_OF_SOURCE);
}

static void act(struct remote *remote, const struct served_rma *errand, void *result)
{
    const struct rma_header *order = &errand->order;
    if (errand->error || (order->verb == VERB_PUT && !source_is_inline(order)))
        return;
    struct action action = {.verb = order->verb,
                            .op = order->op ? op_predefined(order->op) : NULL,
                            .source_bytes = order->source_bytes,
                            .result_bytes = order->result_bytes,
                            .offset = order->offset,
                            .count = order->count,
                            .type = errand->type};
    if (order->source_bytes)
        action.source = buffer_of_bytes(errand->received ? errand->received
                                                         : errand->payload + order->type_bytes,
                                        order->source_bytes);
    if (order->result_bytes)
        action.result = buffer_of_bytes(result, order->result_bytes);
    float_modes before = float_modes_exchange(float_modes_without_traps(order->modes));
    apply(own_target(remote->window), &action);
    float_modes_exchange(before);
}

static void answer(struct remote *remote, const struct served_rma *errand, const void *result,
                   int64_t bytes)
{
    struct rma_header order = {
        .kind = ANSWER_RESULT, .error = (uint8_t)errand->error, .token = errand->order.token};
    order_send(remote, &order, result, errand->error ? 0 : (size_t)bytes);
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
static void act_with_large_result(struct remote *remote, struct served_rma *errand)
{
    const struct rma_header *order = &errand->order;
    struct buffer result = {target_address(remote, order), order->count, errand->type};
    struct leaving *leaving = NULL;
    if (order->verb != VERB_GET && !errand->error) {
        leaving = malloc(sizeof *leaving + (size_t)order->result_bytes);
        errand->error = leaving ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    if (leaving) {
        act(remote, errand, leaving->bytes);
        result = buffer_of_bytes(leaving->bytes, order->result_bytes);
    } else {
        leaving = allocate_bytes(sizeof *leaving);
    }
    leaving->window = remote->window;
    remote->window->answers_leaving++;
    answer(remote, errand, NULL, 0);
    struct request *request = NULL;
    message_start_send(result.address, errand->error ? 0 : result.count, result.type, remote->rank,
                       (int)order->tag + TAG_OF_RESULT, &remote->window->team, &request);
    if (!request_watch(request, end_leaving, leaving))
        end_leaving(request, leaving);
}

static void finish_action(struct remote *remote, struct served_rma *errand)
{
    const struct rma_header *order = &errand->order;
    if (result_is_inline(order)) {
        _Alignas(CACHE_LINE) char result[AM_SURE_PAYLOAD];
        act(remote, errand, result);
        if (order->result_bytes)
            answer(remote, errand, result, order->result_bytes);
        else if (!remote->refusal)
            remote->refusal = errand->error;
    } else {
        act_with_large_result(remote, errand);
    }
    object_release(errand->type);
    free(errand->received);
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
static bool carry_out(struct remote *remote, struct served_rma *errand)
{
    if (errand->order.kind != ORDER_ACT) {
        if (errand->order.kind == ORDER_FLUSH)
            confirm(remote, &errand->order);
        else if (errand->order.kind == ORDER_UNLOCK)
            proxy_unlock(remote);
        else
            proxy_lock(remote, &errand->order);
        return true;
    }
    if (errand->stage == STAGE_TYPE) {
        errand->stage = STAGE_SOURCE;
        if (!receive_type(remote, errand))
            return false;
    }
    if (errand->stage == STAGE_SOURCE) {
        errand->stage = STAGE_ACT;
        read_type(remote->window, errand);
        if (!receive_source(remote, errand))
            return false;
    }
    finish_action(remote, errand);
    return true;
}

static void advance(struct remote *remote)
{
    while (remote->orders.first) {
        struct served_rma *errand = CONTAINER_OF(remote->orders.first, struct served_rma, link);
        if (!carry_out(remote, errand))
            return;
        list_remove(&remote->orders, &errand->link);
        free(errand);
    }
}

static void advance_deferred(struct deferred *deferred)
{
    advance(CONTAINER_OF(deferred, struct remote, deferred));
}

static void enqueue(struct remote *remote, const struct served_rma *arrived, size_t length)
{
    struct served_rma *errand = allocate_bytes(sizeof *errand + length);
    *errand = *arrived;
    errand->payload = length ? memcpy(errand + 1, arrived->payload, length) : NULL;
    if (!remote->orders.first) {
        remote->deferred.run = advance_deferred;
        progress_defer(&remote->deferred);
    }
    list_append(&remote->orders, &errand->link);
}

void window_handle_am(struct peer *from, const void *header, struct payload payload)
{
    (void)from;
    struct served_rma errand = {.payload = payload.bytes};
    struct rma_header *order = &errand.order;
    memcpy(order, header, offsetof(struct rma_header, offset));
    if (order->kind == ORDER_ACT)
        memcpy(order, header, sizeof *order);
    if (order->kind == NOTICE_LOCK_RETURNED) {
        proxies_admit();
        return;
    }
    struct window *window = (struct window *)object_from_number((unsigned)order->window);
    struct remote *remote = remote_of(window, order->rank);
    if (order->kind >= ANSWER_RESULT)
        remote_hear(remote, order, payload.bytes, payload.length);
    else if (!remote->orders.first && type_is_inline(order) && source_is_inline(order) &&
             result_is_inline(order))
        carry_out(remote, &errand);
    else /* a handler may not start messages */
        enqueue(remote, &errand, payload.length);
}
