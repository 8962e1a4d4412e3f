/* Memory that the other ranks of this host can map, from a pool of segments. Thread-safe. */
#pragma once

#include "memory/segment.h"

/* Where some shareable bytes lie, in terms that another process of the host understands. */
struct shareable_place {
    struct segment_name segment;
    uint64_t segment_size, offset;
    uint64_t generation; /* how many segments its owner had closed */
};

/* Aligned to `alignment`, a power of two, and to a cache line. Not zeroed. NULL if there is none.
 * A forked child gets a copy. Past the limits on files it is ordinary memory. */
void *shareable_allocate(size_t size, size_t alignment);

/* The same for memory that is meant for several processes, and so stays shared with a child. */
void *shareable_allocate_common(size_t size, size_t alignment);

/* As the last, but on ordinary pages, for memory of which much may never be touched. */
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

/* Releases bytes that are about to be freed, whose mapping is worth keeping only if it is small. */
void shareable_detach(struct attachment *attachment);

/* Unmaps what is kept of a process that has ended, which any of its segments names. */
void shareable_forget_owner(const struct segment_name *name);

/* Closes the registration cache and every unused segment, after the transports have closed. */
void shareable_close(void);
