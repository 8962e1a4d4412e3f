/* Splitting by colour or by hardware, with one allgather. */
#include "base/allocate.h"
#include "base/report.h"
#include "comm/construct.h"
#include "comm/hardware.h"
#include "comm/roster.h"
#include "object/habits.h"
#include "transport/selection.h"

#include <stdlib.h>
#include <strings.h>

enum { RANKS_ON_STACK = 64 };

/* Which of the ranks that give one colour belong together. */
enum scope { SCOPE_ALL, SCOPE_HOST, SCOPE_JOB, SCOPE_SELF };

/* A rank's arguments. Once chosen, its rank takes the place of its colour. */
struct wish {
    union {
        int color, rank;
    };
    int key;
};

static bool is_in_scope(enum scope scope, int index)
{
    if (scope == SCOPE_ALL || index == job.rank)
        return true;
    if (scope == SCOPE_HOST)
        return peer_is_local(index);
    return scope == SCOPE_JOB && index < job.size;
}

static int compare_wishes(const void *first, const void *second)
{
    const struct wish *a = first;
    const struct wish *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static void sort_wishes(struct wish *wishes, int count)
{
    enum { QUICKER_BY_INSERTION = 16 };
    if (count > QUICKER_BY_INSERTION) {
        qsort(wishes, (size_t)count, sizeof *wishes, compare_wishes);
        return;
    }
    for (int next = 1; next < count; next++) {
        struct wish wish = wishes[next];
        int place = next;
        for (; place > 0 && wishes[place - 1].key > wish.key; place--)
            wishes[place] = wishes[place - 1];
        wishes[place] = wish;
    }
}

/* The members of `map` that chose `color`, in order. Uses up `wishes`. */
static struct rank_map gather_color(const struct rank_map *map, struct wish *wishes, int color,
                                    enum scope scope)
{
    int count = 0;
    for (int rank = 0; rank < map->size; rank++)
        if (wishes[rank].color == color && is_in_scope(scope, rank_map_index(map, rank)))
            wishes[count++] = (struct wish){.rank = rank, .key = wishes[rank].key};
    sort_wishes(wishes, count);
    int *indices = (int *)wishes;
    for (int i = 0; i < count; i++)
        indices[i] = rank_map_index(map, wishes[i].rank);
    return count ? rank_map_from_indices(indices, count) : (struct rank_map){0};
}

/* The remote group's wishes follow the local group's. */
static struct comm *build_part(struct comm *comm, uint64_t context, struct wish *wishes, int color,
                               enum scope scope)
{
    struct rank_map members = gather_color(&comm->members, wishes, color, scope);
    struct rank_map remote = {0};
    if (comm->inter)
        remote = gather_color(&comm->team.map, wishes + comm->members.size, color, scope);
    struct comm *part = NULL;
    if (!comm->inter || remote.size) {
        uint64_t leaders =
            roster_hash_member(&members, 0) + (comm->inter ? roster_hash_member(&remote, 0) : 0);
        part = comm_new(comm, context_derive(context, CONTEXT_PART, leaders),
                        rank_map_find(&members, job.rank), &members, comm->inter ? &remote : NULL);
    }
    rank_map_release(&members);
    rank_map_release(&remote);
    return part;
}

static int split(struct comm *comm, int color, int key, enum scope scope, struct comm **result)
{
    int64_t local = comm->members.size;
    int64_t remote = comm->inter ? comm->team.map.size : 0;
    struct wish few[RANKS_ON_STACK];
    struct wish *wishes =
        local + remote <= RANKS_ON_STACK ? few : allocate((size_t)(local + remote), sizeof *wishes);
    const struct wish mine = {.color = color, .key = key};
    const int64_t bytes = sizeof mine;
    uint64_t context = comm_next_context(comm);
    int error = collective_allgather(&comm->collective, &mine, bytes, wishes);
    if (!error && comm->inter)
        error = collective_swap_across(&comm->collective, wishes, local * bytes, wishes + local,
                                       remote * bytes);
    *result =
        error || color == MPI_UNDEFINED ? NULL : build_part(comm, context, wishes, color, scope);
    if (wishes != few)
        free(wishes);
    return error;
}

int comm_split(struct comm *comm, int color, int key, struct comm **result)
{
    if (color < 0 && color != MPI_UNDEFINED && habits != HABITS_OF_MPICH)
        return FAIL(MPI_ERR_ARG, "color is %d; it must be 0 or more, or MPI_UNDEFINED", color);
    return split(comm, color, key, SCOPE_ALL, result);
}

static int split_by_level(struct comm *comm, int level, int key, struct comm **result)
{
    return split(comm, level < 0 ? MPI_UNDEFINED : hardware_part(level), key, SCOPE_HOST, result);
}

static bool is_whole(const struct comm *part, const struct comm *comm)
{
    return part && part->members.size == comm->members.size &&
           part->team.map.size == comm->team.map.size;
}

/* The largest parts that are smaller than the whole. A part is whole for all ranks or for none, so
 * all stop at the same level. */
static int split_unguided(struct comm *comm, int key, struct info *info, struct comm **result)
{
    int parts[HARDWARE_LEVELS];
    hardware_parts(parts);
    for (int level = 0; level < HARDWARE_LEVELS; level++) {
        int error = split(comm, parts[level], key, SCOPE_HOST, result);
        if (!is_whole(*result, comm)) {
            if (*result)
                comm_report_hint(*result, "mpi_hw_resource_type", hardware_level_name(level));
            if (*result && info)
                info_set(info, "mpi_hw_resource_type", hardware_level_name(level));
            return error;
        }
        comm_free(result);
    }
    return MPI_SUCCESS;
}

static int split_shared(struct comm *comm, int key, struct comm **result)
{
    bool shares = transports_share_memory(); /* which may differ from rank to rank */
    return split(comm, shares, key, shares ? SCOPE_HOST : SCOPE_SELF, result);
}

static int split_guided(struct comm *comm, const char *resource, int key, struct comm **result)
{
    int error =
        resource && strcasecmp(resource, "mpi_shared_memory") == 0
            ? split_shared(comm, key, result)
            : split_by_level(comm, resource ? hardware_level_named(resource) : -1, key, result);
    if (*result)
        comm_report_hint(*result, "mpi_hw_resource_type", resource);
    return error;
}

static int split_by_set(struct comm *comm, const char *set, int key, struct comm **result)
{
    bool self = strcasecmp(set, "mpi://SELF") == 0;
    bool known = comm->session && (self || strcasecmp(set, "mpi://WORLD") == 0);
    return split(comm, known ? 0 : MPI_UNDEFINED, key, self ? SCOPE_SELF : SCOPE_JOB, result);
}

int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **result)
{
    const char *resource = info_value(info, "mpi_hw_resource_type");
    const char *set = info_value(info, "mpi_pset_name");
    int error = MPI_SUCCESS;
    if (type == MPI_UNDEFINED)
        error = split(comm, MPI_UNDEFINED, key, SCOPE_ALL, result);
    else if (type == MPI_COMM_TYPE_SHARED)
        error = split_shared(comm, key, result);
    else if (type == MPI_COMM_TYPE_HW_UNGUIDED)
        error = split_unguided(comm, key, info, result);
    else if (type == MPI_COMM_TYPE_RESOURCE_GUIDED && set && !resource)
        error = split_by_set(comm, set, key, result);
    else if (type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED)
        error = split_guided(comm, resource, key, result);
    else
        return FAIL(MPI_ERR_ARG, "split_type is neither MPI_UNDEFINED nor one of MPI_COMM_TYPE_*");
    return *result ? comm_set_info(*result, info) : error;
}
