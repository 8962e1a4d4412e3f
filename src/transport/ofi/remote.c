/* Sending messages, and knowing whether a peer is still there. A fabric tells nothing of a peer
 * that is merely silent, so the caretakers exchange heartbeats. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "base/settings.h"

#include <rdma/fi_tagged.h>
#include <stdio.h>

enum {
    BACKLOG_LIMIT = 16,
    CHECKS_PER_HEARTBEAT = 3,
    SILENT_CHECK_LIMIT = OFI_CHECKS_PER_TIMEOUT * 7 / 8
};

struct remote *remote_named(struct peer_name name)
{
    struct remote *remote = remote_of(contacts_find(&ofi.remotes, name));
    if (remote)
        return remote;
    remote = allocate(1, sizeof *remote);
    remote->contact.name = name;
    remote->pass_in = envelope_pass(job.secret, name, own_name());
    remote->next_out = 1;
    contact_describe(name, "an unknown host", remote->description, sizeof remote->description);
    contacts_add(&ofi.remotes, &remote->contact);
    return remote;
}

const char *remote_set_address(struct remote *remote, const uint8_t *bytes, size_t length,
                               bool same_host)
{
    struct ofi_address *address = &remote->address;
    const char *reason = ofi_address_decode(bytes, length, address);
    if (reason)
        return reason;
    if (address->provider != ofi.address.provider)
        return "it uses another libfabric provider; set WEFT_OFI_PROVIDER for all ranks";
    ofi_address_pair(&ofi.address, address, same_host, remote->partners);

    int usable[OFI_RAIL_LIMIT], count = 0;
    for (int rail = 0; rail < ofi.address.count; rail++) {
        int partner = remote->partners[rail];
        if (partner >= 0 &&
            fi_av_insert(ofi.nics[rail].addresses, address->endpoints[partner].bytes, 1,
                         &remote->addresses[rail], 0, NULL) == 1)
            usable[count++] = rail;
        else
            remote->partners[rail] = -1;
    }
    if (!count)
        return "libfabric rejects its address";
    remote->home =
        usable[((unsigned)job.rank + (unsigned)remote->contact.name.rank) % (unsigned)count];
    remote->is_addressed = remote->owed_greeting = ofi.has_debts = true;
    remote->owed_goodbye = ofi.closing;
    return NULL;
}

void remote_hear_greeting(struct remote *remote, const uint8_t *bytes, size_t length)
{
    if (remote->has_greeted)
        return;
    remote->has_greeted = true;
    remote->next_in = 1;
    if (remote->is_addressed)
        return;
    struct reader reader = {.next = bytes, .left = length};
    char host[CONTACT_HOST_BYTES];
    remote->pass_out = read_number(&reader, 8);
    read_bytes(&reader, host, sizeof host);
    host[sizeof host - 1] = '\0';
    contact_describe(remote->contact.name, host, remote->description, sizeof remote->description);
    const char *reason =
        remote_set_address(remote, reader.next, reader.left, !strcmp(host, ofi.host));
    if (reason)
        report_fatal("cannot answer %s by ofi: %s", remote->description, reason);
}

void remote_note_error(struct remote *remote, int error)
{
    if (remote->error)
        return;
    remote->error = error;
    remote->error_at = clock_nanoseconds();
}

static void seal(const struct remote *remote, struct slot *slot, struct envelope envelope,
                 size_t length)
{
    envelope.from = own_name();
    envelope.number = remote->next_out;
    envelope.pass = remote->pass_out;
    envelope_encode(&envelope, slot->bytes);
    slot->length = ENVELOPE_BYTES + length;
}

/* Hands a sealed message to the provider. False if it must wait. */
static bool post(struct remote *remote, struct slot *slot)
{
    slot->remote = remote;
    slot->transfer = NULL;
    ssize_t error = fi_tsend(slot->nic->endpoint, slot->bytes, slot->length,
                             slot->nic->buffers_descriptor, remote->addresses[remote->home],
                             slot->length <= SMALL_MESSAGE ? SLOT_SMALL : SLOT_LARGE, slot);
    if (error) {
        ofi.provider_refused = true;
        if (error != -FI_EAGAIN)
            remote_note_error(remote, (int)-error);
        return false;
    }
    slot_take(slot);
    remote->sends_under_way++;
    counter_add(&counters.ofi_bytes, (int64_t)slot->length);
    return true;
}

static struct slot *slot_for(const struct remote *remote)
{
    return slot_next(&ofi.nics[remote->home], SLOT_OUTGOING);
}

static bool post_notice(struct remote *remote, enum envelope_kind kind)
{
    struct slot *slot = slot_for(remote);
    if (!slot)
        return false;
    size_t length = 0;
    if (kind == ENVELOPE_GREETING) {
        struct writer writer = {.next = slot->bytes + ENVELOPE_BYTES, .left = GREETING_FIXED_BYTES};
        write_number(&writer, remote->pass_in, 8);
        write_bytes(&writer, ofi.host, sizeof ofi.host);
        length = GREETING_FIXED_BYTES + ofi_address_encode(&ofi.address, writer.next);
    }
    seal(remote, slot, (struct envelope){.kind = kind}, length);
    return post(remote, slot);
}

static bool post_backlog(struct remote *remote)
{
    for (struct slot *copy; (copy = slot_of(remote->backlog.first));) {
        struct slot *slot = slot_for(remote);
        if (!slot)
            return false;
        slot->length = copy->length;
        memcpy(slot->bytes, copy->bytes, copy->length);
        if (!post(remote, slot))
            return false;
        list_remove(&remote->backlog, &copy->link);
        remote->backlog_count--;
        slot_give_back(copy);
    }
    return true;
}

/* Sends what is owed, and says whether that was all. */
static bool pay_debts(struct remote *remote)
{
    if (remote->departed) {
        remote->owed_farewell = remote->owed_farewell && !post_notice(remote, ENVELOPE_FAREWELL);
        return !remote->owed_farewell;
    }
    remote->owed_greeting = remote->owed_greeting && !post_notice(remote, ENVELOPE_GREETING);
    if (remote->owed_greeting || !post_backlog(remote))
        return false;
    remote->owed_goodbye = remote->owed_goodbye && !post_notice(remote, ENVELOPE_GOODBYE);
    return !remote->owed_goodbye;
}

void remotes_pay_debts(void)
{
    ofi.has_debts = false;
    FOR_EACH_REMOTE (remote)
        if (remote->is_addressed && !remote->dismissed && !pay_debts(remote))
            ofi.has_debts = true;
}

enum outcome remote_send(struct remote *remote, struct parcel *parcel)
{
    size_t head = ENVELOPE_BYTES + parcel->header_length;
    if (UNLIKELY(remote->departed))
        return OUTCOME_DONE;
    struct slot *slot = slot_for(remote);
    if (UNLIKELY(!slot || remote->backlog_count == BACKLOG_LIMIT))
        return OUTCOME_RETRY;
    parcel->length = smaller(parcel->length, LARGE_MESSAGE - head);
    if (parcel->header_length)
        memcpy(slot->bytes + ENVELOPE_BYTES, parcel->header, parcel->header_length);
    parcel_copy_payload(parcel, slot->bytes + head);
    struct envelope envelope = {.kind = ENVELOPE_PARCEL,
                                .handler = parcel->handler,
                                .header_length = parcel->header_length};
    seal(remote, slot, envelope, parcel->header_length + parcel->length);
    remote->next_out++;

    /* A provider refuses while it connects, by when the payload has been taken for good. */
    if (UNLIKELY(remote->backlog.first || !post(remote, slot))) {
        list_append(&remote->backlog, &slot_copy(slot)->link);
        remote->backlog_count++;
        ofi.has_debts = true;
    }
    return OUTCOME_DONE;
}

static _Noreturn void report_lost(const struct remote *remote)
{
    char tried[OFI_RAIL_LIMIT * 160] = "";
    size_t length = 0;
    for (int rail = 0; remote->is_addressed && rail < ofi.address.count; rail++) {
        if (remote->partners[rail] < 0)
            continue;
        char text[128] = "";
        fi_av_straddr(ofi.nics[rail].addresses,
                      remote->address.endpoints[remote->partners[rail]].bytes, text,
                      &(size_t){sizeof text - 1});
        length += (size_t)snprintf(tried + length, sizeof tried - length, "%s%s",
                                   length ? ", " : "", text);
    }
    report_fatal("%s %s: ofi %s: %s", remote->has_greeted ? "lost" : "cannot reach",
                 remote->description, tried,
                 remote->error
                     ? libfabric.strerror(remote->error)
                     : "no answer within WEFT_PEER_TIMEOUT; it has ended or been stopped, "
                       "or the link is cut");
}

/* Silence is counted in checks, not by the clock, so that a whole job may be suspended. */
void remotes_check(void)
{
    static unsigned checks;
    bool heartbeat_is_due = ++checks % CHECKS_PER_HEARTBEAT == 0;
    FOR_EACH_REMOTE (remote) {
        if (remote->departed || remote->dismissed)
            continue;
        if (heartbeat_is_due)
            remote->owed_greeting = ofi.has_debts = true;
        bool has_failed = remote->error && clock_nanoseconds() - remote->error_at >= LAUNCHER_GRACE;
        if (++remote->silent_checks <= SILENT_CHECK_LIMIT && !has_failed)
            continue;
        if (!transports_resting)
            report_lost(remote);
        remote->dismissed = ofi.closing;
    }
}
