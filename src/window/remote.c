/* The origin's side of the path by messages. */
#include "window/stream.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "transport/outbox.h"
#include "window/failure.h"

#include <stdlib.h>

enum {
    UNCONFIRMED_LIMIT = 4096, /* bounds what waits in backlogs and queues for a slow target */
    UNFINISHED_LIMIT = 1024,
    TAG_BLOCKS = 1 << 26,
};

struct remote *remote_of(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    struct remote *remote = target->remote; /* pairs with the store below */
    if (LIKELY(remote))
        return remote;
    struct peer *peer = team_peer(&window->team, rank);
    lock_acquire(&window->lock);
    if (!(remote = target->remote)) {
        remote = allocate(1, sizeof *remote);
        remote->next = window->remotes;
        remote->window = window;
        remote->peer = peer;
        remote->rank = rank;
        window->remotes = remote;
        target->remote = remote;
    }
    lock_release(&window->lock);
    return remote;
}

void remotes_clear(struct window *window)
{
    for (struct remote *remote = NULL; (remote = window->remotes); free(remote))
        window->remotes = remote->next;
}

void order_send(struct remote *remote, struct rma_header *order, const void *payload, size_t length)
{
    order->window = remote->window->targets[remote->rank].number;
    order->rank = remote->window->rank;
    outbox_send(remote->peer, HANDLER_WINDOW, order,
                order->kind == ORDER_ACT ? sizeof *order : offsetof(struct rma_header, offset),
                payload, length);
}

static void keep_first(atomic_int *first, int error)
{
    int none = MPI_SUCCESS;
    if (error)
        atomic_compare_exchange_strong(first, &none, error);
}

static int explain(int error, int rank)
{
    if (error == MPI_ERR_RMA_RANGE)
        return FAIL(error,
                    "an operation was not done, because it reached outside the memory that rank %d "
                    "has attached to the window",
                    rank);
    if (error == MPI_ERR_NO_MEM)
        return FAIL(error,
                    "an accumulate was not done, because rank %d had no memory to receive it in; "
                    "split it into smaller ones",
                    rank);
    return error ? FAIL(error, "a transfer to or from rank %d failed", rank) : MPI_SUCCESS;
}

static void explain_operation(struct request *request)
{
    struct rma_operation *operation = (struct rma_operation *)request;
    explain(request->status.error, operation->rank);
}

static const struct request_kind operation_kind = {.free = request_destroy,
                                                   .explain = explain_operation};

struct rma_operation *operation_begin(struct remote *remote, struct request **request)
{
    struct rma_operation *operation =
        request_create(sizeof *operation, &operation_kind, remote->window);
    operation->remote = remote;
    operation->rank = remote->rank;
    operation->pieces = 1;
    operation->visible = request;
    if (request)
        *request = &operation->request;
    shared_count_add(&remote->unfinished, 1);
    return operation;
}

void operation_add_piece(struct rma_operation *operation)
{
    shared_count_add(&operation->pieces, 1);
}

void operation_end_piece(struct rma_operation *operation, int error)
{
    keep_first(&operation->error, error);
    if (shared_count_add(&operation->pieces, -1))
        return;
    struct remote *remote = operation->remote;
    free(operation->serial_type);
    object_release(operation->result.type);
    if (operation->visible) {
        operation->request.status.error = operation->error;
        request_complete(&operation->request);
    } else {
        keep_first(&remote->error, operation->error);
        request_destroy(&operation->request);
    }
    shared_count_add(&remote->unfinished, -1);
}

static void end_message(struct request *request, void *operation)
{
    operation_end_piece(operation, request_finish(&request, NULL));
}

static void follow(struct rma_operation *operation, struct request *request)
{
    operation_add_piece(operation);
    if (!request_watch(request, end_message, operation))
        end_message(request, operation);
}

static void send_piece(struct rma_operation *operation, struct buffer data, uint32_t tag)
{
    struct request *request = NULL;
    struct remote *remote = operation->remote;
    message_start_send(data.address, data.count, data.type, remote->rank, (int)tag,
                       &remote->window->team, &request);
    follow(operation, request);
}

/* A result that is a message has an answer too, which says whether the order was refused. */
static void expect_result(struct rma_operation *operation, const struct rma_header *order,
                          struct buffer result)
{
    operation_add_piece(operation);
    if (result_is_inline(order)) {
        operation->result = result;
        object_retain(result.type);
    }
    answer_expect(operation);
    if (result_is_inline(order))
        return;
    struct request *request = NULL;
    struct remote *remote = operation->remote;
    message_start_receive(result.address, result.count, result.type, remote->rank,
                          (int)order->tag + TAG_OF_RESULT, &remote->window->team, &request);
    follow(operation, request);
}

/* Spares the target a derived type wherever a run of a predefined one says the same. */
static void simplify(struct action *action)
{
    struct datatype *type = action->type;
    struct datatype *plain = action->verb == VERB_PUT || action->verb == VERB_GET
                                 ? buffer_of_bytes(NULL, 0).type
                                 : type->basic;
    if (!type->contiguous || !plain->contiguous)
        return;
    action->offset += type->true_lower_bound;
    action->count = larger(action->source_bytes, action->result_bytes) / plain->size;
    action->count = action->verb == VERB_COMPARE_AND_SWAP ? 1 : action->count;
    action->type = plain;
}

static struct rma_header order_for(const struct action *action)
{
    return (struct rma_header){.kind = ORDER_ACT,
                               .verb = (uint8_t)action->verb,
                               .offset = action->offset,
                               .count = action->count,
                               .source_bytes = action->source_bytes,
                               .result_bytes = action->result_bytes,
                               .type_bytes = datatype_serial_size(action->type),
                               .op = action->op ? object_number(&action->op->object) : 0,
                               .modes = action->op ? float_modes_now() : 0};
}

static void send_order(struct remote *remote, struct rma_header *order, const struct action *action)
{
    char payload[AM_SURE_PAYLOAD];
    size_t length = 0;
    if (type_is_inline(order)) {
        datatype_serialize(action->type, payload);
        length = (size_t)order->type_bytes;
    }
    if (order->source_bytes && source_is_inline(order)) {
        datatype_pack(action->source.type, action->source.address, 0, payload + length,
                      order->source_bytes);
        length += (size_t)order->source_bytes;
    }
    order_send(remote, order, payload, length);
    if (!order->result_bytes)
        remote->sent++; /* only now, so that a flush that counts it also follows it */
    counter_add(&counters.window_messages, 1);
}

static void send_in_pieces(struct rma_operation *operation, struct rma_header *order,
                           const struct action *action)
{
    struct remote *remote = operation->remote;
    order->token = (uintptr_t)operation;
    order->tag = TAG_ORDERS + remote->window->orders_tagged++ % TAG_BLOCKS * TAGS_PER_ORDER;
    if (order->result_bytes)
        expect_result(operation, order, action->result);
    remote->published++;
    send_order(remote, order, action);
    if (!type_is_inline(order)) {
        operation->serial_type = allocate_bytes((size_t)order->type_bytes);
        datatype_serialize(action->type, operation->serial_type);
        send_piece(operation, buffer_of_bytes(operation->serial_type, order->type_bytes),
                   order->tag + TAG_OF_TYPE);
    }
    if (!source_is_inline(order))
        send_piece(operation, action->source, order->tag + TAG_OF_SOURCE);
}

static int settle(struct remote *remote, bool at_target)
{
    uint64_t asked = at_target ? remote->asked : 0;
    struct need need = need_of(NEED_MEMBER, &remote->window->team, remote->rank, 0);
    int error = PROGRESS_UNTIL(!remote->unfinished && remote->confirmed >= asked,
                               &(struct wait){.need = &need});
    if (error_is_failure(error)) /* the program gets its buffers back all the same */
        PROGRESS_UNTIL(!remote->unfinished, &(struct wait){0});
    return error;
}

static void issue(struct remote *remote, struct action *action, struct request **request)
{
    struct rma_header order = order_for(action);
    bool by_rdma = rdma_suits(remote, action);
    if (!by_rdma && !order.result_bytes && type_is_inline(&order) && source_is_inline(&order)) {
        send_order(remote, &order, action);
        return;
    }
    struct rma_operation *operation = operation_begin(remote, request);
    if (!by_rdma || !rdma_issue(operation, action))
        send_in_pieces(operation, &order, action);
    operation_end_piece(operation, MPI_SUCCESS);
    progress_wake();
}

void remote_issue(struct remote *remote, struct action *action, struct request **request)
{
    if (remote->sent - remote->confirmed > UNCONFIRMED_LIMIT ||
        remote->unfinished > UNFINISHED_LIMIT) {
        remote_ask_to_confirm(remote);
        settle(remote, true);
    } else if (endpoint_has_backlog()) {
        progress_poll();
    }
    simplify(action);
    if (stream_issue(remote, action, request))
        return;
    if (action->verb == VERB_PUT || action->verb == VERB_GET || !remote->window->keys) {
        issue(remote, action, request);
        return;
    }
    /* The network's atomics have no order, and are not atomic against the target's processor. So
     * accumulates are issued one at a time, and none while such an atomic is under way. */
    if (PROGRESS_UNTIL(atomic_compare_exchange_strong(&remote->accumulating, &(int){0}, 1),
                       &(struct wait){0}))
        return; /* the flush will tell */
    issue(remote, action, request);
    remote->accumulating--;
    progress_wake();
}

void remote_ask_to_confirm(struct remote *remote)
{
    uint64_t asked = remote->asked;
    for (uint64_t sent = 0; (sent = remote->sent) > asked;) {
        if (atomic_compare_exchange_strong(&remote->asked, &asked, sent)) {
            order_send(remote, &(struct rma_header){.kind = ORDER_FLUSH, .token = sent}, NULL, 0);
            return;
        }
    }
}

int remote_await(struct remote *remote, bool at_target)
{
    int error = streams_await(remote, at_target);
    if (error || (error = settle(remote, at_target)))
        return error;
    return remote->error ? explain(atomic_exchange(&remote->error, 0), remote->rank) : MPI_SUCCESS;
}

int remotes_flush(struct window *window, bool at_targets)
{
    struct remote *first = window->remotes;
    for (struct remote *remote = first; remote && at_targets; remote = remote->next)
        remote_ask_to_confirm(remote);
    int last_error = MPI_SUCCESS;
    for (struct remote *remote = first; remote; remote = remote->next) {
        int error = remote_await(remote, at_targets);
        last_error = error ? error : last_error;
    }
    return last_error;
}

void remote_hear(struct remote *remote, const struct rma_header *answer, const void *payload,
                 size_t length)
{
    if (answer->kind == ANSWER_LOCK) {
        remote->lock_answer = answer->error ? LOCK_REFUSED : LOCK_AGREED;
    } else if (answer->kind == ANSWER_FLUSH) {
        keep_first(&remote->error, answer->error);
        if (answer->token > remote->confirmed)
            remote->confirmed = answer->token;
    } else {
        (void)atomic_load(&remote->published); /* pairs with send_in_pieces() */
        struct rma_operation *operation = (struct rma_operation *)(uintptr_t)answer->token;
        answer_has_come(operation);
        if (length)
            datatype_unpack(operation->result.type, operation->result.address, 0, payload,
                            (int64_t)length);
        operation_end_piece(operation, answer->error);
    }
}
