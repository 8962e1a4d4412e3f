/* What the loss of a peer, or a revocation, does to messages.
 *
 * A send or a receive fails if its peer is lost, or if team_failure() says so. Sends to a lost peer
 * have no credit, and receives are failed by the next poll. From then on the peer's messages are
 * dropped, and a failed team's match nothing. A send that a living receiver may be reading is
 * recalled by the protocol of MPI_Cancel, so no buffer is given back early and no id on the wire
 * outlives what it names. */
#pragma once

#include "message/need.h"
#include "message/request.h"

static inline bool error_is_failure(int error)
{
    return error >= MPIX_ERR_PROC_FAILED && error <= MPIX_ERR_REVOKED;
}

/* Each is called under the polling lock, once messages have been dealt with; or is NULL. */
enum { SEEN_BY_RUNTIME, SEEN_BY_AGREEMENTS, SEEN_BY_WINDOWS, FAILURE_OBSERVERS };
INTERNAL void (*failure_observers[FAILURE_OBSERVERS])(void);

/* Whether this process has met any failure. */
static inline bool failures_exist(void)
{
    return atomic_load_explicit(&endpoint.interrupt, memory_order_relaxed);
}

void failures_open(void);
/* For a job that survives, once the transports are open. */
void failures_expect(void);
void failures_close(void);

/* News of a death stays within its job, so each process watches those of other jobs itself. */
void failures_watch_other_jobs(const struct rank_map *map);

/* Ends the messages of all teams of this one's owner, here and at every member. */
void team_revoke(const struct team *team);

/* Why no more will come from `peer`, which may be ANY_PEER; or MPI_SUCCESS. */
int team_source_failure(const struct team *team, int peer);

/* For team_open() and team_close(), under the polling lock. The latter says whether the matcher
 * must stay. */
void failures_see_opening(struct team *team);
bool failures_see_closing(struct matcher *matcher);

/* An object that is being made from a communicator is revoked with it, since members that know of
 * the revocation never begin. */
struct dependence {
    struct link link;
    struct object *parent, *child; /* NULL once it has ended */
};

void dependence_begin(struct dependence *dependence, struct object *parent, struct object *child);
bool dependence_is_nested(const struct dependence *dependence);
/* May be repeated. */
void dependence_end(struct dependence *dependence);

/* A complete request, whose end will raise `error`. */
struct request *request_born_failed(struct object *owner, int error);

/* A wildcard receive is stranded while its team has a loss that the program has not acknowledged.
 * It stays pending, but the calls that would wait for it return. */
COLD int first_stranded(int count, struct request *const *requests);
/* MPIX_ERR_PROC_FAILED_PENDING, blamed on the request's owner. */
COLD int request_report_stranded(const struct request *request);
