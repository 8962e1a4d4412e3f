/* Puts, gets and atomics. UCX calls a put complete once its source may be used again, so a flush
 * follows: one for all the puts to a peer since the last poll. */
#include "transport/ucx/worker.h"

#include "base/counters.h"

static struct ucx_link *link_for(const struct transfer *transfer)
{
    return transfer->peer->link;
}

static void end_piece(struct transfer *transfer, bool succeeded)
{
    struct transfer_state *state = transfer_state(transfer);
    if (state->pieces == 1) {
        ucx_key_release(link_for(transfer), state->key);
        if (state->verb == VERB_ATOMIC && succeeded && !state->failed && transfer->local)
            memcpy(transfer->local, &transfer->operand, transfer->length);
    }
    transfer_end_piece(&ucx.network, transfer, succeeded);
}

static void piece_ended(void *request, ucs_status_t status, void *transfer)
{
    libucp.request_free(request);
    end_piece(transfer, status == UCS_OK);
}

/* UCX takes the operand from `expected`, and leaves the earlier value in `operand`. A compare and
 * swap finds its new value there. */
static ucs_status_ptr_t post_atomic(struct transfer *transfer, uint64_t address,
                                    struct unpacked_key *key, ucp_request_param_t *how)
{
    static const ucp_atomic_op_t operations[] = {[ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,
                                                 [ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP,
                                                 [ATOMIC_COMPARE_SWAP] = UCP_ATOMIC_OP_CSWAP,
                                                 [ATOMIC_READ] = UCP_ATOMIC_OP_ADD};
    ucp_ep_h own = ucx_endpoint_for_atomics(link_for(transfer));
    if (!own || (!key->for_atomics && libucp.ep_rkey_unpack(own, key->packed, &key->for_atomics)))
        return UCS_STATUS_PTR(UCS_ERR_UNREACHABLE);
    if (transfer->operation != ATOMIC_COMPARE_SWAP)
        transfer->expected = transfer->operation == ATOMIC_READ ? 0 : transfer->operand;
    store_word(&transfer->expected, transfer->expected, transfer->length);
    store_word(&transfer->operand, transfer->operand, transfer->length);
    how->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    how->datatype = ucp_dt_make_contig(transfer->length);
    how->reply_buffer = &transfer->operand;
    return libucp.atomic_op_nbx(own, operations[transfer->operation], &transfer->expected, 1,
                                address, key->for_atomics, how);
}

static void post(struct transfer *transfer)
{
    struct ucx_link *link = link_for(transfer);
    struct transfer_state *state = transfer_state(transfer);
    struct unpacked_key *key = state->key;
    if (key->state != KEY_READY || link->dialogue.is_over) {
        end_piece(transfer, false);
        return;
    }
    uint64_t address = transfer->key->address + transfer->offset;
    ucp_mem_h memory = ucx_memory_of(transfer->local_region);
    ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE | (memory ? UCP_OP_ATTR_FIELD_MEMH : 0),
        .cb.send = piece_ended,
        .user_data = transfer,
        .memory_type = ucx_memory_type_of(transfer->local_region),
        .memh = memory};
    ucs_status_ptr_t request =
        state->verb == VERB_PUT ? libucp.put_nbx(link->endpoint, transfer->local, transfer->length,
                                                 address, key->rkey, &how)
        : state->verb == VERB_GET ? libucp.get_nbx(link->endpoint, transfer->local,
                                                   transfer->length, address, key->rkey, &how)
                                  : post_atomic(transfer, address, key, &how);
    state->pieces += UCS_PTR_IS_PTR(request);
    counter_add(&counters.ucx_bytes, (int64_t)transfer->length);
    if (state->verb != VERB_PUT || UCS_PTR_IS_ERR(request)) {
        end_piece(transfer, !UCS_PTR_IS_ERR(request));
        return;
    }
    if (!link->unflushed.first)
        list_append(&ucx.flushing, &link->flushing);
    list_append(&link->unflushed, &state->link);
}

static void flushed(void *request, ucs_status_t status, void *first)
{
    if (request)
        libucp.request_free(request);
    for (struct link *link = first, *next; link; link = next) {
        next = link->next;
        end_piece(transfer_of(link), status == UCS_OK);
    }
}

static void flush(struct ucx_link *link)
{
    ucp_request_param_t how = {.op_attr_mask =
                                   UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.send = flushed,
                               .user_data = link->unflushed.first};
    link->unflushed = (struct list){0};
    list_remove(&ucx.flushing, &link->flushing);
    ucs_status_ptr_t request = libucp.ep_flush_nbx(link->endpoint, &how);
    if (!UCS_PTR_IS_PTR(request))
        flushed(NULL, UCS_PTR_STATUS(request), how.user_data);
}

static bool may_post(struct transfer *transfer)
{
    struct ucx_link *link = link_for(transfer);
    return link->dialogue.is_over || ucx_key_is_settled(link, transfer_state(transfer)->key);
}

void ucx_transfers_advance(void)
{
    for (struct link *link = ucx.waiting.first, *next; link; link = next) {
        next = link->next;
        if (may_post(transfer_of(link))) {
            list_remove(&ucx.waiting, link);
            post(transfer_of(link));
        }
    }
    while (ucx.flushing.first)
        flush(CONTAINER_OF(ucx.flushing.first, struct ucx_link, flushing));
}

static enum outcome start(struct transfer *transfer, enum rdma_verb verb)
{
    if (!transfer->length)
        return OUTCOME_DONE;
    const struct ucx_key *key = (const struct ucx_key *)transfer->key->words;
    struct ucx_link *link = link_for(transfer);
    network_lock(&ucx.network);
    bool is_possible = key->transport == UCX_NUMBER && !link->dialogue.is_over;
    if (is_possible) {
        transfer_begin(&ucx.network, transfer, verb);
        transfer_state(transfer)->key = ucx_key_acquire(link, key);
        if (may_post(transfer))
            post(transfer);
        else
            list_append(&ucx.waiting, &transfer_state(transfer)->link);
    }
    network_unlock(&ucx.network);
    return is_possible ? OUTCOME_POSTED : OUTCOME_FAILED;
}

enum outcome ucx_put(struct transfer *transfer)
{
    return start(transfer, VERB_PUT);
}

enum outcome ucx_get(struct transfer *transfer)
{
    return start(transfer, VERB_GET);
}

enum outcome ucx_atomic(struct transfer *transfer)
{
    return start(transfer, VERB_ATOMIC);
}
