/* Which process has each rank: a list of peer indices, kept as a stride wherever it is one. */
#pragma once

#include "object/object.h"

struct rank_list {
    struct object object;
    int indices[];
};

/* A value: copy it with rank_map_copy(), and release each copy. */
struct rank_map {
    int size;
    int first, stride;
    struct rank_list *list; /* NULL for a stride */
};

struct rank_map rank_map_from_indices(const int *indices, int size);
struct rank_map rank_map_copy(const struct rank_map *map);
void rank_map_release(struct rank_map *map);

/* The rank of the peer with `index`, or MPI_UNDEFINED. Searches, unless the map is a stride. */
int rank_map_find(const struct rank_map *map, int index);

/* Whether every process is one of this job's. */
bool rank_map_is_within_job(const struct rank_map *map);

ALWAYS_INLINE int rank_map_index(const struct rank_map *map, int rank)
{
    return UNLIKELY(map->list) ? map->list->indices[rank] : map->first + rank * map->stride;
}
