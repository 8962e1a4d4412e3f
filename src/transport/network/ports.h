/* The network interfaces of a process, and the order in which to try a peer's. */
#pragma once

#include "base/compiler.h"

#include <netinet/in.h>

enum { WAY_LIMIT = 16, WAY_TEXT_BYTES = 56, TCP_ADDRESS_LIMIT = 2 + WAY_LIMIT * 26 };

/* One way to connect to a port: an IP address and the number that is listened on there. */
struct way {
    struct in6_addr ip; /* an IPv4 address is mapped, as ::ffff:a.b.c.d */
    uint16_t number;
    uint8_t prefix;   /* leading bits of `ip` that name the subnet */
    uint8_t port;     /* equal for the ways of one interface, and below WAY_LIMIT */
    uint8_t priority; /* among the ways of a port, the highest goes first */
    uint32_t megabits;
};

struct ways {
    int count;
    struct way way[WAY_LIMIT];
};

/* Lists loopback and, unless `loopback_only`, each address that the settings allow. Their numbers
 * are zero. NULL, or why there is nothing to use. */
const char *ways_discover(struct ways *ways, bool loopback_only);

/* Whether a list as in WEFT_TCP_INCLUDE names the interface or a subnet that holds the address. */
enum listing { NOT_LISTED, LISTED, LIST_MALFORMED };
enum listing ways_listed(const char *list, const char *interface, const struct in6_addr *ip);

size_t ways_encode(const struct ways *ways, uint8_t address[static TCP_ADDRESS_LIMIT]);
/* NULL, or what is wrong with the address. */
const char *ways_decode(const uint8_t *address, size_t length, struct ways *ways);

/* Drops the peer's ways that cannot lead to it from here, and sorts the rest, best first. */
void ways_rank(struct ways *theirs, const struct ways *own, bool same_host);

/* Whether a further rail by this way would add to a first one of `megabits`. */
bool way_adds_bandwidth(const struct way *way, const struct ways *own, uint32_t megabits);

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

socklen_t way_to_socket_address(const struct way *way, union socket_address *address);
/* Fills in only the IP address and the number. */
struct way way_from_socket_address(const struct sockaddr *address);

/* The way with that IP address, or NULL. */
const struct way *ways_find(const struct ways *ways, const struct in6_addr *ip);

void way_describe(const struct way *way, char text[static WAY_TEXT_BYTES]);
