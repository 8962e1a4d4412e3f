#include "message/rank_map.h"

#include "base/allocate.h"
#include "job/job.h"
#include "standard.h"

#include <stdlib.h>
#include <string.h>

static void destroy_list(struct object *object)
{
    free(object);
}

struct rank_map rank_map_from_indices(const int *indices, int size)
{
    struct rank_map map = {.size = size,
                           .first = size > 0 ? indices[0] : 0,
                           .stride = size > 1 ? indices[1] - indices[0] : 1};
    int rank = 2;
    while (rank < size && indices[rank] - indices[rank - 1] == map.stride)
        rank++;
    if (rank >= size)
        return map;
    map.list = allocate_bytes(sizeof *map.list + size * sizeof *indices);
    object_init(&map.list->object, OBJECT_FREED, destroy_list); /* it is never a handle */
    memcpy(map.list->indices, indices, size * sizeof *indices);
    return map;
}

struct rank_map rank_map_copy(const struct rank_map *map)
{
    if (map->list)
        object_retain(map->list);
    return *map;
}

void rank_map_release(struct rank_map *map)
{
    object_release(map->list);
    *map = (struct rank_map){0};
}

int rank_map_find(const struct rank_map *map, int index)
{
    if (!map->list) {
        int rank = map->stride ? (index - map->first) / map->stride : 0;
        return rank >= 0 && rank < map->size && rank_map_index(map, rank) == index ? rank
                                                                                   : MPI_UNDEFINED;
    }
    for (int rank = 0; rank < map->size; rank++)
        if (map->list->indices[rank] == index)
            return rank;
    return MPI_UNDEFINED;
}

bool rank_map_is_within_job(const struct rank_map *map)
{
    int step = map->list ? 1 : (int)larger(1, map->size - 1); /* a stride's ends speak for it */
    for (int rank = 0; rank < map->size; rank += step)
        if (rank_map_index(map, rank) >= job.size)
            return false;
    return true;
}
