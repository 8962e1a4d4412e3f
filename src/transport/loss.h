/* The loss of peers. It ends the job, unless settings.fault_tolerance is on. Then a report waits
 * for the next poll, in which news.c gives the peer up. */
#pragma once

#include "transport/peer.h"

enum loss {
    LOSS_BY_DEATH,   /* its host says that it is no more */
    LOSS_BY_ERROR,   /* the link has failed, for its death or for a cut */
    LOSS_BY_SILENCE, /* nothing answers, so it may be alive beyond a cut */
};

/* Transports call these two, from any thread and as often as they like. They take none of the
 * library's locks. */
COLD PRINTF_LIKE(3, 4) void peer_lost(struct peer_name name, enum loss loss, const char *format,
                                      ...);
/* For one that ends in good order, and so will answer nothing more. */
void peer_ended(struct peer_name name);

/* Once true, both stay so. They change under the polling lock, and the first under the peer's too.
 */
static inline bool peer_is_lost(const struct peer *peer)
{
    return atomic_load_explicit(&peer->loss_number, memory_order_relaxed);
}

static inline bool peer_is_gone(const struct peer *peer)
{
    return peer_is_lost(peer) || peer->has_ended;
}

/* The peers that have been given up, in that order. Under the polling lock. */
struct losses {
    int count;
    int *indices;
};

INTERNAL struct losses losses;

/* Stands for the way to a peer that was lost before there was one. */
INTERNAL struct transport void_transport;

/* The rest is for news.c. */

enum news_kind {
    NEWS_NONE, /* only makes a link, whose end the transport will notice */
    NEWS_DEATH,
    NEWS_BROKEN_LINK,
    NEWS_CUT, /* of the named rank's host */
    NEWS_END,
    NEWS_REVOCATION,
    NEWS_REVOCATION_FOR_YOU, /* not to be passed on */
};

struct news {
    uint32_t kind;
    int32_t rank;
    union {
        uint64_t job, context;
    };
};

struct loss_report {
    struct link link;
    struct news news;
    char *text; /* NULL for hearsay */
};

/* Takes `text` over. */
void loss_report_add(struct news news, char *text);
bool loss_reports_wait(void);
/* The earliest, to be freed with its text; or NULL. */
struct loss_report *loss_report_take(void);

/* Has every transport drop the peer, and enters it among the losses. */
void peer_give_up(struct peer *peer);

void losses_close(void);
