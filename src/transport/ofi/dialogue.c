/* Sending messages, and knowing whether a peer is still there. A fabric tells nothing of a peer
 * that is merely silent, so the service_threads exchange heartbeats. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "base/settings.h"
#include "transport/loss.h"

#include <rdma/fi_tagged.h>
#include <stdio.h>

enum {
    BACKLOG_LIMIT = 16,
    CHECKS_PER_HEARTBEAT = 3,
    SILENT_CHECK_LIMIT = OFI_CHECKS_PER_TIMEOUT * 7 / 8
};

struct dialogue *dialogue_named(struct peer_name name)
{
    struct dialogue *dialogue = dialogue_of(contacts_find(&ofi.dialogues, name));
    if (dialogue)
        return dialogue;
    dialogue = allocate(1, sizeof *dialogue);
    dialogue->contact.name = name;
    dialogue->pass_in = envelope_pass(job.secret, name, own_name());
    dialogue->next_out = 1;
    contact_describe(name, "an unknown host", dialogue->description, sizeof dialogue->description);
    contacts_add(&ofi.dialogues, &dialogue->contact);
    return dialogue;
}

const char *dialogue_set_address(struct dialogue *dialogue, const uint8_t *bytes, size_t length,
                                 bool same_host)
{
    struct ofi_address *address = &dialogue->address;
    const char *reason = ofi_address_decode(bytes, length, address);
    if (reason)
        return reason;
    if (address->provider != ofi.address.provider)
        return "it uses another libfabric provider; set WEFT_OFI_PROVIDER for all ranks";
    ofi_address_pair(&ofi.address, address, same_host, dialogue->partners);

    int usable[OFI_RAIL_LIMIT], count = 0;
    for (int rail = 0; rail < ofi.address.count; rail++) {
        int partner = dialogue->partners[rail];
        if (partner >= 0 &&
            fi_av_insert(ofi.nics[rail].addresses, address->endpoints[partner].bytes, 1,
                         &dialogue->addresses[rail], 0, NULL) == 1)
            usable[count++] = rail;
        else
            dialogue->partners[rail] = -1;
    }
    if (!count)
        return "libfabric rejects its address";
    dialogue->home =
        usable[((unsigned)job.rank + (unsigned)dialogue->contact.name.rank) % (unsigned)count];
    dialogue->is_addressed = dialogue->owed_greeting = ofi.has_debts = true;
    dialogue->owed_goodbye = ofi.closing;
    return NULL;
}

void dialogue_hear_greeting(struct dialogue *dialogue, const uint8_t *bytes, size_t length)
{
    if (dialogue->has_greeted)
        return;
    dialogue->has_greeted = true;
    dialogue->next_in = 1;
    if (dialogue->is_abandoned) {
        dialogue->dismissed = false;
        dialogue->error = 0;
    }
    if (dialogue->is_addressed)
        return;
    struct reader reader = {.next = bytes, .left = length};
    char host[CONTACT_HOST_BYTES];
    dialogue->pass_out = read_number(&reader, 8);
    read_bytes(&reader, host, sizeof host);
    host[sizeof host - 1] = '\0';
    contact_describe(dialogue->contact.name, host, dialogue->description,
                     sizeof dialogue->description);
    const char *reason =
        dialogue_set_address(dialogue, reader.next, reader.left, !strcmp(host, ofi.host));
    if (reason)
        report_fatal("cannot answer %s by ofi: %s", dialogue->description, reason);
}

void dialogue_note_error(struct dialogue *dialogue, int error)
{
    if (dialogue->error)
        return;
    dialogue->error = error;
    dialogue->error_at = clock_nanoseconds();
}

static void seal(const struct dialogue *dialogue, struct slot *slot, struct ofi_header envelope,
                 size_t length)
{
    envelope.from = own_name();
    envelope.number = dialogue->next_out;
    envelope.pass = dialogue->pass_out;
    envelope_encode(&envelope, slot->bytes);
    slot->length = ENVELOPE_BYTES + length;
}

/* Hands a sealed message to the provider. False if it must wait. */
static bool post(struct dialogue *dialogue, struct slot *slot)
{
    slot->dialogue = dialogue;
    slot->transfer = NULL;
    ssize_t error = fi_tsend(slot->nic->endpoint, slot->bytes, slot->length,
                             slot->nic->buffers_descriptor, dialogue->addresses[dialogue->home],
                             slot->length <= SMALL_MESSAGE ? SLOT_SMALL : SLOT_LARGE, slot);
    if (error) {
        ofi.provider_refused = true;
        if (error != -FI_EAGAIN)
            dialogue_note_error(dialogue, (int)-error);
        return false;
    }
    slot_take(slot);
    dialogue->sends_under_way++;
    counter_add(&counters.ofi_bytes, (int64_t)slot->length);
    return true;
}

static struct slot *slot_for(const struct dialogue *dialogue)
{
    return slot_next(&ofi.nics[dialogue->home], SLOT_OUTGOING);
}

static bool post_notice(struct dialogue *dialogue, enum envelope_kind kind)
{
    struct slot *slot = slot_for(dialogue);
    if (!slot)
        return false;
    size_t length = 0;
    if (kind == ENVELOPE_GREETING) {
        struct writer writer = {.next = slot->bytes + ENVELOPE_BYTES, .left = GREETING_FIXED_BYTES};
        write_number(&writer, dialogue->pass_in, 8);
        write_bytes(&writer, ofi.host, sizeof ofi.host);
        length = GREETING_FIXED_BYTES + ofi_address_encode(&ofi.address, writer.next);
    }
    seal(dialogue, slot, (struct ofi_header){.kind = kind}, length);
    return post(dialogue, slot);
}

static bool post_backlog(struct dialogue *dialogue)
{
    for (struct slot *copy; (copy = slot_of(dialogue->backlog.first));) {
        struct slot *slot = slot_for(dialogue);
        if (!slot)
            return false;
        slot->length = copy->length;
        memcpy(slot->bytes, copy->bytes, copy->length);
        if (!post(dialogue, slot))
            return false;
        list_remove(&dialogue->backlog, &copy->link);
        dialogue->backlog_count--;
        slot_give_back(copy);
    }
    return true;
}

/* Sends what is owed, and says whether that was all. */
static bool pay_debts(struct dialogue *dialogue)
{
    if (dialogue->departed) {
        dialogue->owed_farewell =
            dialogue->owed_farewell && !post_notice(dialogue, ENVELOPE_FAREWELL);
        return !dialogue->owed_farewell;
    }
    dialogue->owed_greeting = dialogue->owed_greeting && !post_notice(dialogue, ENVELOPE_GREETING);
    if (dialogue->owed_greeting || !post_backlog(dialogue))
        return false;
    dialogue->owed_goodbye = dialogue->owed_goodbye && !post_notice(dialogue, ENVELOPE_GOODBYE);
    return !dialogue->owed_goodbye;
}

void dialogues_pay_debts(void)
{
    ofi.has_debts = false;
    FOR_EACH_DIALOGUE (dialogue)
        if (dialogue->is_addressed && !dialogue->dismissed && !pay_debts(dialogue))
            ofi.has_debts = true;
}

enum outcome dialogue_send(struct dialogue *dialogue, struct active_message *am)
{
    size_t head = ENVELOPE_BYTES + am->header_length;
    if (UNLIKELY(dialogue->departed))
        return OUTCOME_DONE;
    struct slot *slot = slot_for(dialogue);
    if (UNLIKELY(!slot || dialogue->backlog_count == BACKLOG_LIMIT))
        return OUTCOME_RETRY;
    am->length = smaller(am->length, LARGE_MESSAGE - head);
    if (am->header_length)
        memcpy(slot->bytes + ENVELOPE_BYTES, am->header, am->header_length);
    am_copy_payload(am, slot->bytes + head, COPY_PLAIN);
    struct ofi_header envelope = {
        .kind = ENVELOPE_AM, .handler = am->handler, .header_length = am->header_length};
    seal(dialogue, slot, envelope, am->header_length + am->length);
    dialogue->next_out++;
    contact_note_sending(&dialogue->contact, am->handler);

    /* A provider refuses while it connects, by when the payload has been taken for good. */
    if (UNLIKELY(dialogue->backlog.first || !post(dialogue, slot))) {
        list_append(&dialogue->backlog, &slot_copy(slot)->link);
        dialogue->backlog_count++;
        ofi.has_debts = true;
    }
    return OUTCOME_DONE;
}

static void report_lost(const struct dialogue *dialogue)
{
    char tried[OFI_RAIL_LIMIT * 160] = "";
    size_t length = 0;
    for (int rail = 0; dialogue->is_addressed && rail < ofi.address.count; rail++) {
        if (dialogue->partners[rail] < 0)
            continue;
        char text[128] = "";
        fi_av_straddr(ofi.nics[rail].addresses,
                      dialogue->address.endpoints[dialogue->partners[rail]].bytes, text,
                      &(size_t){sizeof text - 1});
        length += (size_t)snprintf(tried + length, sizeof tried - length, "%s%s",
                                   length ? ", " : "", text);
    }
    const char *why =
        "no answer within WEFT_PEER_TIMEOUT; it has ended or been stopped, or the link is cut";
    if (dialogue->error == FI_ENOMEM)
        why = "this rank cannot pin the provider's buffers; raise ulimit -l";
    else if (dialogue->error)
        why = libfabric.strerror(dialogue->error);
    peer_lost(dialogue->contact.name, dialogue->error ? LOSS_BY_DEATH : LOSS_BY_SILENCE,
              "%s %s: ofi %s: %s", dialogue->has_greeted ? "lost" : "cannot reach",
              dialogue->description, tried, why);
}

/* Silence is counted in checks, not by the clock, so that a whole job may be suspended. */
void dialogues_check(void)
{
    static unsigned checks;
    bool heartbeat_is_due = ++checks % CHECKS_PER_HEARTBEAT == 0;
    FOR_EACH_DIALOGUE (dialogue) {
        if (dialogue->departed || dialogue->dismissed)
            continue;
        if (heartbeat_is_due)
            dialogue->owed_greeting = ofi.has_debts = true;
        bool is_on_trial = !dialogue->has_greeted && dialogue->next_out == 1;
        bool has_failed = !is_on_trial && dialogue->error &&
                          clock_nanoseconds() - dialogue->error_at >= launcher_grace();
        if (++dialogue->silent_checks <= SILENT_CHECK_LIMIT && !has_failed)
            continue;
        if (dialogue->contact.may_end)
            dialogue->departed = true;
        else if (!endpoint.is_resting)
            report_lost(dialogue);
    }
}
