/* What the networks of network.h carry. A packet holds active messages, or one notice. Numbers are
 * in the byte order that all hosts share. */
#pragma once

#include "transport/network/contact.h"

#define PLACE_OF_NOTICES UINT32_MAX

struct packet_header {
    uint64_t pass;
    uint32_t place;  /* of the sender in the receiver's table, or PLACE_OF_NOTICES */
    uint32_t number; /* how many packets of active messages went before: a fabric may reorder */
};

/* Precedes an active message's header and payload. The next one is 8-byte aligned. */
struct am_prefix {
    uint16_t handler, header_length;
    uint32_t length;
};

enum {
    PACKET_HEAD_LIMIT = sizeof(struct packet_header) + sizeof(struct am_prefix) + AM_HEADER_LIMIT
};

enum notice_flag {
    NOTICE_WANTS_ANSWER = 1, /* once the packets that went before it have arrived */
    NOTICE_GOODBYE = 2,      /* the sender closes in good order */
    NOTICE_FAREWELL = 4,     /* answers a goodbye */
};

/* Serves as greeting, heartbeat and receipt. Until its sender has heard from the receiver, the
 * sender's address follows it. */
struct notice {
    struct packet_header header;
    uint64_t job;
    int32_t rank;
    uint32_t flags;
    uint64_t pass; /* these two are for packets to the sender */
    uint32_t place;
    uint32_t received;
    char host[CONTACT_HOST_BYTES];
};

static inline size_t am_size(size_t header_length, size_t length)
{
    return sizeof(struct am_prefix) + header_length + (length + 7) / 8 * 8;
}

/* Steps over the next active message of a packet, and gives its header. NULL if no peer would send
 * such bytes. */
static inline const uint8_t *am_read(struct reader *reader, struct am_prefix *prefix)
{
    if (UNLIKELY(reader->left < sizeof *prefix))
        return NULL;
    memcpy(prefix, reader->next, sizeof *prefix);
    if (UNLIKELY(prefix->handler >= HANDLER_COUNT || prefix->header_length % 8 ||
                 prefix->header_length > AM_HEADER_LIMIT ||
                 (size_t)prefix->header_length + prefix->length > reader->left - sizeof *prefix))
        return NULL;
    const uint8_t *header = reader->next + sizeof *prefix;
    size_t size = smaller(am_size(prefix->header_length, prefix->length), reader->left);
    reader->next += size;
    reader->left -= size;
    return header;
}

/* A packet on the heap: one that waits for its turn, for a poll or for room in the network. */
struct packet {
    struct link link;
    struct dialogue *dialogue;
    uint32_t length, capacity;
    _Alignas(8) uint8_t bytes[];
};

static inline struct packet *packet_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct packet, link) : NULL;
}
