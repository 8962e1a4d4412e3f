/* Taking completions, putting messages in order, and keeping receives posted. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "base/report.h"

#include <rdma/fi_tagged.h>
#include <stdlib.h>

enum { COMPLETIONS_AT_ONCE = 32, BATCHES_PER_PILE = 8 };

void slot_give_back(struct slot *slot)
{
    if (!slot->nic) {
        free(slot);
        return;
    }
    struct pile *pile = &slot->nic->piles[slot->kind];
    list_append(&pile->idle, &slot->link);
    pile->idle_count++;
}

void slots_discard(struct list *slots)
{
    for (struct slot *slot; (slot = slot_of(slots->first));) {
        list_remove(slots, &slot->link);
        slot_give_back(slot);
    }
}

/* A batch is a small part of the pile, so one that stays part-filled leaves the rest posted. */
static void repost(struct nic *nic, enum slot_kind kind)
{
    if (nic->piles[kind].idle_count * BATCHES_PER_PILE < nic->piles[kind].count)
        return;
    for (struct slot *slot; (slot = slot_next(nic, kind)); slot_take(slot)) {
        struct iovec buffer = {slot->bytes, kind == SLOT_SMALL ? SMALL_MESSAGE : LARGE_MESSAGE};
        struct fi_msg_tagged message = {.msg_iov = &buffer,
                                        .desc = &nic->buffers_descriptor,
                                        .iov_count = 1,
                                        .addr = FI_ADDR_UNSPEC,
                                        .tag = kind,
                                        .context = slot};
        uint64_t more = nic->piles[kind].idle_count > 1 ? FI_MORE : 0;
        ssize_t error = fi_trecvmsg(nic->endpoint, &message, FI_COMPLETION | more);
        if (error == -FI_EAGAIN) {
            ofi.provider_refused = true;
            return;
        }
        if (error)
            report_fatal("ofi cannot post a receive: %s", libfabric.strerror((int)-error));
    }
}

struct slot *slot_copy(const struct slot *slot)
{
    struct slot *copy = allocate_bytes(sizeof *copy + slot->length);
    *copy = *slot;
    copy->nic = NULL;
    copy->bytes = memcpy(copy + 1, slot->bytes, slot->length);
    return copy;
}

static struct slot *move_to_heap(struct slot *slot)
{
    struct slot *copy = slot_copy(slot);
    slot_give_back(slot);
    return copy;
}

static bool comes_before(const struct slot *a, const struct slot *b)
{
    return (int32_t)(a->envelope.number - b->envelope.number) < 0;
}

static void keep_early(struct dialogue *dialogue, struct slot *slot)
{
    struct link *link = &slot->link, *before = dialogue->early.last;
    while (before && comes_before(slot, slot_of(before)))
        before = before->previous;
    link->previous = before;
    link->next = before ? before->next : dialogue->early.first;
    *(before ? &before->next : &dialogue->early.first) = link;
    *(link->next ? &link->next->previous : &dialogue->early.last) = link;
}

static void accept_in_turn(struct dialogue *dialogue, struct slot *slot)
{
    dialogue->next_in++;
    if (slot->envelope.kind == ENVELOPE_AM) {
        contact_note_arrival(&dialogue->contact, slot->envelope.handler);
        list_append(&ofi.arrived, &slot->link);
        return;
    }
    /* If our own goodbye is on its way, that tells the peer that it need not wait. */
    dialogue->owed_farewell = !ofi.closing || dialogue->owed_goodbye;
    dialogue->departed = ofi.has_debts = true;
    slot_give_back(slot);
}

/* The sender, or NULL for a stranger. */
static struct dialogue *sender_of(struct slot *slot)
{
    struct ofi_header *envelope = &slot->envelope;
    if (!envelope_decode(slot->bytes, slot->length, envelope))
        return NULL;
    struct dialogue *dialogue = dialogue_of(contacts_find(&ofi.dialogues, envelope->from));
    if (LIKELY(dialogue))
        return envelope->pass == dialogue->pass_in ? dialogue : NULL;
    bool is_proven = envelope->pass == envelope_pass(job.secret, envelope->from, own_name());
    return is_proven && name_is_possible(envelope->from) ? dialogue_named(envelope->from) : NULL;
}

static void receive(struct slot *slot, bool by_service_thread)
{
    struct dialogue *dialogue = slot->dialogue = sender_of(slot);
    if (UNLIKELY(!dialogue)) {
        slot_give_back(slot);
        return;
    }
    dialogue->silent_checks = 0;
    if (UNLIKELY(slot->envelope.kind == ENVELOPE_GREETING)) {
        dialogue_hear_greeting(dialogue, slot->bytes + ENVELOPE_BYTES,
                               slot->length - ENVELOPE_BYTES);
        slot_give_back(slot);
    } else if (UNLIKELY(slot->envelope.kind == ENVELOPE_FAREWELL)) {
        dialogue->dismissed = true;
        slot_give_back(slot);
    } else if (LIKELY(slot->envelope.number == dialogue->next_in)) {
        accept_in_turn(dialogue, by_service_thread ? move_to_heap(slot) : slot);
    } else { /* its buffer may be needed for the message that it overtook */
        keep_early(dialogue, move_to_heap(slot));
    }
    while ((slot = slot_of(dialogue->early.first)) && slot->envelope.number == dialogue->next_in) {
        list_remove(&dialogue->early, &slot->link);
        accept_in_turn(dialogue, slot);
    }
}

static void finish_outgoing(struct slot *slot, int error)
{
    if (slot->transfer) {
        transfer_finish_piece(slot, !error);
    } else {
        slot->dialogue->sends_under_way--;
        if (UNLIKELY(error))
            dialogue_note_error(slot->dialogue, error);
    }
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

static bool take_from(struct nic *nic, bool by_service_thread)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_AT_ONCE];
    ssize_t count = fi_cq_read(nic->completions, entries, COUNT_OF(entries));
    if (count == -FI_EAVAIL)
        take_error(nic);
    else if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        report_fatal("ofi cannot read completions: %s", libfabric.strerror((int)-count));
    for (ssize_t i = 0; i < count; i++) {
        struct slot *slot = entries[i].op_context;
        if (slot->kind == SLOT_OUTGOING) {
            finish_outgoing(slot, 0);
        } else {
            slot->length = entries[i].len;
            receive(slot, by_service_thread);
        }
    }
    return count > 0 || count == -FI_EAVAIL;
}

bool completions_take(bool by_service_thread)
{
    bool any = false;
    FOR_EACH_NIC (nic) {
        repost(nic, SLOT_SMALL);
        repost(nic, SLOT_LARGE);
        any |= take_from(nic, by_service_thread);
    }
    if (UNLIKELY(ofi.has_debts))
        dialogues_pay_debts();
    if (ofi.waiting.first)
        transfers_post();
    return any;
}

static void run_handler(const struct slot *slot)
{
    const struct ofi_header *envelope = &slot->envelope;
    const uint8_t *header = slot->bytes + ENVELOPE_BYTES;
    struct payload payload = {.bytes = header + envelope->header_length,
                              .length = slot->length - ENVELOPE_BYTES - envelope->header_length};
    if (UNLIKELY(!am_handlers[envelope->handler]))
        report_fatal("%s sent damaged data by ofi", slot->dialogue->description);
    am_handlers[envelope->handler](contact_peer(&slot->dialogue->contact), header, payload);
}

bool completions_announce(void)
{
    struct list arrived = ofi.arrived, finished = ofi.finished;
    if (!arrived.first && !finished.first)
        return false;
    ofi.arrived = ofi.finished = (struct list){0};
    pthread_mutex_unlock(&ofi.mutex);
    LIST_FOR_EACH (link, &arrived)
        run_handler(slot_of(link));
    for (struct link *link = finished.first, *next; link; link = next) {
        next = link->next;
        transfer_announce(link);
    }
    pthread_mutex_lock(&ofi.mutex);
    slots_discard(&arrived);
    return true;
}
