/* The rails that lead to a peer, and sending packets on one of them. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"

#include <rdma/fi_tagged.h>
#include <stdio.h>

const char *ofi_link(struct dialogue *dialogue, const uint8_t *bytes, size_t length, bool same_host)
{
    struct ofi_link *link = (struct ofi_link *)dialogue;
    struct ofi_address *address = &link->address;
    const char *reason = ofi_address_decode(bytes, length, address);
    if (reason)
        return reason;
    if (address->provider != ofi.address.provider)
        return "it uses another libfabric provider; set WEFT_OFI_PROVIDER for all ranks";
    ofi_address_pair(&ofi.address, address, same_host, link->partners);

    int usable[OFI_RAIL_LIMIT], count = 0;
    for (int rail = 0; rail < ofi.address.count; rail++) {
        int partner = link->partners[rail];
        if (partner >= 0 &&
            fi_av_insert(ofi.nics[rail].addresses, address->endpoints[partner].bytes, 1,
                         &link->addresses[rail], 0, NULL) == 1)
            usable[count++] = rail;
        else
            link->partners[rail] = -1;
    }
    if (!count)
        return "libfabric rejects its address";
    link->home =
        usable[((unsigned)job.rank + (unsigned)dialogue->contact.name.rank) % (unsigned)count];
    return NULL;
}

void ofi_describe_link(const struct dialogue *dialogue, char *text, size_t capacity)
{
    const struct ofi_link *link = (const struct ofi_link *)dialogue;
    size_t length = 0;
    for (int rail = 0; rail < ofi.address.count && length < capacity; rail++) {
        if (link->partners[rail] < 0)
            continue;
        char name[128] = "";
        fi_av_straddr(ofi.nics[rail].addresses, link->address.endpoints[link->partners[rail]].bytes,
                      name, &(size_t){sizeof name - 1});
        length +=
            (size_t)snprintf(text + length, capacity - length, "%s%s", length ? ", " : "", name);
    }
}

void ofi_link_fail(struct ofi_link *link, int error)
{
    dialogue_fail(&link->dialogue,
                  error == FI_ENOMEM
                      ? "this rank cannot pin the provider's buffers; raise ulimit -l"
                      : libfabric.strerror(error));
}

/* A small packet is injected, which needs no completion. A notice never is, so that its error
 * tells of a dead peer. */
bool ofi_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
              size_t body_length)
{
    struct ofi_link *link = (struct ofi_link *)dialogue;
    struct nic *nic = &ofi.nics[link->home];
    struct slot *slot = slot_next(nic, SLOT_OUTGOING);
    if (UNLIKELY(!slot))
        return false;
    size_t length = head_length + body_length;
    fi_addr_t to = link->addresses[link->home];
    bool is_small = length <= SMALL_MESSAGE;
    bool is_notice = ((const struct packet_header *)head)->place == PLACE_OF_NOTICES;
    bool injects = is_small && !is_notice && length <= nic->info->tx_attr->inject_size;
    if (!injects || body_length) {
        copy_bytes(slot->bytes + head_length, body, body_length, COPY_PLAIN);
        head = memcpy(slot->bytes, head, head_length);
    }
    void *descriptor = nic->buffers_descriptor;
    unsigned held = is_notice ? streams_hold_for_sockets() : 0; /* which opens each connection */
    ssize_t error = injects    ? fi_inject(nic->endpoint, head, length, to)
                    : is_small ? fi_send(nic->endpoint, head, length, descriptor, to, slot)
                               : fi_tsend(nic->endpoint, head, length, descriptor, to, 0, slot);
    standard_streams_release(held);
    if (!error && !injects) {
        slot->to = link;
        slot->transfer = NULL;
        slot_take(slot);
    }
    if (UNLIKELY(error && error != -FI_EAGAIN))
        ofi_link_fail(link, (int)-error);
    return !error;
}

/* The provider may complete the slot's operation late or never, so its buffer goes to a new one. */
static void replace(struct slot *slot)
{
    struct slot *replacement = allocate(1, sizeof *replacement);
    ofi.replacements = reallocate(ofi.replacements, ofi.replacement_count + 1, sizeof(void *));
    ofi.replacements[ofi.replacement_count++] = replacement;
    *replacement = (struct slot){.nic = slot->nic, .kind = slot->kind, .bytes = slot->bytes};
    slot_give_back(replacement);
    list_remove(&slot->nic->busy, &slot->link);
    slot->nic = NULL;
}

void ofi_cut(struct dialogue *dialogue)
{
    struct ofi_link *link = (struct ofi_link *)dialogue;
    for (int rail = 0; rail < ofi.address.count; rail++) {
        bool had_pieces = false;
        for (struct slot *slot = slot_of(ofi.nics[rail].busy.first), *next; slot; slot = next) {
            next = slot_of(slot->link.next);
            if (slot->to != link)
                continue;
            had_pieces |= !!slot->transfer;
            if (slot->transfer)
                transfer_finish_piece(slot, false);
            replace(slot);
        }
        if (had_pieces) /* this ends the connection, so that no late bytes land */
            fi_av_remove(ofi.nics[rail].addresses, &link->addresses[rail], 1, 0);
    }
    transfers_post();
}
