/* The spool: where a process writes long payloads for all its peers to read.
 *
 * It is filled in a circle of chunks. A chunk is used again once as many payloads have been given
 * back as were lent from it, and one that a busy peer still holds is passed over. The circle is
 * larger than a core's own cache, since a line that is still in its reader's is slow to write. */
#pragma once

#include "transport/shm/layout.h"

struct loan {
    size_t offset, length;
    bool soon; /* with no length: this very peer has room to give back */
};

void spool_open(void);

/* Lends `length` bytes to a peer whose lock the caller holds, or none. */
struct loan spool_borrow(struct shm_link *link, size_t length);

size_t spool_room(struct peer *peer);

bool spool_may_hold_payloads_for(const struct shm_link *link);

static inline void spool_give_back(struct shm_header *lender, size_t offset)
{
    atomic_fetch_add_explicit(&lender->chunks[offset / CHUNK_BYTES].returned, 1,
                              memory_order_release);
}

/* Each sample of a peer's distance moves its remoteness, at first 0, one step within these. Up to a
 * third of the samples are wrong, so it takes several to cross over. */
enum { SURELY_NEAR = -4, FAR_FROM = 2, SURELY_FAR = 7 };

static inline bool link_is_far(const struct shm_link *link)
{
    return atomic_load_explicit(&link->remoteness, memory_order_relaxed) >= FAR_FROM;
}
