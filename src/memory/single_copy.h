/* Reaching the memory of another process of this host with no help from it, by the best way that
 * there is: a mapping of shareable memory, a mapping by XPMEM, or process_vm_readv. Thread-safe. */
#pragma once

#include "memory/xpmem.h"

/* How a peer maps some bytes. All zeroes says that it cannot. */
union exposure {
    struct shareable_place shareable; /* if its segment has a size */
    struct xpmem_place xpmem;
};

/* Says whether peers can map them. */
bool single_copy_expose(const void *memory, size_t length, union exposure *exposure);

/* Maps a part of a peer's exposed bytes, until shareable_release(). NULL if it cannot. */
void *single_copy_map(const union exposure *exposure, size_t offset, size_t length,
                      struct attachment **attachment);

/* These copy from a peer. The second needs no exposure, is slower than two pipelined copies, and
 * sets errno if it fails. */
bool single_copy_read_mapped(const union exposure *exposure, size_t offset, void *local,
                             size_t length);
bool single_copy_read_process(int process, uint64_t address, void *local, size_t length);
