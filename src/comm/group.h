/* Ordered sets of processes. A group never changes. */
#pragma once

#include "message/rank_map.h"

struct session;

struct group {
    struct object object;
    struct rank_map map;
    int rank;                /* of this process, or MPI_UNDEFINED */
    struct session *session; /* retained; NULL in the world model */
};

INTERNAL struct group group_empty;

/* Copies `map`. Gives group_empty if it has no members. */
struct group *group_from_map(const struct rank_map *map, struct session *session);

/* For each rank of `from`, its rank in `to` or MPI_UNDEFINED, in time linear in their sizes. The
 * caller frees the array. */
int *group_map_ranks(const struct rank_map *from, const struct rank_map *to);

int group_count_shared(const struct rank_map *first, const struct rank_map *second);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int group_compare_maps(const struct rank_map *first, const struct rank_map *second);

int group_size(struct group *group, int *size);
int group_rank(struct group *group, int *rank);
int group_translate_ranks(struct group *from, int count, const int *ranks, struct group *to,
                          int *translated);
int group_compare(struct group *first, struct group *second, int *result);
int group_union(struct group *first, struct group *second, struct group **result);
int group_intersection(struct group *first, struct group *second, struct group **result);
int group_difference(struct group *first, struct group *second, struct group **result);
int group_include(struct group *group, int count, const int *ranks, struct group **result);
int group_exclude(struct group *group, int count, const int *ranks, struct group **result);
int group_include_ranges(struct group *group, int count, int ranges[][3], struct group **result);
int group_exclude_ranges(struct group *group, int count, int ranges[][3], struct group **result);
int group_free(struct group **group);
