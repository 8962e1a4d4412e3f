#include "transport/network/ports.h"

#include "base/report.h"
#include "base/settings.h"
#include "transport/network/bytes.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FORMAT_VERSION = 1,
    IP_BITS = 128,
    IPV4_AT = 12, /* the byte where a mapped address starts */
    UNKNOWN_MEGABITS = 10000,
    SLOWEST_USEFUL_RAIL = 4, /* times slower than the first; it would hold up the last chunk */
};

static bool is_ipv4(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_V4MAPPED(ip);
}

static bool is_loopback(const struct in6_addr *ip)
{
    return is_ipv4(ip) ? ip->s6_addr[IPV4_AT] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

static struct in6_addr mapped(struct in_addr ipv4)
{
    struct in6_addr ip = {.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};
    memcpy(&ip.s6_addr[IPV4_AT], &ipv4, sizeof ipv4);
    return ip;
}

static bool share_prefix(const struct in6_addr *a, const struct in6_addr *b, int bits)
{
    if (is_ipv4(a) != is_ipv4(b) || memcmp(a, b, (size_t)bits / 8) != 0)
        return false;
    return bits % 8 == 0 || (a->s6_addr[bits / 8] ^ b->s6_addr[bits / 8]) >> (8 - bits % 8) == 0;
}

socklen_t way_to_socket_address(const struct way *way, union socket_address *address)
{
    if (is_ipv4(&way->ip)) {
        address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(way->number)};
        memcpy(&address->v4.sin_addr, &way->ip.s6_addr[IPV4_AT], sizeof address->v4.sin_addr);
        return sizeof address->v4;
    }
    address->v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(way->number), .sin6_addr = way->ip};
    return sizeof address->v6;
}

struct way way_from_socket_address(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        return (struct way){.ip = mapped(v4->sin_addr), .number = ntohs(v4->sin_port)};
    }
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    return (struct way){.ip = v6->sin6_addr, .number = ntohs(v6->sin6_port)};
}

const struct way *ways_find(const struct ways *ways, const struct in6_addr *ip)
{
    for (int i = 0; i < ways->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&ways->way[i].ip, ip))
            return &ways->way[i];
    return NULL;
}

void way_describe(const struct way *way, char text[static WAY_TEXT_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    if (is_ipv4(&way->ip))
        snprintf(text, WAY_TEXT_BYTES, "%s:%u",
                 inet_ntop(AF_INET, &way->ip.s6_addr[IPV4_AT], ip, sizeof ip), way->number);
    else
        snprintf(text, WAY_TEXT_BYTES, "[%s]:%u", inet_ntop(AF_INET6, &way->ip, ip, sizeof ip),
                 way->number);
}

/* The settings' lists. */

static enum listing item_lists(char *item, const char *interface, const struct in6_addr *ip)
{
    char *slash = strchr(item, '/');
    if (slash)
        *slash = '\0';
    struct in_addr ipv4;
    struct in6_addr subnet;
    long width = IP_BITS;
    if (inet_pton(AF_INET, item, &ipv4) == 1) {
        subnet = mapped(ipv4);
        width = 32;
    } else if (inet_pton(AF_INET6, item, &subnet) != 1) {
        return slash ? LIST_MALFORMED : fnmatch(item, interface, 0) ? NOT_LISTED : LISTED;
    }
    long bits = width;
    if (slash) {
        char *end;
        bits = strtol(slash + 1, &end, 10);
        if (end == slash + 1 || *end || bits < 0 || bits > width)
            return LIST_MALFORMED;
    }
    return share_prefix(&subnet, ip, (int)(IP_BITS - width + bits)) ? LISTED : NOT_LISTED;
}

enum listing ways_listed(const char *list, const char *interface, const struct in6_addr *ip)
{
    static const char separators[] = ", \t\r\n";
    enum listing answer = NOT_LISTED;
    while (*(list += strspn(list, separators))) {
        char item[WAY_TEXT_BYTES];
        size_t length = strcspn(list, separators);
        if (length >= sizeof item)
            return LIST_MALFORMED;
        memcpy(item, list, length);
        item[length] = '\0';
        answer = larger(answer, item_lists(item, interface, ip));
        list += length;
    }
    return answer;
}

static bool is_allowed(const char *interface, const struct in6_addr *ip)
{
    return (!*settings.tcp_include || ways_listed(settings.tcp_include, interface, ip) == LISTED) &&
           ways_listed(settings.tcp_exclude, interface, ip) == NOT_LISTED;
}

/* Discovery. */

static uint32_t megabits_of(const char *interface)
{
    char text[64];
    snprintf(text, sizeof text, "/sys/class/net/%.*s/speed", (int)strcspn(interface, ":"),
             interface);
    FILE *file = fopen(text, "re");
    long megabits = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    if (file)
        fclose(file);
    return megabits > 0 ? (uint32_t)megabits : UNKNOWN_MEGABITS;
}

static bool way_of(const struct ifaddrs *entry, struct way *way)
{
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_RUNNING))
        return false;
    *way = way_from_socket_address(entry->ifa_addr);
    struct way mask = way_from_socket_address(entry->ifa_netmask);
    way->prefix = family == AF_INET ? 8 * IPV4_AT : 0;
    for (int i = way->prefix / 8; i < IP_BITS / 8; i++)
        way->prefix += __builtin_popcount(mask.ip.s6_addr[i]);
    way->priority = family == AF_INET;       /* its headers are shorter */
    return !IN6_IS_ADDR_LINKLOCAL(&way->ip); /* such an address needs the caller's scope */
}

const char *ways_discover(struct ways *ways, bool loopback_only)
{
    if (ways_listed(settings.tcp_include, "", &in6addr_any) == LIST_MALFORMED ||
        ways_listed(settings.tcp_exclude, "", &in6addr_any) == LIST_MALFORMED)
        return "WEFT_TCP_INCLUDE and WEFT_TCP_EXCLUDE take interfaces and subnets, as in "
               "eth0,ib*,10.1.0.0/16";
    struct ifaddrs *entries;
    if (getifaddrs(&entries))
        return explain_errno("the kernel does not list the network interfaces", "Check ulimit -a");

    const char *interfaces[WAY_LIMIT];
    bool any_allowed = loopback_only, has_loopback = false;
    ways->count = 0;
    for (struct ifaddrs *entry = entries; entry && ways->count < WAY_LIMIT;
         entry = entry->ifa_next) {
        struct way way;
        if (!way_of(entry, &way))
            continue;
        bool allowed = !loopback_only && is_allowed(entry->ifa_name, &way.ip);
        any_allowed |= allowed;
        if (is_loopback(&way.ip) ? has_loopback : !allowed)
            continue;
        has_loopback |= is_loopback(&way.ip);
        way.megabits = megabits_of(entry->ifa_name);
        interfaces[ways->count] = entry->ifa_name;
        while (strcmp(interfaces[way.port], entry->ifa_name) != 0)
            way.port++;
        ways->way[ways->count++] = way;
    }
    freeifaddrs(entries);
    if (!ways->count)
        return "no network interface is up";
    return any_allowed ? NULL
                       : "WEFT_TCP_INCLUDE and WEFT_TCP_EXCLUDE leave no interface that is up";
}

/* The published form. */

size_t ways_encode(const struct ways *ways, uint8_t address[static TCP_ADDRESS_LIMIT])
{
    struct writer writer = {.next = address, .left = TCP_ADDRESS_LIMIT};
    write_number(&writer, FORMAT_VERSION, 1);
    write_number(&writer, (uint64_t)ways->count, 1);
    for (const struct way *way = ways->way; way < ways->way + ways->count; way++) {
        size_t skipped = is_ipv4(&way->ip) ? IPV4_AT : 0;
        write_number(&writer, skipped ? 4 : 6, 1);
        write_bytes(&writer, &way->ip.s6_addr[skipped], sizeof way->ip - skipped);
        write_number(&writer, way->number, 2);
        write_number(&writer, way->prefix, 1);
        write_number(&writer, way->port, 1);
        write_number(&writer, way->priority, 1);
        write_number(&writer, way->megabits, 4);
    }
    return TCP_ADDRESS_LIMIT - writer.left;
}

static bool read_way(struct reader *reader, struct way *way)
{
    uint64_t version = read_number(reader, 1);
    size_t skipped = version == 4 ? IPV4_AT : 0;
    way->ip = mapped((struct in_addr){0});
    read_bytes(reader, &way->ip.s6_addr[skipped], sizeof way->ip - skipped);
    way->number = (uint16_t)read_number(reader, 2);
    way->prefix = (uint8_t)read_number(reader, 1);
    way->port = (uint8_t)read_number(reader, 1);
    way->priority = (uint8_t)read_number(reader, 1);
    way->megabits = (uint32_t)read_number(reader, 4);
    return (version == 4 || version == 6) && way->number && way->prefix <= IP_BITS &&
           way->port < WAY_LIMIT;
}

const char *ways_decode(const uint8_t *address, size_t length, struct ways *ways)
{
    struct reader reader = {.next = address, .left = length};
    if (read_number(&reader, 1) != FORMAT_VERSION && !reader.overran)
        return "its address is from another version of Weft";
    ways->count = (int)read_number(&reader, 1);
    bool sound = ways->count <= WAY_LIMIT;
    for (int i = 0; sound && i < ways->count; i++)
        sound = read_way(&reader, &ways->way[i]);
    if (!sound || reader.overran || reader.left)
        return "its address is damaged";
    return ways->count ? NULL : "it listens on no interface";
}

/* Choosing among a peer's ways. */

enum prospect {
    PROSPECT_DOUBTFUL, /* this host has the same address, as with a bridge for containers */
    PROSPECT_ROUTED,
    PROSPECT_DIRECT,
};

static enum prospect prospect_of(const struct way *way, const struct ways *own)
{
    if (ways_find(own, &way->ip))
        return PROSPECT_DOUBTFUL;
    for (int i = 0; i < own->count; i++)
        if (share_prefix(&own->way[i].ip, &way->ip, own->way[i].prefix))
            return PROSPECT_DIRECT;
    return PROSPECT_ROUTED;
}

static uint64_t merit_of(const struct way *way, const struct ways *own)
{
    return (uint64_t)prospect_of(way, own) << 40 | (uint64_t)way->megabits << 8 | way->priority;
}

void ways_rank(struct ways *theirs, const struct ways *own, bool same_host)
{
    int loopbacks = 0;
    for (int i = 0; i < theirs->count; i++)
        loopbacks += is_loopback(&theirs->way[i].ip);
    bool by_loopback = loopbacks && (same_host || loopbacks == theirs->count);

    int kept = 0;
    for (int i = 0; i < theirs->count; i++) {
        struct way way = theirs->way[i];
        if (is_loopback(&way.ip) != by_loopback)
            continue;
        int at = kept++;
        for (; at && merit_of(&theirs->way[at - 1], own) < merit_of(&way, own); at--)
            theirs->way[at] = theirs->way[at - 1];
        theirs->way[at] = way;
    }
    theirs->count = kept;
}

bool way_adds_bandwidth(const struct way *way, const struct ways *own, uint32_t megabits)
{
    return prospect_of(way, own) == PROSPECT_DIRECT &&
           way->megabits >= megabits / SLOWEST_USEFUL_RAIL;
}
