/* Putting packets in order, and running their handlers. While one thread uses the library they run
 * on the driver's own buffer. Otherwise, and for the service thread, the packet is copied. */
#include "transport/network/dialogue.h"

#include "base/allocate.h"
#include "base/report.h"

#include <stdlib.h>

void packets_discard(struct list *packets)
{
    for (struct link *link = packets->first, *next; link; link = next) {
        next = link->next;
        free(packet_of(link));
    }
    *packets = (struct list){0};
}

static struct packet *packet_copy(struct dialogue *dialogue, const void *bytes, size_t length)
{
    struct packet *packet = allocate_bytes(sizeof *packet + length);
    *packet = (struct packet){.dialogue = dialogue, .length = length};
    memcpy(packet->bytes, bytes, length);
    return packet;
}

static uint32_t number_of(struct link *link)
{
    return ((struct packet_header *)packet_of(link)->bytes)->number;
}

static struct reader messages_of(const uint8_t *bytes, size_t length)
{
    return (struct reader){.next = bytes + sizeof(struct packet_header),
                           .left = length - sizeof(struct packet_header)};
}

static COLD _Noreturn void report_damage(const struct dialogue *dialogue)
{
    char who[2 * CONTACT_HOST_BYTES];
    contact_describe(dialogue->contact.name, dialogue->host, who, sizeof who);
    report_fatal("%s sent damaged data by %s", who, dialogue->network->transport->name);
}

/* A message's bytes are only copied, so they may stay where they are. A window's are computed on.
 */
static NEVER_INLINE void run_unaligned(struct network *network, struct peer *from,
                                       struct am_prefix prefix, const uint8_t *header)
{
    uint64_t aligned_header[AM_HEADER_LIMIT / 8];
    struct payload payload = {.bytes = header + prefix.header_length, .length = prefix.length};
    bool carries_message = prefix.handler == HANDLER_EAGER || prefix.handler == HANDLER_RTS ||
                           prefix.handler == HANDLER_DATA;
    copy_bytes(aligned_header, header, prefix.header_length, COPY_PLAIN);
    if (!carries_message && prefix.length) {
        if (prefix.length > network->aligned_size)
            network->aligned =
                reallocate(network->aligned, network->aligned_size = prefix.length, 1);
        payload.bytes = memcpy(network->aligned, payload.bytes, payload.length);
    }
    am_handlers[prefix.handler](from, aligned_header, payload);
}

ALWAYS_INLINE void run_handlers(struct dialogue *dialogue, struct reader reader, bool is_new)
{
    struct peer *from = contact_peer(&dialogue->contact);
    while (reader.left) {
        struct am_prefix prefix;
        const uint8_t *header = am_read(&reader, &prefix);
        if (UNLIKELY(!header || !am_handlers[prefix.handler]))
            report_damage(dialogue);
        if (is_new)
            contact_note_arrival(&dialogue->contact, prefix.handler);
        if (is_new && (uintptr_t)header % 8)
            run_unaligned(dialogue->network, from, prefix, header);
        else
            am_handlers[prefix.handler](
                from, header,
                (struct payload){.bytes = header + prefix.header_length, .length = prefix.length});
    }
}

static void keep_for_poll(struct packet *packet)
{
    struct dialogue *dialogue = packet->dialogue;
    struct reader reader = messages_of(packet->bytes, packet->length);
    for (struct am_prefix prefix; am_read(&reader, &prefix);)
        contact_note_arrival(&dialogue->contact, prefix.handler);
    dialogue->received++;
    list_append(&dialogue->network->arrived, &packet->link);
}

static NEVER_INLINE void keep_in_order(struct packet *packet)
{
    struct dialogue *dialogue = packet->dialogue;
    struct list *early = &dialogue->early;
    struct link *link = &packet->link, *before = early->last;
    while (before && (int32_t)(number_of(link) - number_of(before)) < 0)
        before = before->previous;
    link->previous = before;
    link->next = before ? before->next : early->first;
    *(before ? &before->next : &early->first) = link;
    *(link->next ? &link->next->previous : &early->last) = link;

    while ((link = early->first) && number_of(link) == dialogue->received) {
        list_remove(early, link);
        keep_for_poll(packet_of(link));
    }
}

void network_receive(struct network *network, const void *bytes, size_t length)
{
    struct packet_header header;
    if (UNLIKELY(length < sizeof header))
        return;
    memcpy(&header, bytes, sizeof header);
    struct dialogue *dialogue = network_sender(network, &header);
    if (UNLIKELY(!dialogue)) {
        if (header.place == PLACE_OF_NOTICES && length >= sizeof(struct notice))
            list_append(&network->notices, &packet_copy(NULL, bytes, length)->link);
        return;
    }
    dialogue->silent_checks = 0;
    if (UNLIKELY(header.number != dialogue->received || dialogue->early.first ||
                 !network->may_announce || network->arrived.first)) {
        keep_in_order(packet_copy(dialogue, bytes, length));
        return;
    }
    dialogue->received++;
    network->may_announce = false;
    network_unlock(network);
    run_handlers(dialogue, messages_of(bytes, length), true);
    network_lock(network);
    network->may_announce = network->has_announced = true;
}

void network_announce(struct network *network)
{
    struct list arrived = network->arrived, finished = network->finished;
    network->arrived = network->finished = (struct list){0};
    network->has_announced = true;
    network_unlock(network);
    LIST_FOR_EACH (link, &arrived) {
        struct packet *packet = packet_of(link);
        run_handlers(packet->dialogue, messages_of(packet->bytes, packet->length), false);
    }
    packets_discard(&arrived);
    for (struct link *link = finished.first, *next; link; link = next) {
        next = link->next;
        struct transfer *transfer = transfer_of(link);
        transfer->finished(transfer, !transfer_state(transfer)->failed);
    }
    network_lock(network);
}
