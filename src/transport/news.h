/* How every rank of a job comes to know of each death, cut and revocation.
 *
 * The living ranks form a ring, and so do those of each host. Each has a link to the next, whose
 * end its transport reports. A rank passes what is new to it on to the ranks 1, 2, 4 and so on
 * places ahead, so news takes logarithmic steps. It tells all that it knows to each new successor,
 * so what one survivor knows reaches every other, whoever dies meanwhile.
 *
 * All of this is under the polling lock, and none of it may be called from a handler. */
#pragma once

#include "transport/loss.h"

struct news_readers {
    void (*see_loss)(struct peer *peer); /* or its end in good order */
    void (*see_revocation)(uint64_t context);
    void (*expect_news)(void); /* from a handler: news_poll() is needed from now on */
};

/* Before transports_open(). */
void news_open(const struct news_readers *given);
/* After it, in a job that survives. */
void news_join_rings(void);
/* Every rank is about to end, and waits only for those that it watches for itself. */
void news_conclude(void);
void news_close(void);

/* Acts on what transports and other ranks have reported. */
bool news_poll(void);

/* Makes sure that this process hears of the peer's end at first hand. */
void news_watch(struct peer *peer);

/* For a loss that this process has learnt of in another way. */
void news_declare_lost(struct peer *peer);

/* To the whole job, or to one process. */
void news_spread_revocation(uint64_t context);
void news_tell_revocation(struct peer *peer, uint64_t context);

/* Both sides of a cut see the other as lost, and only one may go on: that with more of the hosts.
 * So whoever vouches for losses must first hand on the cuts that it knows of. */
void news_tell_cuts(struct peer *peer);
bool news_has_open_cuts(void);
/* All of the job's living ranks have agreed on something, so later cuts divide only those. */
void news_forget_cuts(void);
