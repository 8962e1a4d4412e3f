/* What the constructors of communicators share. */
#pragma once

#include "comm/comm.h"
#include "comm/roster.h"
#include "message/context.h"

/* A communicator with the session and error handler of `parent`, which may be NULL. This process
 * has `rank` in `members`. `remote` is NULL for an intracommunicator. Copies the maps. */
struct comm *comm_new(struct comm *parent, uint64_t context, int rank,
                      const struct rank_map *members, const struct rank_map *remote);

/* Gives one that has not been used its real members and context. */
void comm_reopen(struct comm *comm, uint64_t context, const struct rank_map *members,
                 const struct rank_map *remote);

/* For a communicator with no parent. Either argument may be NULL. */
void comm_adopt(struct comm *comm, struct session *session, struct errhandler *errhandler);

/* The same for all who give the same key, one call after another. */
uint64_t comm_context_without_parent(uint64_t key);

/* Sets a hint that the library reports but the program cannot change. */
void comm_report_hint(struct comm *comm, const char *key, const char *value);

/* What a leader learns of the other side, and tells its own. */
struct meeting {
    uint64_t context;
    int64_t roster_length;
    int error;
    int remote_leader; /* its rank in the remote group */
};

/* Makes an intercommunicator once the leaders have met. Only the leader's `meeting` and `roster`
 * hold anything yet. Frees the roster. */
int intercomm_follow_leader(struct comm *local, int leader, struct meeting meeting,
                            struct roster roster, struct comm **result);

int comm_require_intra(const struct comm *comm);
int comm_require_inter(const struct comm *comm);

/* For the constructors that take a string tag. */
int comm_check_group_arguments(const char *tag, const struct errhandler *errhandler);
uint64_t comm_key_of_group(const struct group *group, const char *tag);

/* Zeroed, with room for `integers` in its storage. */
struct virtual_topology *topology_new(int kind, size_t integers);

/* A communicator of the first `count` ranks, or NULL at the others. All call it; it sends nothing.
 */
struct comm *topology_take_first(struct comm *comm, int count);

int topology_require(const struct comm *comm, int kind);
int topology_check_array(const char *count_name, int count, const char *name, const int *array);
int topology_check_rank(const struct comm *comm, int rank);
