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

enum rdma_verb { VERB_PUT, VERB_GET, VERB_ATOMIC };

/* What a transfer's scratch holds. */
struct __attribute__((may_alias)) transfer_scratch {
    struct link link;
    size_t posted;
    int pieces; /* under way, and one more while it is in the queue */
    uint8_t verb;
    bool failed;
    uint8_t unread; /* one more than the rail of a piece that has yet to be read back, or 0 */
};

/* An atomic's values, in its slot's registered buffer. */
struct atomic_operands {
    uint64_t operand, expected, earlier;
};

static struct transfer_scratch *scratch_of(struct transfer *transfer)
{
    _Static_assert(sizeof(struct transfer_scratch) <= sizeof transfer->scratch, "it must fit");
    return (struct transfer_scratch *)transfer->scratch;
}

static struct transfer *transfer_of(struct link *link)
{
    return CONTAINER_OF(link, struct transfer, scratch);
}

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

static void store_word(void *place, uint64_t value, size_t width)
{
    uint32_t narrow = (uint32_t)value;
    memcpy(place, width == 4 ? (void *)&narrow : (void *)&value, width);
}

/* A NIC's atomics are atomic only among themselves, so all go to the target's first rail. */
static int rail_for_atomics(const struct dialogue *dialogue)
{
    for (int rail = 0; rail < ofi.address.count; rail++)
        if (dialogue->partners[rail] == 0)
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
static int choose_rail(const struct dialogue *dialogue, enum rdma_verb verb)
{
    int best = verb == VERB_ATOMIC ? rail_for_atomics(dialogue) : dialogue->home;
    for (int rail = 0; verb != VERB_ATOMIC && rail < ofi.address.count; rail++)
        if (dialogue->partners[rail] >= 0 &&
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

static ssize_t post_piece(struct slot *slot, const struct dialogue *dialogue, int rail)
{
    struct transfer *transfer = slot->transfer;
    const struct transfer_scratch *scratch = scratch_of(transfer);
    const struct remote_key *key = transfer->key;
    struct fi_rma_iov place = {.addr = key->address + transfer->offset + scratch->posted,
                               .len = slot->length,
                               .key = key->words[dialogue->partners[rail]]};
    if (!(slot->nic->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR))
        place.addr -= key->words[KEY_REGISTERED_AT];
    if (scratch->verb == VERB_ATOMIC)
        return post_atomic(slot, dialogue->addresses[rail], &place);

    if (scratch->unread) /* the NIC answers a read only after the writes before it are in memory */
        return fi_read(slot->nic->endpoint, slot->bytes, 1, slot->nic->buffers_descriptor,
                       dialogue->addresses[rail], place.addr - 1, place.key, slot);

    void *descriptor = region_descriptor(transfer->local_region, rail);
    struct fi_msg_rma message = {
        .msg_iov = &(struct iovec){(uint8_t *)transfer->local + scratch->posted, slot->length},
        .desc = &descriptor,
        .iov_count = 1,
        .addr = dialogue->addresses[rail],
        .rma_iov = &place,
        .rma_iov_count = 1,
        .context = slot};
    return scratch->verb == VERB_GET
               ? fi_readmsg(slot->nic->endpoint, &message, FI_COMPLETION)
               : fi_writemsg(slot->nic->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

/* Posts what it can, and says whether nothing is left to post. */
static bool post_pieces(struct transfer *transfer)
{
    struct transfer_scratch *scratch = scratch_of(transfer);
    const struct dialogue *dialogue = transfer->peer->link;
    scratch->failed |= dialogue->departed;
    while ((scratch->posted < transfer->length || scratch->unread) && !scratch->failed) {
        int rail = scratch->unread ? scratch->unread - 1 : choose_rail(dialogue, scratch->verb);
        if (rail < 0 || !slot_next(&ofi.nics[rail], SLOT_OUTGOING))
            return false;
        struct nic *nic = &ofi.nics[rail];
        struct slot *slot = slot_next(nic, SLOT_OUTGOING);
        size_t most = nic->info->ep_attr->max_msg_size;
        slot->transfer = transfer;
        slot->length = scratch->unread ? 0
                                       : smaller(transfer->length - scratch->posted,
                                                 most < PIECE_BYTES ? most : PIECE_BYTES);
        ssize_t error = post_piece(slot, dialogue, rail);
        if (error) {
            ofi.provider_refused = true;
            return scratch->failed = error != -FI_EAGAIN;
        }
        slot_take(slot);
        nic->bytes_under_way += slot->length;
        scratch->posted += slot->length;
        scratch->pieces++;
        bool is_write = scratch->verb == VERB_PUT && !scratch->unread;
        scratch->unread = is_write && nic->reads_back ? rail + 1 : 0;
        counter_add(&counters.ofi_bytes, (int64_t)slot->length);
    }
    return true;
}

static void count_down(struct transfer_scratch *scratch)
{
    if (!--scratch->pieces)
        list_append(&ofi.finished, &scratch->link);
}

void transfers_post(void)
{
    for (struct link *link; (link = ofi.waiting.first) && post_pieces(transfer_of(link));) {
        list_remove(&ofi.waiting, link);
        count_down(scratch_of(transfer_of(link)));
    }
}

void transfer_finish_piece(struct slot *slot, bool succeeded)
{
    struct transfer *transfer = slot->transfer;
    struct transfer_scratch *scratch = scratch_of(transfer);
    slot->nic->bytes_under_way -= slot->length;
    if (succeeded && scratch->verb == VERB_ATOMIC && transfer->local)
        memcpy(transfer->local, &((struct atomic_operands *)slot->bytes)->earlier,
               transfer->length);
    scratch->failed |= !succeeded;
    count_down(scratch);
}

void transfer_announce(struct link *link)
{
    struct transfer *transfer = transfer_of(link);
    transfer->finished(transfer, !scratch_of(transfer)->failed);
}

static bool is_possible(const struct transfer *transfer, enum rdma_verb verb)
{
    if (transfer->key->words[KEY_TRANSPORT] != OFI_NUMBER)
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
    pthread_mutex_lock(&ofi.mutex);
    bool possible = is_possible(transfer, verb);
    if (possible) {
        *scratch_of(transfer) = (struct transfer_scratch){.pieces = 1, .verb = verb};
        list_append(&ofi.waiting, &scratch_of(transfer)->link);
        transfers_post();
    }
    pthread_mutex_unlock(&ofi.mutex);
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
