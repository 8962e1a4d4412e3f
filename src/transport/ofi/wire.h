/* The ofi transport's address, as it crosses the network. */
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
