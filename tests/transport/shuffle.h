/* Makes a network's driver hold packets back, so that later ones overtake them. Notices only
 * overtake, since their receiver may close without waiting for them. */
#pragma once

#include "random.h"
#include "transport/network/network.h"

static struct driver orderly, shuffling;
static atomic_int shuffle_overtakings;

static struct {
    struct dialogue *to; /* NULL if none is held */
    size_t length;
    int drives;
    _Alignas(8) uint8_t bytes[64 << 10];
} held_packet;

static void release_held_packet(void)
{
    if (held_packet.to &&
        (held_packet.to->is_over ||
         orderly.post(held_packet.to, held_packet.bytes, held_packet.length, NULL, 0)))
        held_packet.to = NULL;
}

static bool post_shuffled(struct dialogue *dialogue, const void *head, size_t head_length,
                          const void *body, size_t body_length)
{
    static uint64_t state;
    bool is_notice = ((const struct packet_header *)head)->place == PLACE_OF_NOTICES;
    if (is_notice || held_packet.to || random_below(&state, 3)) {
        shuffle_overtakings += held_packet.to == dialogue;
        return orderly.post(dialogue, head, head_length, body, body_length);
    }
    held_packet.to = dialogue;
    held_packet.length = head_length + body_length;
    held_packet.drives = 0;
    memcpy(held_packet.bytes, head, head_length);
    copy_bytes(held_packet.bytes + head_length, body, body_length, COPY_PLAIN);
    return true;
}

static bool drive_shuffled(void)
{
    if (++held_packet.drives > 2)
        release_held_packet();
    return orderly.drive() || held_packet.to;
}

static bool is_drained_shuffled(void)
{
    return !held_packet.to && orderly.is_drained();
}

static void shuffle_packets_to(struct peer *peer)
{
    peer_transport(peer);
    struct network *network = ((struct dialogue *)peer->link)->network;
    network_lock(network);
    shuffling = orderly = *network->driver;
    shuffling.post = post_shuffled;
    shuffling.drive = drive_shuffled;
    shuffling.is_drained = is_drained_shuffled;
    network->driver = &shuffling;
    network_unlock(network);
}
