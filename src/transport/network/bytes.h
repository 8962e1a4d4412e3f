/* Writing and reading what crosses a network: numbers are little-endian, and no access passes the
 * end. A cursor that runs out is marked and then does nothing, so callers check once, at the end.
 */
#pragma once

#include "base/compiler.h"

#include <endian.h>
#include <string.h>

struct writer {
    uint8_t *next;
    size_t left;
    bool overran;
};

struct reader {
    const uint8_t *next;
    size_t left;
    bool overran;
};

static inline void write_bytes(struct writer *writer, const void *bytes, size_t length)
{
    writer->overran |= length > writer->left;
    if (writer->overran)
        return;
    memcpy(writer->next, bytes, length);
    writer->next += length;
    writer->left -= length;
}

static inline void write_number(struct writer *writer, uint64_t number, size_t width)
{
    number = htole64(number);
    write_bytes(writer, &number, width);
}

/* Gives zeroes once it has run out. */
static inline void read_bytes(struct reader *reader, void *bytes, size_t length)
{
    reader->overran |= length > reader->left;
    if (reader->overran) {
        memset(bytes, 0, length);
        return;
    }
    memcpy(bytes, reader->next, length);
    reader->next += length;
    reader->left -= length;
}

static inline uint64_t read_number(struct reader *reader, size_t width)
{
    uint64_t number = 0;
    read_bytes(reader, &number, width);
    return le64toh(number);
}
