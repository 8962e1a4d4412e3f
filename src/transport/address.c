#include "transport/address.h"

#include <string.h>

enum { PART_PREFIX = 3 };

void address_start(struct address *address)
{
    address->bytes[0] = ADDRESS_VERSION;
    address->length = 1;
}

size_t address_room(const struct address *address)
{
    return larger(0, JOB_ADDRESS_LIMIT - (int64_t)address->length - PART_PREFIX -
                         (PART_PREFIX + JOB_SECRET_BYTES));
}

bool address_append(struct address *address, uint8_t number, const void *part, size_t length)
{
    if (address->length + PART_PREFIX + length > sizeof address->bytes)
        return false;
    uint8_t *end = address->bytes + address->length;
    end[0] = number;
    end[1] = (uint8_t)(length >> 8);
    end[2] = (uint8_t)length;
    memcpy(end + PART_PREFIX, part, length);
    address->length += PART_PREFIX + length;
    return true;
}

/* Where the part at `offset` ends, which is past the address if it is cut short. */
static size_t part_end(const struct address *address, size_t offset)
{
    if (offset + PART_PREFIX > address->length)
        return SIZE_MAX;
    return offset + PART_PREFIX + ((size_t)address->bytes[offset + 1] << 8) +
           address->bytes[offset + 2];
}

const char *address_fault(const struct address *address)
{
    if (address->length == 0)
        return "its address is empty";
    if (address->length > sizeof address->bytes)
        return "its address is too long";
    if (address->bytes[0] != ADDRESS_VERSION)
        return "its address comes from another version of Weft; use one version on all hosts";
    size_t offset = 1;
    while (offset < address->length)
        offset = part_end(address, offset);
    return offset == address->length ? NULL : "its address is cut short";
}

const uint8_t *address_part(const struct address *address, uint8_t number, size_t *length)
{
    if (address_fault(address))
        return NULL;
    for (size_t offset = 1; offset < address->length; offset = part_end(address, offset)) {
        if (address->bytes[offset] == number) {
            *length = part_end(address, offset) - offset - PART_PREFIX;
            return address->bytes + offset + PART_PREFIX;
        }
    }
    return NULL;
}
