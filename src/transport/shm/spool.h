/* The spool: where a process writes long payloads for all its peers to read.
 *
 * It is filled in a circle of chunks. A chunk is used again once as many payloads have been given
 * back as were lent from it, and one that a busy peer still holds is passed over. The circle starts
 * small, since a page's first use is slow, and the chunks beyond it serve only while it is full.
 * On processors that are slow to write a line that is still in its reader's cache, it grows with
 * use until it is larger than that. */
#pragma once

#include "transport/shm/layout.h"

struct loan {
    size_t offset, length;
    bool is_far; /* the peer shares no cache with this core */
    bool soon;   /* with no length: this very peer has room to give back */
};

void spool_open(void);

/* Lends `length` bytes to a peer whose lock the caller holds, or none. */
struct loan spool_borrow(struct shm_link *link, size_t length, bool is_pipelined);

/* True while the pages that long messages use are new, and then makes a few: so few that a message
 * of `length` hardly feels it. Making a page takes as long as copying five. */
bool spool_warm_up(size_t length);

size_t spool_room(struct peer *peer);

bool spool_may_hold_payloads_for(const struct shm_link *link);
/* Frees the chunks that only a peer that has ended still held. */
void spool_take_back(const struct shm_link *link);

static inline void spool_give_back(struct shm_header *lender, size_t offset)
{
    atomic_fetch_add_explicit(&lender->chunks[offset / CHUNK_BYTES].returned, 1,
                              memory_order_release);
}
