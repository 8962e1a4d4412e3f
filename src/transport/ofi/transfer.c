/* Puts, gets and atomics. Each waits in one queue until all its pieces have found a slot. */
#include "transport/ofi/fabric.h"

#include "base/counters.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

enum {
    PIECE_BYTES = 512 << 10,
    BYTES_PER_RAIL = 8 * PIECE_BYTES, /* under way at once, so that a faster rail takes more */
    SLOTS_PER_RESERVED = 4,           /* one in so many is left for messages */
};

/* An atomic's values, in its slot's registered buffer. */
struct atomic_operands {
    uint64_t operand, expected, earlier;
};

static enum fi_datatype word_type(const struct transfer *transfer)
{
    return transfer->length == 4 ? FI_UINT32 : FI_UINT64;
}

static enum fi_op operation_of(const struct transfer *transfer)
{
    static const enum fi_op operations[] = {[ATOMIC_ADD] = FI_SUM,
                                            [ATOMIC_SWAP] = FI_ATOMIC_WRITE,
                                            [ATOMIC_COMPARE_SWAP] = FI_CSWAP,
                                            [ATOMIC_READ] = FI_ATOMIC_READ};
    return operations[transfer->operation];
}

/* A NIC's atomics are atomic only among themselves, so all go to the target's first rail. */
static int rail_for_atomics(const struct ofi_link *link)
{
    for (int rail = 0; rail < ofi.address.count; rail++)
        if (link->partners[rail] == 0)
            return rail;
    return -1;
}

static bool has_room(const struct nic *nic)
{
    const struct pile *pile = &nic->piles[SLOT_OUTGOING];
    return pile->idle_count > pile->count / SLOTS_PER_RESERVED &&
           nic->bytes_under_way < BYTES_PER_RAIL;
}

/* -1 if none has room. */
static int choose_rail(const struct ofi_link *link, enum rdma_verb verb)
{
    int best = verb == VERB_ATOMIC ? rail_for_atomics(link) : link->home;
    for (int rail = 0; verb != VERB_ATOMIC && rail < ofi.address.count; rail++)
        if (link->partners[rail] >= 0 &&
            ofi.nics[rail].bytes_under_way < ofi.nics[best].bytes_under_way)
            best = rail;
    return has_room(&ofi.nics[best]) ? best : -1;
}

static ssize_t post_atomic(struct slot *slot, fi_addr_t target, const struct fi_rma_iov *place)
{
    const struct transfer *transfer = slot->transfer;
    struct atomic_operands *operands = (struct atomic_operands *)slot->bytes;
    struct fid_ep *port = slot->nic->endpoint;
    void *descriptor = slot->nic->buffers_descriptor;
    store_word(&operands->operand, transfer->operand, transfer->length);
    store_word(&operands->expected, transfer->expected, transfer->length);
    if (transfer->operation == ATOMIC_COMPARE_SWAP)
        return fi_compare_atomic(port, &operands->operand, 1, descriptor, &operands->expected,
                                 descriptor, &operands->earlier, descriptor, target, place->addr,
                                 place->key, word_type(transfer), FI_CSWAP, slot);
    return fi_fetch_atomic(port, &operands->operand, 1, descriptor, &operands->earlier, descriptor,
                           target, place->addr, place->key, word_type(transfer),
                           operation_of(transfer), slot);
}

static ssize_t post_piece(struct slot *slot, const struct ofi_link *link, int rail)
{
    struct transfer *transfer = slot->transfer;
    const struct transfer_state *state = transfer_state(transfer);
    const struct remote_key *key = transfer->key;
    struct fi_rma_iov place = {.addr = key->address + transfer->offset + state->posted,
                               .len = slot->length,
                               .key = key->words[link->partners[rail]]};
    if (!(slot->nic->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR))
        place.addr -= key->words[KEY_REGISTERED_AT];
    if (state->verb == VERB_ATOMIC)
        return post_atomic(slot, link->addresses[rail], &place);

    if (state->unread) /* the NIC answers a read only after the writes before it are in memory */
        return fi_read(slot->nic->endpoint, slot->bytes, 1, slot->nic->buffers_descriptor,
                       link->addresses[rail], place.addr - 1, place.key, slot);

    void *descriptor = region_descriptor(transfer->local_region, rail);
    struct fi_msg_rma message = {
        .msg_iov = &(struct iovec){(uint8_t *)transfer->local + state->posted, slot->length},
        .desc = &descriptor,
        .iov_count = 1,
        .addr = link->addresses[rail],
        .rma_iov = &place,
        .rma_iov_count = 1,
        .context = slot};
    return state->verb == VERB_GET
               ? fi_readmsg(slot->nic->endpoint, &message, FI_COMPLETION)
               : fi_writemsg(slot->nic->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

/* Posts what it can, and says whether nothing is left to post. */
static bool post_pieces(struct transfer *transfer)
{
    struct transfer_state *state = transfer_state(transfer);
    const struct ofi_link *link = transfer->peer->link;
    state->failed |= link->dialogue.is_over;
    while ((state->posted < transfer->length || state->unread) && !state->failed) {
        int rail = state->unread ? state->unread - 1 : choose_rail(link, state->verb);
        if (rail < 0 || !slot_next(&ofi.nics[rail], SLOT_OUTGOING))
            return false;
        struct nic *nic = &ofi.nics[rail];
        struct slot *slot = slot_next(nic, SLOT_OUTGOING);
        size_t most = nic->info->ep_attr->max_msg_size;
        slot->transfer = transfer;
        slot->to = transfer->peer->link;
        slot->length = state->unread ? 0
                                     : smaller(transfer->length - state->posted,
                                               most < PIECE_BYTES ? most : PIECE_BYTES);
        ssize_t error = post_piece(slot, link, rail);
        if (error) {
            ofi.network.was_refused = true;
            return state->failed = error != -FI_EAGAIN;
        }
        slot_take(slot);
        nic->bytes_under_way += slot->length;
        state->posted += slot->length;
        state->pieces++;
        bool is_write = state->verb == VERB_PUT && !state->unread;
        state->unread = is_write && nic->reads_back ? rail + 1 : 0;
        counter_add(&counters.ofi_bytes, (int64_t)slot->length);
    }
    return true;
}

void transfers_post(void)
{
    unsigned held = ofi.address.count > 1 ? streams_hold_for_sockets() : 0; /* each rail connects */
    for (struct link *link; (link = ofi.waiting.first) && post_pieces(transfer_of(link));) {
        list_remove(&ofi.waiting, link);
        transfer_end_piece(&ofi.network, transfer_of(link), true);
    }
    standard_streams_release(held);
}

void transfer_finish_piece(struct slot *slot, bool succeeded)
{
    struct transfer *transfer = slot->transfer;
    struct transfer_state *state = transfer_state(transfer);
    slot->nic->bytes_under_way -= slot->length;
    if (succeeded && state->verb == VERB_ATOMIC && transfer->local)
        memcpy(transfer->local, &((struct atomic_operands *)slot->bytes)->earlier,
               transfer->length);
    transfer_end_piece(&ofi.network, transfer, succeeded);
}

static bool is_possible(const struct transfer *transfer, enum rdma_verb verb)
{
    if (transfer->key->words[KEY_TRANSPORT] != OFI_NUMBER ||
        ((struct ofi_link *)transfer->peer->link)->dialogue.is_over)
        return false;
    if (verb != VERB_ATOMIC)
        return !(ofi.nics[0].info->domain_attr->mr_mode & FI_MR_LOCAL) ||
               region_descriptor(transfer->local_region, 0);
    int rail = rail_for_atomics(transfer->peer->link);
    if (rail < 0 || !(ofi.nics[rail].info->caps & FI_ATOMIC))
        return false;
    size_t count;
    struct fid_ep *port = ofi.nics[rail].endpoint;
    return transfer->operation == ATOMIC_COMPARE_SWAP
               ? !fi_compare_atomicvalid(port, word_type(transfer), FI_CSWAP, &count)
               : !fi_fetch_atomicvalid(port, word_type(transfer), operation_of(transfer), &count);
}

static enum outcome start(struct transfer *transfer, enum rdma_verb verb)
{
    if (!transfer->length)
        return OUTCOME_DONE;
    network_lock(&ofi.network);
    bool possible = is_possible(transfer, verb);
    if (possible) {
        transfer_begin(&ofi.network, transfer, verb);
        list_append(&ofi.waiting, &transfer_state(transfer)->link);
        transfers_post();
    }
    network_unlock(&ofi.network);
    return possible ? OUTCOME_POSTED : OUTCOME_FAILED;
}

enum outcome ofi_put(struct transfer *transfer)
{
    return start(transfer, VERB_PUT);
}

enum outcome ofi_get(struct transfer *transfer)
{
    return start(transfer, VERB_GET);
}

enum outcome ofi_atomic(struct transfer *transfer)
{
    return start(transfer, VERB_ATOMIC);
}
