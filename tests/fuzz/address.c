/* Addresses and their parts, networks' packets, and the names of ports. The first byte picks one.
 */
#include "fuzz.h"
#include "runtime/port.h"
#include "transport/network/packet.h"
#include "transport/network/ports.h"
#include "transport/ofi/wire.h"

#include <regex.h>

static void try_tcp(const uint8_t *bytes, size_t length)
{
    struct ways ways;
    uint8_t again[TCP_ADDRESS_LIMIT];
    if (ways_decode(bytes, length, &ways))
        return;
    /* An IPv4 address has a long form too, which is never written. */
    size_t shortest = ways_encode(&ways, again);
    REQUIRE(shortest < length || (shortest == length && memcmp(again, bytes, length) == 0));
    struct ways own, ranked = ways;
    REQUIRE(!ways_decode(again, shortest, &own) && own.count == ways.count);
    own.count /= 2;
    ways_rank(&ranked, &own, length % 2);
    REQUIRE(ranked.count > 0 && ranked.count <= ways.count);
    for (const struct way *way = ranked.way; way < ranked.way + ranked.count; way++) {
        char text[WAY_TEXT_BYTES];
        union socket_address place;
        way_describe(way, text);
        REQUIRE(strtol(strrchr(text, ':') + 1, NULL, 10) == way->number);
        way_to_socket_address(way, &place);
        struct way back = way_from_socket_address(&place.any);
        REQUIRE(back.number == way->number && ways_find(&ways, &back.ip));
        REQUIRE(!way_adds_bandwidth(way, &ways, 0));
    }
}

static void try_ofi(const uint8_t *bytes, size_t length)
{
    static const struct ofi_address own = {0, 3, {{.ip = 1}, {.network = 1}, {.network = 1}}};
    struct ofi_address address;
    uint8_t again[OFI_ADDRESS_LIMIT];
    if (ofi_address_decode(bytes, length, &address))
        return;
    REQUIRE(ofi_address_encode(&address, again) == length && memcmp(again, bytes, length) == 0);
    int partners[OFI_RAIL_LIMIT];
    unsigned taken = 0;
    ofi_address_pair(&own, &address, length % 2, partners);
    for (int rail = 0; rail < OFI_RAIL_LIMIT; rail++) {
        if (partners[rail] < 0)
            continue;
        REQUIRE(rail < own.count && partners[rail] < address.count);
        REQUIRE(!(taken & 1U << partners[rail]));
        taken |= 1U << partners[rail];
    }
    REQUIRE(taken);
}

static void try_whole(const uint8_t *bytes, size_t length)
{
    struct address address = {.length = length};
    memcpy(address.bytes, bytes, smaller(length, sizeof address.bytes));
    for (int number = 0; number <= UINT8_MAX; number += number < 4 ? 1 : 59) {
        size_t size = 0, size_again = 0;
        const uint8_t *part = address_part(&address, number, &size);
        if (!part)
            continue;
        REQUIRE(!address_fault(&address) && part + size <= address.bytes + length);
        struct address again;
        address_start(&again);
        REQUIRE(address_append(&again, number, part, size));
        const uint8_t *part_again = address_part(&again, number, &size_again);
        REQUIRE(part_again && size_again == size && memcmp(part_again, part, size) == 0);
        try_tcp(part, size);
        try_ofi(part, size);
    }
}

static void try_packet(const uint8_t *bytes, size_t length)
{
    struct reader reader = {.next = bytes, .left = length};
    struct am_prefix prefix;
    for (const uint8_t *header; (header = am_read(&reader, &prefix));) {
        REQUIRE(prefix.handler < HANDLER_COUNT && (header - bytes) % 8 == 0);
        REQUIRE(header + prefix.header_length + prefix.length <= reader.next);
        REQUIRE(reader.next + reader.left == bytes + length && reader.left < length);
    }
}

/* No port is open, so a name is either refused or found to be closed. */
static void try_port_name(const uint8_t *bytes, size_t length)
{
    static regex_t form;
    if (!form.re_nsub)
        REQUIRE(!regcomp(&form,
                         "^[ \t\r\n]*weft:[^:]*:[0-9a-f]{64}(,[0-9a-fA-F.:]+/([1-9][0-9]{0,3}|"
                         "[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))*"
                         "([ \t\r\n]|$)",
                         REG_EXTENDED));
    char *name = text_of(bytes, length);
    REQUIRE(port_close(name) == MPI_ERR_PORT);
    if (!strstr(failure_take_explanation(), "no MPI_Open_port"))
        REQUIRE(regexec(&form, name, 0, NULL, 0) == 0);
    free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static void (*const tries[])(const uint8_t *, size_t) = {try_whole, try_tcp, try_ofi,
                                                             try_packet, try_port_name};
    if (length)
        tries[*bytes % COUNT_OF(tries)](bytes + 1, length - 1);
    return 0;
}
