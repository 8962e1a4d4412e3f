/* Taking completions, and keeping receives posted. */
#include "transport/ofi/fabric.h"

#include "base/report.h"

#include <rdma/fi_tagged.h>

enum { COMPLETIONS_AT_ONCE = 32, BATCHES_PER_PILE = 8 };

void slot_give_back(struct slot *slot)
{
    struct pile *pile = &slot->nic->piles[slot->kind];
    list_append(&pile->idle, &slot->link);
    pile->idle_count++;
}

/* A batch is a small part of the pile, so one that stays part-filled leaves the rest posted. */
static void repost(struct nic *nic, enum slot_kind kind)
{
    if (nic->piles[kind].idle_count * BATCHES_PER_PILE < nic->piles[kind].count)
        return;
    for (struct slot *slot; (slot = slot_next(nic, kind)); slot_take(slot)) {
        ssize_t error = kind == SLOT_SMALL
                            ? fi_recv(nic->endpoint, slot->bytes, SMALL_MESSAGE,
                                      nic->buffers_descriptor, FI_ADDR_UNSPEC, slot)
                            : fi_trecv(nic->endpoint, slot->bytes, LARGE_MESSAGE,
                                       nic->buffers_descriptor, FI_ADDR_UNSPEC, 0, 0, slot);
        if (error == -FI_EAGAIN) {
            ofi.network.was_refused = true;
            return;
        }
        if (error)
            report_fatal("ofi cannot post a receive: %s", libfabric.strerror((int)-error));
    }
}

static void finish_outgoing(struct slot *slot, int error)
{
    if (UNLIKELY(!slot->nic))
        return;
    if (slot->transfer)
        transfer_finish_piece(slot, !error);
    else if (UNLIKELY(error))
        ofi_link_fail(slot->to, error);
    list_remove(&slot->nic->busy, &slot->link);
    slot_give_back(slot);
}

static void take_error(struct nic *nic)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(nic->completions, &entry, 0) != 1)
        return;
    struct slot *slot = entry.op_context;
    if (!slot) /* of the provider's own operations; heartbeats will show if a peer is lost */
        return;
    if (slot->kind == SLOT_OUTGOING)
        finish_outgoing(slot, entry.err ? entry.err : FI_EOTHER);
    else
        slot_give_back(slot);
}

static bool take_from(struct nic *nic)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_AT_ONCE];
    unsigned held = streams_hold_for_sockets();
    ssize_t count = fi_cq_read(nic->completions, entries, COUNT_OF(entries));
    standard_streams_release(held);
    if (count == -FI_EAVAIL)
        take_error(nic);
    else if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        report_fatal("ofi cannot read completions: %s", libfabric.strerror((int)-count));
    for (ssize_t i = 0; i < count; i++) {
        struct slot *slot = entries[i].op_context;
        if (slot->kind == SLOT_OUTGOING) {
            finish_outgoing(slot, 0);
        } else {
            network_receive(&ofi.network, slot->bytes, entries[i].len);
            slot_give_back(slot);
        }
    }
    return count > 0 || count == -FI_EAVAIL;
}

bool completions_take(void)
{
    bool any = false;
    FOR_EACH_NIC (nic) {
        repost(nic, SLOT_SMALL);
        repost(nic, SLOT_LARGE);
        any |= take_from(nic);
    }
    if (ofi.waiting.first)
        transfers_post();
    return any;
}
