/* Memory that the other ranks of this host can map, from a pool of segments. Thread-safe. */
#pragma once

#include "memory/segment.h"

/* Where some shareable bytes lie, in terms that another process of the host understands. */
struct shareable_place {
    struct segment_name segment;
    uint64_t segment_size, offset;
};

/* Aligned to `alignment`, a power of two, and to a cache line. Not zeroed. NULL if there is none.
 */
void *shareable_allocate(size_t size, size_t alignment);

/* The same on ordinary pages, for memory of which much may never be touched. */
void *shareable_allocate_sparse(size_t size, size_t alignment);

/* False if `memory` did not come from shareable_allocate(). */
bool shareable_free(void *memory);

/* False, and quickly, unless all the bytes are shareable. */
bool shareable_locate(const void *memory, size_t length, struct shareable_place *place);

/* Maps a peer's bytes, through the attach cache, until the release. NULL if it cannot. */
struct attachment;
void *shareable_attach(const struct shareable_place *place, size_t length,
                       struct attachment **attachment);
void shareable_release(struct attachment *attachment);

/* Closes the registration cache and every unused segment, after the transports have closed. */
void shareable_close(void);
