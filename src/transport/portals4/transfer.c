/* Puts, gets and atomics, on the NIC. Each waits in one queue until all its pieces have a ticket. A
 * put ends with its acknowledgment, and the others with their reply. */
#include "transport/portals4/interface.h"

#include "base/counters.h"

enum { PIECE_BYTES = 1 << 20, TICKETS_PER_RESERVED = 4 }; /* one in so many is left for packets */

/* In the ticket's buffer. */
struct portals_operands {
    uint64_t operand, expected, earlier;
};

static int post_atomic(struct portals_ticket *ticket, uint64_t bits)
{
    const struct transfer *transfer = ticket->transfer;
    const struct portals_address *to = &ticket->to->address;
    struct portals_operands *words = (struct portals_operands *)ticket->bytes;
    ptl_datatype_t type = transfer->length == 4 ? PTL_UINT32_T : PTL_UINT64_T;
    store_word(&words->operand, transfer->operation == ATOMIC_READ ? 0 : transfer->operand,
               transfer->length);
    store_word(&words->expected, transfer->expected, transfer->length);
    if (transfer->operation == ATOMIC_ADD || transfer->operation == ATOMIC_READ)
        return libportals.FetchAtomic(portals.memory, (uintptr_t)&words->earlier, portals.memory,
                                      (uintptr_t)&words->operand, transfer->length, to->process,
                                      to->regions, bits, transfer->offset, (void *)ticket->id, 0,
                                      PTL_SUM, type);
    return libportals.Swap(portals.memory, (uintptr_t)&words->earlier, portals.memory,
                           (uintptr_t)&words->operand, transfer->length, to->process, to->regions,
                           bits, transfer->offset, (void *)ticket->id, 0, &words->expected,
                           transfer->operation == ATOMIC_SWAP ? PTL_SWAP : PTL_CSWAP, type);
}

static int post_piece(struct portals_ticket *ticket)
{
    struct transfer *transfer = ticket->transfer;
    const struct transfer_state *state = transfer_state(transfer);
    const struct portals_address *to = &ticket->to->address;
    uint64_t bits = transfer->key->words[KEY_MATCH_BITS], offset = transfer->offset + state->posted;
    uintptr_t local = (uintptr_t)transfer->local + state->posted;
    if (state->verb == VERB_PUT)
        return libportals.Put(portals.memory, local, ticket->length, PTL_ACK_REQ, to->process,
                              to->regions, bits, offset, (void *)ticket->id, 0);
    if (state->verb == VERB_GET)
        return libportals.Get(portals.memory, local, ticket->length, to->process, to->regions, bits,
                              offset, (void *)ticket->id);
    return post_atomic(ticket, bits);
}

void portals_piece_ended(struct portals_ticket *ticket, bool succeeded)
{
    struct transfer *transfer = ticket->transfer;
    if (succeeded && transfer_state(transfer)->verb == VERB_ATOMIC && transfer->local)
        memcpy(transfer->local, &((struct portals_operands *)ticket->bytes)->earlier,
               transfer->length);
    portals_ticket_return(ticket);
    transfer_end_piece(&portals.network, transfer, succeeded);
}

static size_t piece_length(enum rdma_verb verb, size_t left)
{
    size_t most = !libportals.runs_on_udp ? PIECE_BYTES
                  : verb == VERB_GET      ? UDP_SHORT
                                          : PORTALS_PACKET;
    size_t length =
        smaller(left, portals.limits.max_msg_size < most ? portals.limits.max_msg_size : most);
    return is_unsafe_put(length) ? UDP_SHORT : length;
}

/* Says whether nothing is left to post. */
static bool post_what_fits(struct transfer *transfer)
{
    struct transfer_state *state = transfer_state(transfer);
    struct portals_link *link = transfer->peer->link;
    state->failed |= link->dialogue.is_over;
    while (state->posted < transfer->length && !state->failed) {
        if (portals.idle_count <= portals.ticket_count / TICKETS_PER_RESERVED)
            return false;
        size_t length = piece_length(state->verb, transfer->length - state->posted);
        struct portals_ticket *ticket = portals_ticket_take(link, transfer, length);
        state->pieces++;
        if (post_piece(ticket))
            portals_piece_ended(ticket, false);
        state->posted += length;
        counter_add(&counters.portals4_bytes, (int64_t)length);
    }
    return true;
}

void portals_post_pieces(void)
{
    for (struct link *link; (link = portals.waiting.first) && post_what_fits(transfer_of(link));) {
        list_remove(&portals.waiting, link);
        transfer_end_piece(&portals.network, transfer_of(link), true);
    }
}

static enum outcome start(struct transfer *transfer, enum rdma_verb verb)
{
    if (!transfer->length)
        return OUTCOME_DONE;
    const struct dialogue *dialogue = transfer->peer->link;
    network_lock(&portals.network);
    bool is_possible =
        transfer->key->words[KEY_OF_TRANSPORT] == PORTALS4_NUMBER && !dialogue->is_over;
    if (is_possible) {
        transfer_begin(&portals.network, transfer, verb);
        list_append(&portals.waiting, &transfer_state(transfer)->link);
        portals_post_pieces();
    }
    network_unlock(&portals.network);
    return is_possible ? OUTCOME_POSTED : OUTCOME_FAILED;
}

enum outcome portals_put(struct transfer *transfer)
{
    return start(transfer, VERB_PUT);
}

enum outcome portals_get(struct transfer *transfer)
{
    return start(transfer, VERB_GET);
}

enum outcome portals_atomic(struct transfer *transfer)
{
    return start(transfer, VERB_ATOMIC);
}
