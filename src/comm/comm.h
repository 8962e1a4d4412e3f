/* Communicators. Every member derives a new one's context for itself, so a constructor communicates
 * only what its arguments do not already tell. */
#pragma once

#include "collective/collective.h"
#include "comm/group.h"
#include "comm/tally.h"
#include "message/buffered.h"
#include "message/partitioned.h"
#include "message/request.h"
#include "message/team.h"
#include "object/errhandler.h"
#include "object/info.h"

struct session {
    struct annotated annotated;
    struct send_buffer send_buffer;
    int thread_level;
    char *memory_kinds; /* as it asked for them, or NULL */
    bool finalized;     /* its groups and communicators may still hold it */
};

struct comm {
    struct annotated annotated;
    /* For point-to-point. team.rank is this process's rank, and team.map.size bounds the ranks that
     * it may address: the size, or an intercommunicator's remote size. */
    struct team team;
    struct rank_map members; /* the local group */
    bool inter;
    struct collective collective;
    struct virtual_topology *topology; /* or NULL */
    struct session *session;           /* retained; NULL in the world model */
    struct info *hints;                /* NULL while all have their defaults */
    struct check_scope *scope;         /* the object that WEFT_CHECK keeps, or NULL */
    struct send_buffer send_buffer;
    struct pairings pairings;
    int vote_gap, votes_to_skip; /* see devices.c */
    uint64_t children;           /* contexts derived so far */
    uint64_t shrinkings;         /* counted apart */
    struct tally tally;          /* of MPI_Comm_create_group, by group and tag */
};

/* They have their handles only between MPI_Init and MPI_Finalize. */
INTERNAL struct comm comm_world, comm_self;

/* The intercommunicator to the job that spawned this one, until the program frees it; or NULL. */
INTERNAL struct comm *comm_parent;

/* For MPI_T. Called outside any lock. */
enum comm_event { COMM_CREATED, COMM_FREED };
INTERNAL void (*_Atomic comm_observer)(enum comm_event event, const struct comm *comm);

static inline int comm_size(struct comm *comm, int *size)
{
    *size = comm->members.size;
    return MPI_SUCCESS;
}

static inline int comm_rank(struct comm *comm, int *rank)
{
    *rank = comm->team.rank;
    return MPI_SUCCESS;
}

int comm_get_parent(struct comm **parent);
int comm_test_inter(struct comm *comm, int *flag);
int comm_remote_size(struct comm *comm, int *size);
int comm_group(struct comm *comm, struct group **group);
int comm_remote_group(struct comm *comm, struct group **group);
int comm_compare(struct comm *first, struct comm *second, int *result);
int comm_set_info(struct comm *comm, struct info *info);
/* The parts of those two that a file shares. */
void comm_assert_kinds(struct comm *comm, struct info *info);
int comm_report_kinds(const struct comm *comm, struct info *info);
int comm_get_info(struct comm *comm, struct info **info);

int comm_duplicate(struct comm *comm, struct comm **copy);
int comm_duplicate_with_info(struct comm *comm, struct info *info, struct comm **copy);
int comm_start_duplicate(struct comm *comm, struct comm **copy, struct request **request);
int comm_start_duplicate_with_info(struct comm *comm, struct info *info, struct comm **copy,
                                   struct request **request);
int comm_create(struct comm *comm, struct group *group, struct comm **result);
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **result);
int comm_create_from_group(struct group *group, const char *tag, struct info *info,
                           struct errhandler *errhandler, struct comm **result);
int comm_split(struct comm *comm, int color, int key, struct comm **result);
int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **result);
int comm_free(struct comm **comm);
int comm_disconnect(struct comm **comm);

/* `bridge` and `remote_group` matter only at the leader, and may be NULL elsewhere. */
int intercomm_create(struct comm *local, int local_leader, struct comm *bridge, int remote_leader,
                     int tag, struct comm **result);
int intercomm_create_from_groups(struct group *local_group, int local_leader,
                                 struct group *remote_group, int remote_leader, const char *tag,
                                 struct info *info, struct errhandler *errhandler,
                                 struct comm **result);
int intercomm_merge(struct comm *comm, int high, struct comm **result);

/* For the core. What these return is freed with object_release(), or by the program. */

/* A context that no other communicator has. All members call this, in the order of their
 * collectives; it sends nothing. */
uint64_t comm_next_context(struct comm *comm);

/* The same members under a new context, with no attributes, topology or hints, as a window or a
 * file needs. All members call this; it sends nothing. */
struct comm *comm_private_copy(struct comm *comm);

/* Joins the members of `local` to `remote`, sending nothing. Both sides give the same `context`,
 * such as a leader's team_fresh_context(). See roster.h for how to come by the map. */
struct comm *intercomm_from_map(struct comm *local, const struct rank_map *remote,
                                uint64_t context);

/* For the runtime: make and end MPI_COMM_WORLD and MPI_COMM_SELF, and free what is left at exit. */
void comms_open_world(void);
void comms_close_world(void);
void comms_close(void);
