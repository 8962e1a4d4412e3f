/* A team is all that messages need of a communicator: a rank map and a context.
 *
 * A context is a 64-bit name that all members work out for themselves, usually by hashing the
 * parent's context with a count of its children. So making a team needs no agreement, works across
 * jobs, and a message may arrive before its team exists. Contexts are never reused. */
#pragma once

#include "message/rank_map.h"
#include "transport/peer.h"

struct team {
    uint64_t context;
    int rank;            /* the source of this process's messages */
    struct rank_map map; /* those whom it addresses: an intercommunicator's remote group */
    struct matcher *matcher;
    /* The object that holds the team, which requests keep alive and raise their errors on. */
    struct object *owner;

    bool needs_all; /* any loss among its owner's members ends all of its messages */
    atomic_int latest_loss, acknowledged_losses; /* by a peer's loss_number */
};

/* The error that ends all of its messages, or MPI_SUCCESS. See failure.h. */
static inline int team_failure(const struct team *team)
{
    unsigned trouble =
        team->owner ? atomic_load_explicit(&team->owner->trouble, memory_order_relaxed) : 0;
    if (LIKELY(!trouble))
        return MPI_SUCCESS;
    if (trouble & TROUBLE_REVOKED)
        return MPIX_ERR_REVOKED;
    return team->needs_all ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS;
}

/* Copies `map`; `team` must stay in place. Ends the job if a live team has the same context. */
void team_open(struct team *team, uint64_t context, int rank, const struct rank_map *map,
               struct object *owner);

/* Call it from the owner's destroy function. */
void team_close(struct team *team);

/* A context like no other, for a leader to hand to members that have no parent in common. */
uint64_t team_fresh_context(void);

static inline struct peer *team_peer(const struct team *team, int rank)
{
    return peer_at(rank_map_index(&team->map, rank));
}
