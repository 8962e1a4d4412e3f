#include "comm/group.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "base/report.h"
#include "job/job.h"

#include <stdlib.h>

struct group group_empty = {.rank = MPI_UNDEFINED, .map.stride = 1};

__attribute__((constructor)) static void predefine_group(void)
{
    object_predefine(&group_empty.object, OBJECT_GROUP, NUMBER_MPI_GROUP_EMPTY);
}

static void destroy_group(struct object *object)
{
    struct group *group = (struct group *)object;
    rank_map_release(&group->map);
    object_release(group->session);
    free(group);
}

struct group *group_from_map(const struct rank_map *map, struct session *session)
{
    if (map->size == 0)
        return &group_empty;
    struct group *group = allocate_bytes(sizeof *group);
    object_init(&group->object, OBJECT_GROUP, destroy_group);
    group->map = rank_map_copy(map);
    group->rank = rank_map_find(map, job.rank);
    group->session = session;
    if (session)
        object_retain(session);
    return group;
}

/* Frees `indices`. */
static struct group *group_from_indices(int *indices, int size, struct session *session)
{
    struct rank_map map = size ? rank_map_from_indices(indices, size) : group_empty.map;
    struct group *group = group_from_map(&map, session);
    rank_map_release(&map);
    free(indices);
    return group;
}

/* Finds ranks in a map in constant time. */
struct finder {
    const struct rank_map *map;
    int *slots; /* a hash table of ranks plus one; NULL where the map itself answers quickly */
    size_t mask;
};

static int *slot_for(const struct finder *finder, int index)
{
    for (size_t probe = hash_mix(0, (uint64_t)index);; probe++) {
        int *slot = &finder->slots[probe & finder->mask];
        if (!*slot || rank_map_index(finder->map, *slot - 1) == index)
            return slot;
    }
}

static struct finder finder_open(const struct rank_map *map, int searches)
{
    enum { SEARCHES_WORTH_A_TABLE = 8 };
    struct finder finder = {.map = map};
    if (!map->list || searches < SEARCHES_WORTH_A_TABLE)
        return finder;
    while (finder.mask < 2 * (size_t)map->size)
        finder.mask = 2 * finder.mask + 1;
    finder.slots = allocate(finder.mask + 1, sizeof *finder.slots);
    for (int rank = 0; rank < map->size; rank++)
        *slot_for(&finder, rank_map_index(map, rank)) = rank + 1;
    return finder;
}

static int finder_rank(const struct finder *finder, int index)
{
    if (!finder->slots)
        return finder->map->size ? rank_map_find(finder->map, index) : MPI_UNDEFINED;
    int slot = *slot_for(finder, index);
    return slot ? slot - 1 : MPI_UNDEFINED;
}

int *group_map_ranks(const struct rank_map *from, const struct rank_map *to)
{
    int *ranks = allocate((size_t)from->size, sizeof *ranks);
    struct finder finder = finder_open(to, from->size);
    for (int rank = 0; rank < from->size; rank++)
        ranks[rank] = finder_rank(&finder, rank_map_index(from, rank));
    free(finder.slots);
    return ranks;
}

/* Lists the members of `from` that are, or are not, in `other`. `indices` may be NULL. */
static int select_members(const struct rank_map *from, const struct rank_map *other, bool shared,
                          int *indices)
{
    struct finder finder = finder_open(other, from->size);
    int count = 0;
    for (int rank = 0; rank < from->size; rank++) {
        int index = rank_map_index(from, rank);
        if ((finder_rank(&finder, index) != MPI_UNDEFINED) != shared)
            continue;
        if (indices)
            indices[count] = index;
        count++;
    }
    free(finder.slots);
    return count;
}

int group_count_shared(const struct rank_map *first, const struct rank_map *second)
{
    return select_members(first, second, true, NULL);
}

int group_compare_maps(const struct rank_map *first, const struct rank_map *second)
{
    if (first->size != second->size)
        return MPI_UNEQUAL;
    int rank = 0;
    while (rank < first->size && rank_map_index(first, rank) == rank_map_index(second, rank))
        rank++;
    if (rank == first->size)
        return MPI_IDENT;
    return group_count_shared(first, second) == first->size ? MPI_SIMILAR : MPI_UNEQUAL;
}

int group_size(struct group *group, int *size)
{
    *size = group->map.size;
    return MPI_SUCCESS;
}

int group_rank(struct group *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
}

int group_compare(struct group *first, struct group *second, int *result)
{
    *result = group_compare_maps(&first->map, &second->map);
    return MPI_SUCCESS;
}

static int check_array(int count, const void *array, const char *name)
{
    if (count < 0)
        return FAIL(MPI_ERR_ARG, "n is %d; it must not be negative", count);
    if (count > 0 && !array)
        return FAIL(MPI_ERR_ARG, "%s is a null pointer, but n is %d", name, count);
    return MPI_SUCCESS;
}

int group_translate_ranks(struct group *from, int count, const int *ranks, struct group *to,
                          int *translated)
{
    int error = check_array(count, ranks, "ranks1");
    if (error || (error = check_array(count, translated, "ranks2")))
        return error;
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && (ranks[i] < 0 || ranks[i] >= from->map.size))
            return FAIL(MPI_ERR_RANK, "ranks1[%d] is %d, but group1 has %d members", i, ranks[i],
                        from->map.size);
    struct finder finder = finder_open(&to->map, count);
    for (int i = 0; i < count; i++)
        translated[i] = ranks[i] == MPI_PROC_NULL
                            ? MPI_PROC_NULL
                            : finder_rank(&finder, rank_map_index(&from->map, ranks[i]));
    free(finder.slots);
    return MPI_SUCCESS;
}

int group_union(struct group *first, struct group *second, struct group **result)
{
    int size = first->map.size;
    int *indices = allocate((size_t)size + (size_t)second->map.size, sizeof *indices);
    for (int rank = 0; rank < size; rank++)
        indices[rank] = rank_map_index(&first->map, rank);
    size += select_members(&second->map, &first->map, false, indices + size);
    *result = group_from_indices(indices, size, first->session ? first->session : second->session);
    return MPI_SUCCESS;
}

static struct group *filter(const struct group *first, const struct group *second, bool shared)
{
    int *indices = allocate((size_t)first->map.size, sizeof *indices);
    int size = select_members(&first->map, &second->map, shared, indices);
    return group_from_indices(indices, size, first->session);
}

int group_intersection(struct group *first, struct group *second, struct group **result)
{
    *result = filter(first, second, true);
    return MPI_SUCCESS;
}

int group_difference(struct group *first, struct group *second, struct group **result)
{
    *result = filter(first, second, false);
    return MPI_SUCCESS;
}

/* Distinct ranks of a group, as the program names them one by one. */
struct rank_choice {
    const struct group *group;
    bool *named; /* by rank */
    int *indices;
    int count;
};

static struct rank_choice choice_open(const struct group *group)
{
    size_t size = (size_t)group->map.size;
    return (struct rank_choice){group, allocate(size, sizeof(bool)),
                                allocate_bytes(size * sizeof(int)), 0};
}

static int choose(struct rank_choice *choice, int64_t rank, const char *array, int position)
{
    if (rank < 0 || rank >= choice->group->map.size)
        return FAIL(MPI_ERR_RANK, "%s[%d] names rank %lld, but the group has %d members", array,
                    position, (long long)rank, choice->group->map.size);
    if (choice->named[rank])
        return FAIL(MPI_ERR_RANK, "%s[%d] names rank %d again; name each at most once", array,
                    position, (int)rank);
    choice->named[rank] = true;
    choice->indices[choice->count++] = rank_map_index(&choice->group->map, (int)rank);
    return MPI_SUCCESS;
}

static int choose_range(struct rank_choice *choice, const int range[3], int position)
{
    int64_t first = range[0];
    int64_t last = range[1];
    int64_t stride = range[2];
    if (stride == 0 || (last != first && (last < first) != (stride < 0)))
        return FAIL(MPI_ERR_ARG, "ranges[%d] has the stride %d, which never leads from %d to %d",
                    position, range[2], range[0], range[1]);
    int error = MPI_SUCCESS;
    for (int64_t step = 0; !error && step <= (last - first) / stride; step++)
        error = choose(choice, first + step * stride, "ranges", position);
    return error;
}

/* Makes the group of the chosen ranks, or of the others, unless `error` is one. */
static int choice_close(struct rank_choice *choice, int error, bool include, struct group **result)
{
    const struct rank_map *map = &choice->group->map;
    if (!include) {
        choice->count = 0;
        for (int rank = 0; rank < map->size; rank++)
            if (!choice->named[rank])
                choice->indices[choice->count++] = rank_map_index(map, rank);
    }
    free(choice->named);
    if (error)
        free(choice->indices);
    else
        *result = group_from_indices(choice->indices, choice->count, choice->group->session);
    return error;
}

static int choose_listed(const struct group *group, int count, const int *ranks, bool include,
                         struct group **result)
{
    struct rank_choice choice = choice_open(group);
    int error = check_array(count, ranks, "ranks");
    for (int i = 0; !error && i < count; i++)
        error = choose(&choice, ranks[i], "ranks", i);
    return choice_close(&choice, error, include, result);
}

static int choose_ranges(const struct group *group, int count, int ranges[][3], bool include,
                         struct group **result)
{
    struct rank_choice choice = choice_open(group);
    int error = check_array(count, ranges, "ranges");
    for (int i = 0; !error && i < count; i++)
        error = choose_range(&choice, ranges[i], i);
    return choice_close(&choice, error, include, result);
}

int group_include(struct group *group, int count, const int *ranks, struct group **result)
{
    return choose_listed(group, count, ranks, true, result);
}

int group_exclude(struct group *group, int count, const int *ranks, struct group **result)
{
    return choose_listed(group, count, ranks, false, result);
}

int group_include_ranges(struct group *group, int count, int ranges[][3], struct group **result)
{
    return choose_ranges(group, count, ranges, true, result);
}

int group_exclude_ranges(struct group *group, int count, int ranges[][3], struct group **result)
{
    return choose_ranges(group, count, ranges, false, result);
}

int group_free(struct group **group)
{
    object_release(*group);
    *group = NULL;
    return MPI_SUCCESS;
}
