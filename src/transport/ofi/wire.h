/* The ofi transport's address and messages, as they cross the network. */
#pragma once

#include "transport/network/contact.h"

enum {
    OFI_RAIL_LIMIT = 4,
    ENDPOINT_NAME_LIMIT = 64,
    OFI_ADDRESS_LIMIT = 6 + OFI_RAIL_LIMIT * (9 + ENDPOINT_NAME_LIMIT),
};

struct endpoint_name {
    uint32_t network; /* a digest of its fabric's name and its subnet */
    uint32_t ip;      /* a digest of its IP address, or 0 if it has none */
    bool is_spare;    /* far from its process, and only for peers that no other reaches; not sent */
    size_t length;
    _Alignas(8) uint8_t bytes[ENDPOINT_NAME_LIMIT + 1]; /* zeroes after the name */
};

struct ofi_address {
    uint32_t provider; /* a digest of its name */
    int count;
    struct endpoint_name endpoints[OFI_RAIL_LIMIT];
};

size_t ofi_address_encode(const struct ofi_address *address,
                          uint8_t bytes[static OFI_ADDRESS_LIMIT]);
/* NULL, or what is wrong with it. */
const char *ofi_address_decode(const uint8_t *bytes, size_t length, struct ofi_address *address);

/* Sets, for each own rail, the peer's rail that it talks to, or -1. At least one is set. */
void ofi_address_pair(const struct ofi_address *own, const struct ofi_address *theirs,
                      bool same_host, int partners[static OFI_RAIL_LIMIT]);

/* Messages may overtake each other, so active messages and the goodbye are numbered, from 1. The
 * first greeting counts as number 0. */
enum envelope_kind {
    ENVELOPE_AM = 1,
    ENVELOPE_GREETING, /* a pass for answers, a host's name and an address; repeated as a heartbeat
                        */
    ENVELOPE_GOODBYE,  /* the sender ends in good order */
    ENVELOPE_FAREWELL, /* everything up to the goodbye has arrived */
};

enum { ENVELOPE_BYTES = 32, GREETING_FIXED_BYTES = 8 + CONTACT_HOST_BYTES };

/* Starts every message. An active message's header and payload follow. */
struct ofi_header {
    struct peer_name from;
    uint32_t number;
    uint64_t pass;
    enum envelope_kind kind;
    enum handler_number handler;
    size_t header_length;
};

static inline void envelope_encode(const struct ofi_header *envelope, uint8_t *bytes)
{
    struct writer writer = {.next = bytes, .left = ENVELOPE_BYTES};
    write_name(&writer, envelope->from);
    write_number(&writer, envelope->number, 4);
    write_number(&writer, envelope->pass, 8);
    write_number(&writer, envelope->kind, 2);
    write_number(&writer, envelope->handler, 2);
    write_number(&writer, envelope->header_length, 4);
}

/* False if no peer would send this message of `length` bytes. */
bool envelope_decode(const uint8_t *bytes, size_t length, struct ofi_header *envelope);

/* What messages from one process to another must show. `secret` is that of the receiver's job. */
uint64_t envelope_pass(const uint8_t secret[static JOB_SECRET_BYTES], struct peer_name from,
                       struct peer_name to);
