#include "transport/ofi/wire.h"

enum { FORMAT_VERSION = 1 };

size_t ofi_address_encode(const struct ofi_address *address,
                          uint8_t bytes[static OFI_ADDRESS_LIMIT])
{
    struct writer writer = {.next = bytes, .left = OFI_ADDRESS_LIMIT};
    write_number(&writer, FORMAT_VERSION, 1);
    write_number(&writer, address->provider, 4);
    write_number(&writer, (uint64_t)address->count, 1);
    for (int i = 0; i < address->count; i++) {
        const struct endpoint_name *name = &address->endpoints[i];
        write_number(&writer, name->network, 4);
        write_number(&writer, name->ip, 4);
        write_number(&writer, name->length, 1);
        write_bytes(&writer, name->bytes, name->length);
    }
    return OFI_ADDRESS_LIMIT - writer.left;
}

static bool read_endpoint_name(struct reader *reader, struct endpoint_name *name)
{
    name->network = (uint32_t)read_number(reader, 4);
    name->ip = (uint32_t)read_number(reader, 4);
    name->length = read_number(reader, 1);
    if (!name->length || name->length > ENDPOINT_NAME_LIMIT)
        return false;
    read_bytes(reader, name->bytes, name->length);
    return true;
}

const char *ofi_address_decode(const uint8_t *bytes, size_t length, struct ofi_address *address)
{
    struct reader reader = {.next = bytes, .left = length};
    if (read_number(&reader, 1) != FORMAT_VERSION && !reader.overran)
        return "its address is from another version of Weft";
    *address = (struct ofi_address){.provider = (uint32_t)read_number(&reader, 4)};
    address->count = (int)read_number(&reader, 1);
    bool sound = address->count <= OFI_RAIL_LIMIT;
    for (int i = 0; sound && i < address->count; i++)
        sound = read_endpoint_name(&reader, &address->endpoints[i]);
    if (!sound || reader.overran || reader.left)
        return "its address is damaged";
    return address->count ? NULL : "it has no endpoint";
}

void ofi_address_pair(const struct ofi_address *own, const struct ofi_address *theirs,
                      bool same_host, int partners[static OFI_RAIL_LIMIT])
{
    unsigned taken = 0;
    for (int rail = 0; rail < OFI_RAIL_LIMIT; rail++) {
        partners[rail] = -1;
        bool is_wanted = rail < own->count && !(own->endpoints[rail].is_spare && taken);
        for (int other = 0; is_wanted && other < theirs->count; other++) {
            const struct endpoint_name *mine = &own->endpoints[rail];
            const struct endpoint_name *candidate = &theirs->endpoints[other];
            /* A bridge for containers has the same address on every host. */
            bool leads_back = !same_host && mine->ip && mine->ip == candidate->ip;
            if (!(taken & 1U << other) && mine->network == candidate->network && !leads_back) {
                partners[rail] = other;
                taken |= 1U << other;
                break;
            }
        }
    }
    if (!taken) /* there may be a router between the two */
        partners[0] = 0;
}
