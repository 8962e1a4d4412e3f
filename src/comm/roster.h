/* A list of processes in a form that any process can read. Peer indices are local to a process, so
 * a roster has names, and may have the addresses that a stranger needs to reach them. */
#pragma once

#include "message/rank_map.h"

struct roster {
    void *bytes; /* released with free() */
    int64_t length;
};

/* The addresses hold job secrets: hand them only to trusted processes. */
struct roster roster_pack(const struct rank_map *map, bool with_addresses);

/* Introduces the processes that are new. Fails if the roster is damaged. */
int roster_unpack(struct roster roster, struct rank_map *map);

/* Whether every process of the map is of this job. */
bool roster_is_own_job(const struct rank_map *map);

/* The same in every process, for the same members in the same order. */
uint64_t roster_hash(const struct rank_map *map);
uint64_t roster_hash_member(const struct rank_map *map, int rank);

/* Puts two disjoint groups in an order that is the same in every process. */
bool roster_is_named_first(const struct rank_map *ours, const struct rank_map *theirs);
