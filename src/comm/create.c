/* Duplicates, and communicators of given groups. Only MPI_Comm_create of an intercommunicator has
 * to communicate. */
#include "base/allocate.h"
#include "base/report.h"
#include "comm/construct.h"
#include "comm/roster.h"
#include "object/attribute.h"

#include <stdlib.h>
#include <string.h>

struct comm *comm_private_copy(struct comm *comm)
{
    return comm_new(comm, comm_next_context(comm), comm->team.rank, &comm->members,
                    comm->inter ? &comm->team.map : NULL);
}

int comm_duplicate_with_info(struct comm *comm, struct info *info, struct comm **copy)
{
    struct comm *created = comm_private_copy(comm);
    created->topology = comm->topology;
    if (created->topology)
        object_retain(created->topology);
    if (info)
        comm_set_info(created, info);
    int error = attributes_copy(comm, created);
    if (error)
        object_release(created);
    *copy = error ? NULL : created;
    return error;
}

int comm_duplicate(struct comm *comm, struct comm **copy)
{
    return comm_duplicate_with_info(comm, NULL, copy);
}

int comm_start_duplicate_with_info(struct comm *comm, struct info *info, struct comm **copy,
                                   struct request **request)
{
    int error = comm_duplicate_with_info(comm, info, copy);
    *request = error ? NULL : &request_born_complete;
    return error;
}

int comm_start_duplicate(struct comm *comm, struct comm **copy, struct request **request)
{
    return comm_start_duplicate_with_info(comm, NULL, copy, request);
}

static int check_subgroup(const struct comm *comm, const struct group *group)
{
    int strangers = group->map.size - group_count_shared(&group->map, &comm->members);
    if (strangers)
        return FAIL(MPI_ERR_GROUP, "%d of the group's %d members are not in the communicator",
                    strangers, group->map.size);
    return MPI_SUCCESS;
}

/* Learns which members of the remote group the other side chose. */
static int exchange_choice(struct comm *comm, const struct group *group, struct rank_map *remote)
{
    int size = 0;
    int error = collective_swap_across(&comm->collective, &group->map.size, sizeof size, &size,
                                       sizeof size);
    if (error)
        return error;
    int *ours = group_map_ranks(&group->map, &comm->members);
    int *theirs = allocate((size_t)size, sizeof *theirs);
    error = collective_swap_across(&comm->collective, ours, group->map.size * (int64_t)sizeof *ours,
                                   theirs, size * (int64_t)sizeof *theirs);
    if (!error && size) {
        for (int rank = 0; rank < size; rank++)
            theirs[rank] = rank_map_index(&comm->team.map, theirs[rank]);
        *remote = rank_map_from_indices(theirs, size);
    }
    free(ours);
    free(theirs);
    return error;
}

int comm_create(struct comm *comm, struct group *group, struct comm **result)
{
    *result = NULL;
    uint64_t context = comm_next_context(comm);
    int error = check_subgroup(comm, group);
    if (error)
        return error;
    if (!comm->inter) {
        /* Other members may be making communicators of other, disjoint groups. */
        if (group->rank != MPI_UNDEFINED)
            *result = comm_new(
                comm, context_derive(context, CONTEXT_PART, roster_hash_member(&group->map, 0)),
                group->rank, &group->map, NULL);
        return MPI_SUCCESS;
    }
    struct rank_map remote = {0};
    error = exchange_choice(comm, group, &remote);
    if (remote.size && group->rank != MPI_UNDEFINED)
        *result = comm_new(comm, context, group->rank, &group->map, &remote);
    rank_map_release(&remote);
    return error;
}

int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **result)
{
    *result = NULL;
    if (tag < 0)
        return FAIL(MPI_ERR_TAG, "tag is negative or a wildcard; use one from 0 to MPI_TAG_UB");
    int error = comm_require_intra(comm);
    if (error || (error = check_subgroup(comm, group)) || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t key = context_derive(comm->team.context, CONTEXT_GROUP, roster_hash(&group->map));
    key = context_derive(key, CONTEXT_TAG, (uint64_t)tag);
    uint64_t context =
        group->map.size == 1 ? team_fresh_context() : tally_next_context(&comm->tally, key);
    *result = comm_new(comm, context, group->rank, &group->map, NULL);
    return MPI_SUCCESS;
}

int comm_check_group_arguments(const char *tag, const struct errhandler *errhandler)
{
    if (!tag)
        return FAIL(MPI_ERR_ARG, "stringtag is a null pointer");
    if (strnlen(tag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return FAIL(MPI_ERR_ARG, "stringtag is longer than MPI_MAX_STRINGTAG_LEN; shorten it");
    return errhandler ? errhandler_check(errhandler, OBJECT_COMM) : MPI_SUCCESS;
}

uint64_t comm_key_of_group(const struct group *group, const char *tag)
{
    uint64_t key = context_derive(ROOT_CONTEXT, CONTEXT_GROUP, roster_hash(&group->map));
    for (; *tag; tag++)
        key = context_derive(key, CONTEXT_CHARACTER, (unsigned char)*tag);
    return key;
}

int comm_create_from_group(struct group *group, const char *tag, struct info *info,
                           struct errhandler *errhandler, struct comm **result)
{
    *result = NULL;
    int error = comm_check_group_arguments(tag, errhandler);
    if (error || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t context = group->map.size == 1
                           ? team_fresh_context()
                           : comm_context_without_parent(comm_key_of_group(group, tag));
    *result = comm_new(NULL, context, group->rank, &group->map, NULL);
    comm_adopt(*result, group->session, errhandler);
    return comm_set_info(*result, info);
}
