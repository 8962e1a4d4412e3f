/* Elements in memory: what every layer sends, receives, reduces or copies. */
#pragma once

#include "datatype/datatype.h"
#include "hardware/copy.h"

struct buffer {
    void *address; /* may be MPI_BOTTOM */
    int64_t count;
    struct datatype *type;
};

ALWAYS_INLINE int64_t buffer_bytes(struct buffer buffer)
{
    return buffer.count * buffer.type->size;
}

ALWAYS_INLINE struct buffer buffer_of_bytes(const void *address, int64_t bytes)
{
    return (struct buffer){(void *)address, bytes, datatype_predefined(NUMBER_MPI_BYTE)};
}

/* The same as plain bytes if they lie in one run, so that the datatype may be freed. */
ALWAYS_INLINE struct buffer buffer_flat(const void *address, int64_t count, struct datatype *type)
{
    if (LIKELY(type->contiguous) || count * type->size == 0)
        return buffer_of_bytes(datatype_first_byte(type, address), count * type->size);
    return (struct buffer){(void *)address, count, type};
}

/* An address may be MPI_BOTTOM, hence no pointer arithmetic. */
ALWAYS_INLINE void *displace(const void *address, int64_t bytes)
{
    return (void *)((uintptr_t)address + (uintptr_t)bytes);
}

/* Elements [first, end), which may lie beyond the count. */
ALWAYS_INLINE struct buffer buffer_slice(struct buffer buffer, int64_t first, int64_t end)
{
    return (struct buffer){displace(buffer.address, first * buffer.type->extent), end - first,
                           buffer.type};
}

/* These copy bytes [offset, offset + bytes) of the packed form. */
ALWAYS_INLINE void buffer_read(struct buffer buffer, int64_t offset, void *packed, int64_t bytes,
                               enum copy_hint hint)
{
    if (LIKELY(buffer.type->contiguous))
        copy_bytes(packed, displace(buffer.address, buffer.type->true_lower_bound + offset),
                   (size_t)bytes, hint);
    else
        datatype_pack(buffer.type, buffer.address, offset, packed, bytes);
}

ALWAYS_INLINE void buffer_write(struct buffer buffer, int64_t offset, const void *packed,
                                int64_t bytes, enum copy_hint hint)
{
    if (LIKELY(buffer.type->contiguous))
        copy_bytes(displace(buffer.address, buffer.type->true_lower_bound + offset), packed,
                   (size_t)bytes, hint);
    else if (bytes)
        datatype_unpack(buffer.type, buffer.address, offset, packed, bytes);
}
