/* An active message goes to the driver from where it lies. It is copied only to wait: for the
 * peer's greeting, for room, or for the rest of a burst, which then shares its packet. */
#include "transport/network/dialogue.h"

#include "base/allocate.h"
#include "base/counters.h"

#include <stdlib.h>

enum {
    UNSENT_LIMIT = 128 << 10, /* with this much waiting, send answers RETRY */
    GATHERED_PAYLOAD = 1024,
    BURST_START = 3, /* a halo's few messages to one peer do not wait */
    BURST_GAP = 50 * MICROSECOND,
};

ALWAYS_INLINE bool post(struct dialogue *dialogue, const void *head, size_t head_length,
                        const void *body, size_t body_length)
{
    struct network *network = dialogue->network;
    if (UNLIKELY(!network->driver->post(dialogue, head, head_length, body, body_length))) {
        network->was_refused = true;
        return false;
    }
    counter_add(network->byte_counter, (int64_t)(head_length + body_length));
    return true;
}

bool dialogue_post(struct dialogue *dialogue, const void *head, size_t head_length,
                   const void *body, size_t body_length)
{
    return post(dialogue, head, head_length, body, body_length);
}

ALWAYS_INLINE bool post_numbered(struct dialogue *dialogue, struct packet_header *head,
                                 size_t head_length, const void *body, size_t body_length)
{
    *head = (struct packet_header){dialogue->pass_out, dialogue->place_there, dialogue->sent};
    if (!post(dialogue, head, head_length, body, body_length))
        return false;
    dialogue->sent++;
    return true;
}

static bool post_until(struct dialogue *dialogue, const struct link *kept)
{
    while (dialogue->unsent.first != kept) {
        struct packet *packet = packet_of(dialogue->unsent.first);
        if (!dialogue->has_greeted ||
            !post_numbered(dialogue, (struct packet_header *)packet->bytes, packet->length, NULL,
                           0))
            return false;
        list_remove(&dialogue->unsent, &packet->link);
        dialogue->unsent_bytes -= packet->capacity;
        free(packet);
    }
    return true;
}

bool dialogue_post_unsent(struct dialogue *dialogue)
{
    return post_until(dialogue, NULL);
}

/* Returns where the payload goes. */
ALWAYS_INLINE uint8_t *write_head(uint8_t *bytes, const struct active_message *am)
{
    struct am_prefix prefix = {am->handler, am->header_length, am->length};
    memcpy(bytes, &prefix, sizeof prefix);
    copy_bytes(bytes + sizeof prefix, am->header, am->header_length, COPY_PLAIN);
    return bytes + sizeof prefix + am->header_length;
}

ALWAYS_INLINE bool post_in_place(struct dialogue *dialogue, const struct active_message *am)
{
    struct {
        struct packet_header header;
        uint8_t rest[PACKET_HEAD_LIMIT - sizeof(struct packet_header)];
    } head;
    size_t length = (size_t)(write_head(head.rest, am) - (uint8_t *)&head);
    return post_numbered(dialogue, &head.header, length, am->payload, am->length);
}

static NEVER_INLINE struct packet *open_packet(struct dialogue *dialogue, size_t size)
{
    size_t capacity = larger(sizeof(struct packet_header) + size, LEAST_PACKET_LIMIT);
    post_until(dialogue, NULL);
    struct packet *packet = allocate_bytes(sizeof *packet + capacity);
    *packet = (struct packet){.length = sizeof(struct packet_header), .capacity = capacity};
    list_append(&dialogue->unsent, &packet->link);
    dialogue->unsent_bytes += capacity;
    return packet;
}

ALWAYS_INLINE void append(struct dialogue *dialogue, const struct active_message *am)
{
    size_t size = am_size(am->header_length, am->length);
    struct packet *packet = packet_of(dialogue->unsent.last);
    if (UNLIKELY(!packet || packet->length + size > packet->capacity))
        packet = open_packet(dialogue, size);
    uint8_t *bytes = packet->bytes + packet->length;
    packet->length += size;
    memset(bytes + size - 8, 0, 8); /* the padding */
    am_copy_payload(am, write_head(bytes, am), COPY_PLAIN);
}

/* A burst is a run of sends to one peer, with no poll and little time between them. */
ALWAYS_INLINE bool is_in_burst(struct dialogue *dialogue)
{
    if (dialogue->burst_poll != dialogue->network->polls) {
        dialogue->burst_poll = dialogue->network->polls;
        dialogue->burst = 0;
    }
    if (++dialogue->burst < BURST_START)
        return false;
    int64_t before = dialogue->burst_at;
    dialogue->burst_at = clock_nanoseconds();
    return dialogue->burst_at - before < BURST_GAP;
}

ALWAYS_INLINE enum outcome send_locked(struct dialogue *dialogue, struct active_message *am)
{
    if (UNLIKELY(dialogue->is_over))
        return OUTCOME_DONE;
    if (UNLIKELY(dialogue->unsent_bytes >= UNSENT_LIMIT))
        return OUTCOME_RETRY;
    am->length = smaller(am->length, dialogue->network->transport->whole_payload);
    contact_note_sending(&dialogue->contact, am->handler);

    bool is_behind = dialogue->unsent.first;
    bool may_wait = am->more_may_follow && am->length <= GATHERED_PAYLOAD &&
                    (is_behind || is_in_burst(dialogue));
    if (!may_wait && !is_behind && !am->fill && dialogue->has_greeted &&
        post_in_place(dialogue, am))
        return OUTCOME_DONE;
    append(dialogue, am);
    if (may_wait)
        atomic_store_explicit(&endpoint.holds_back, true, memory_order_relaxed);
    if ((may_wait || !post_until(dialogue, NULL)) && !dialogue->is_debtor)
        dialogue_owe(dialogue);
    return OUTCOME_DONE;
}

enum outcome network_send(struct peer *peer, struct active_message *am)
{
    struct dialogue *dialogue = peer->link;
    struct network *network = dialogue->network;
    network_lock(network);
    enum outcome outcome = send_locked(dialogue, am);
    network_unlock(network);
    return outcome;
}

ALWAYS_INLINE void write_short(uint8_t *bytes, struct short_header header, const void *payload,
                               size_t length)
{
    memcpy(bytes, &(struct am_prefix){HANDLER_EAGER, sizeof header, length},
           sizeof(struct am_prefix));
    memcpy(bytes + sizeof(struct am_prefix), &header, sizeof header);
    copy_bytes(bytes + sizeof(struct am_prefix) + sizeof header, payload, length, COPY_PLAIN);
}

/* The start of a burst, and all that is unusual, is left to send_locked(). */
static NEVER_INLINE bool send_short_alone(struct dialogue *dialogue, struct short_header header,
                                          const void *payload, size_t length, bool more_may_follow)
{
    struct network *network = dialogue->network;
    struct {
        struct packet_header header;
        uint8_t rest[sizeof(struct am_prefix) + sizeof header + SHORT_PAYLOAD];
    } packet;
    write_short(packet.rest, header, payload, length);
    bool is_sent =
        dialogue->has_greeted && !dialogue->is_over && !dialogue->unsent.first &&
        !(more_may_follow && is_in_burst(dialogue)) &&
        post_numbered(dialogue, &packet.header, sizeof packet - SHORT_PAYLOAD + length, NULL, 0);
    dialogue->contact.was_told &= !is_sent;
    network_unlock(network);
    return is_sent;
}

bool network_send_short(struct peer *peer, struct short_header header, const void *payload,
                        size_t length, bool more_may_follow)
{
    struct dialogue *dialogue = peer->link;
    struct network *network = dialogue->network;
    if (UNLIKELY(!network_try_lock(network)))
        return false;
    struct packet *packet = packet_of(dialogue->unsent.last);
    size_t size = am_size(sizeof header, length);
    if (!packet || !more_may_follow || packet->length + size > packet->capacity)
        return send_short_alone(dialogue, header, payload, length, more_may_follow);
    uint8_t *bytes = packet->bytes + packet->length;
    packet->length += size;
    dialogue->contact.was_told = false;
    atomic_store_explicit(&endpoint.holds_back, true, memory_order_relaxed);
    memset(bytes + size - 8, 0, 8);
    write_short(bytes, header, payload, length);
    network_unlock(network);
    return true;
}

COLD enum outcome dialogue_tell(struct dialogue *dialogue, struct active_message *am)
{
    return send_locked(dialogue, am);
}

size_t network_room(struct peer *peer)
{
    struct dialogue *dialogue = peer->link;
    network_lock(dialogue->network);
    int64_t room = UNSENT_LIMIT - (int64_t)dialogue->unsent_bytes;
    network_unlock(dialogue->network);
    return larger(0, room / 2); /* packets are not always full */
}
