/* Agreement among the members that survive, whoever dies meanwhile. It follows the early returning
 * agreement of Herault and others (SC 2015), and tests/models/agreement.pml checks it.
 *
 * The members form a tree. Ballots are merged on their way to the root, whose decision comes back
 * down: 2 log n steps. A member whose parent is lost turns to its nearest living ancestor, or else
 * to the first living member, which is then the root. A member that has returned still answers such
 * latecomers with the decision. So a new root asks each orphan before it decides anything anew. */
#pragma once

#include "message/request.h"
#include "message/team.h"

/* A member's place counts through the first group, and on through the second. */
struct absence {
    uint32_t place : 31, is_acknowledged : 1; /* by all whose ballots are merged in */
};

struct ballot {
    int32_t flags[2]; /* the AND of each group's */
    int absent_count;
    struct absence *absent; /* in the order of their places */
};

struct agreement {
    struct request request;
    const struct rank_map *groups[2]; /* in the same order at all members; the second may be NULL */
    const struct team *team;          /* for reports, or NULL */
    int flag;
    int acknowledged_losses;
    /* Runs under the polling lock, just before the request completes. May be NULL. */
    void (*conclude)(struct agreement *agreement, const struct ballot *decision);

    /* The rest is agreement.c's. */
    struct link link;
    int place, size;
    const struct peer *told, *awaited;
    bool has_asked;
};

/* Registers the handler. */
void agreements_open(void);
void agreements_close(void);

/* `size` bytes that start with an agreement, to be filled in. */
void *agreement_create(size_t size, struct object *owner);

/* All members start the agreements of a context in the same order. */
void agreement_start(struct agreement *agreement, uint64_t context);

struct peer *agreement_member(const struct agreement *agreement, int place);
