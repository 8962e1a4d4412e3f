#include "memory/single_copy.h"

#include "base/counters.h"
#include "hardware/copy.h"

#include <sys/uio.h>

_Static_assert(sizeof(struct xpmem_place) <= offsetof(struct shareable_place, segment_size),
               "the segment's size tells the two apart");

bool single_copy_expose(const void *memory, size_t length, union exposure *exposure)
{
    *exposure = (union exposure){0};
    return shareable_locate(memory, length, &exposure->shareable) ||
           xpmem_locate(memory, &exposure->xpmem);
}

void *single_copy_map(const union exposure *exposure, size_t offset, size_t length,
                      struct attachment **attachment)
{
    union exposure part = *exposure;
    if (part.shareable.segment_size) {
        part.shareable.offset += offset;
        return shareable_attach(&part.shareable, length, attachment);
    }
    part.xpmem.address += offset;
    return part.xpmem.segment ? xpmem_map(&part.xpmem, length, attachment) : NULL;
}

bool single_copy_read_mapped(const union exposure *exposure, size_t offset, void *local,
                             size_t length)
{
    struct attachment *attachment = NULL;
    const void *source = single_copy_map(exposure, offset, length, &attachment);
    if (!source)
        return false;
    copy_bytes(local, source, length, COPY_ACROSS);
    shareable_release(attachment);
    counter_add(&counters.bytes_attached, (int64_t)length);
    return true;
}

bool single_copy_read_process(int process, uint64_t address, void *local, size_t length)
{
    while (length) { /* one call moves less than 2 GiB */
        struct iovec to = {local, length};
        struct iovec from = {(void *)(uintptr_t)address, length};
        ssize_t moved = process_vm_readv(process, &to, 1, &from, 1, 0);
        if (moved <= 0)
            return false;
        local = (char *)local + moved;
        address += (size_t)moved;
        length -= (size_t)moved;
    }
    return true;
}
