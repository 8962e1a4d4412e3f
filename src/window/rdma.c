/* Contiguous operations done by a network that has put, get and atomics. */
#include "window/remote.h"

#include "base/counters.h"
#include "base/settings.h"
#include "transport/selection.h"

static struct transport *network_with_rdma(void)
{
    for (struct transport **transport = open_transports; *transport; transport++)
        if ((*transport)->put && (*transport)->get && (*transport)->register_memory)
            return *transport;
    return NULL;
}

void rdma_expose(struct window *window, struct target_key *key)
{
    struct transport *network = network_with_rdma();
    struct target *own = own_target(window);
    if (!network || !settings.direct_windows || !own->size || window->size == 1 ||
        !network->register_memory(own->memory, (size_t)own->size,
                                  ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE, &window->region))
        return;
    window->network = network;
    key->key = window->region.key;
    key->valid = true;
}

void rdma_conceal(struct window *window)
{
    if (window->network)
        window->network->deregister_memory(&window->region);
}

/* The network's atomic for the action, or -1. */
static int atomic_for(const struct action *action)
{
    if (action->count != 1 || !action->result_bytes || !is_integer(action->type))
        return -1;
    if (action->verb == VERB_COMPARE_AND_SWAP)
        return ATOMIC_COMPARE_SWAP;
    if (!action->source_bytes)
        return ATOMIC_READ;
    if (action->op == op_predefined(NUMBER_MPI_SUM))
        return ATOMIC_ADD;
    return action->op == op_predefined(NUMBER_MPI_REPLACE) ? ATOMIC_SWAP : -1;
}

/* Other origins' accumulates run on the target's processor, so the network's atomics are safe only
 * under an exclusive lock, and when this origin's earlier ones are done. */
static bool atomic_suits(struct remote *remote, const struct action *action)
{
    struct window *window = remote->window;
    return atomic_for(action) >= 0 && hold_on(&window->targets[remote->rank]) == HOLD_EXCLUSIVE &&
           is_word(action->type,
                   window->keys[remote->rank].key.address + (uint64_t)action->offset) &&
           !remote->unfinished && remote->confirmed == remote->sent;
}

bool rdma_suits(struct remote *remote, const struct action *action)
{
    const struct target_key *keys = remote->window->keys;
    if (!keys || !keys[remote->rank].valid || !action->type->contiguous ||
        (action->source.type && !action->source.type->contiguous) ||
        (action->result.type && !action->result.type->contiguous))
        return false;
    struct transport *transport = peer_transport(remote->peer);
    return transport == network_with_rdma() &&
           (action->verb == VERB_PUT || action->verb == VERB_GET ||
            (transport->atomic && atomic_suits(remote, action)));
}

static void finish(struct transfer *transfer, bool succeeded)
{
    struct rma_operation *operation = CONTAINER_OF(transfer, struct rma_operation, transfer);
    peer_transport(transfer->peer)->deregister_memory(&operation->region);
    operation_end_piece(operation, succeeded ? MPI_SUCCESS : MPI_ERR_OTHER);
}

static void finish_atomic(struct transfer *transfer, bool succeeded)
{
    struct rma_operation *operation = CONTAINER_OF(transfer, struct rma_operation, transfer);
    operation->remote->accumulating--;
    operation_end_piece(operation, succeeded ? MPI_SUCCESS : MPI_ERR_OTHER);
}

static uint64_t word_at(const char *bytes, size_t size)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    memcpy(size == sizeof wide ? (void *)&wide : (void *)&narrow, bytes, size);
    return wide | narrow;
}

static void describe_atomic(struct transfer *transfer, const struct action *action)
{
    transfer->operation = (enum atomic_operation)atomic_for(action);
    transfer->finished = finish_atomic;
    transfer->local_region = NULL;
    if (!action->source_bytes)
        return;
    const char *source = datatype_first_byte(action->source.type, action->source.address);
    transfer->operand = word_at(source, transfer->length);
    if (action->verb == VERB_COMPARE_AND_SWAP)
        transfer->expected = word_at(source + transfer->length, transfer->length);
}

bool rdma_issue(struct rma_operation *operation, const struct action *action)
{
    struct remote *remote = operation->remote;
    struct transport *network = peer_transport(remote->peer);
    bool is_put = action->verb == VERB_PUT;
    const struct buffer *local = is_put ? &action->source : &action->result;
    struct transfer *transfer = &operation->transfer;
    *transfer =
        (struct transfer){.peer = remote->peer,
                          .local = datatype_first_byte(local->type, local->address),
                          .local_region = &operation->region,
                          .key = &remote->window->keys[remote->rank].key,
                          .offset = (uint64_t)action->offset,
                          .length = (size_t)(is_put ? action->source_bytes : action->result_bytes),
                          .finished = finish};
    enum outcome (*start)(struct transfer *) = is_put ? network->put : network->get;
    if (!is_put && action->verb != VERB_GET) {
        start = network->atomic;
        describe_atomic(transfer, action);
        remote->accumulating++;
    } else if (!network->register_memory(transfer->local, transfer->length, ACCESS_LOCAL,
                                         &operation->region)) {
        return false;
    }
    operation_add_piece(operation);
    enum outcome outcome = OUTCOME_RETRY;
    PROGRESS_UNTIL((outcome = start(transfer)) != OUTCOME_RETRY, &(struct wait){0});
    if (outcome != OUTCOME_POSTED && outcome != OUTCOME_RETRY)
        transfer->finished(transfer, true);
    counter_add(&counters.window_rdma, outcome != OUTCOME_FAILED);
    return outcome != OUTCOME_FAILED;
}
