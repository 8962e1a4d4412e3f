/* Joining two groups into an intercommunicator, and merging one. */
#include "base/allocate.h"
#include "base/report.h"
#include "comm/construct.h"
#include "comm/roster.h"
#include "message/failure.h"

#include <stdlib.h>

struct comm *intercomm_from_map(struct comm *local, const struct rank_map *remote, uint64_t context)
{
    return comm_new(local, context, local->team.rank, &local->members, remote);
}

/* Between two leaders, under a context of their own that no receive of the program's can match. */
static int exchange(const struct team *bridge, int rank, int tag, const void *ours,
                    int64_t our_bytes, void *theirs, int64_t their_bytes)
{
    uint64_t leaders =
        rank < bridge->rank ? rank_pair(rank, bridge->rank) : rank_pair(bridge->rank, rank);
    uint64_t context = context_derive(bridge->context, CONTEXT_LEADERS, leaders);
    struct team team;
    team_open(&team, context_derive(context, CONTEXT_TAG, (uint64_t)tag), bridge->rank,
              &bridge->map, bridge->owner);
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    failures_watch_other_jobs(
        &(struct rank_map){.size = 1, .first = rank_map_index(&bridge->map, rank)});
    int error = message_exchange(ours, our_bytes, byte, rank, tag, theirs, their_bytes, byte, rank,
                                 tag, &team, NULL);
    team_close(&team);
    return error;
}

static uint64_t context_of_sides(uint64_t first, uint64_t second)
{
    uint64_t lower = context_derive(ROOT_CONTEXT, CONTEXT_SIDE, first < second ? first : second);
    return context_derive(lower, CONTEXT_SIDE, first < second ? second : first);
}

/* Returns when every process has been introduced to the other side, so that none hears from a
 * stranger. Until then only the leaders talk across. */
static int await_introductions(struct comm *local, int leader, struct comm *inter,
                               int remote_leader)
{
    int error = collective_barrier(&local->collective);
    if (!error && local->team.rank == leader)
        error = exchange(&inter->team, remote_leader, 0, NULL, 0, NULL, 0);
    int outcome = error;
    error = collective_bcast(&local->collective, &outcome, sizeof outcome, leader);
    if (!error && !outcome)
        failures_watch_other_jobs(&inter->team.map);
    return error ? error : outcome;
}

int intercomm_follow_leader(struct comm *local, int leader, struct meeting meeting,
                            struct roster roster, struct comm **result)
{
    bool leads = local->team.rank == leader;
    meeting.roster_length = roster.length;
    int error = collective_bcast(&local->collective, &meeting, sizeof meeting, leader);
    if (!error && meeting.error)
        error =
            leads ? meeting.error : FAIL(meeting.error, "it failed at the leader, rank %d", leader);
    if (!error && !leads)
        roster =
            (struct roster){allocate_bytes((size_t)meeting.roster_length), meeting.roster_length};
    if (!error)
        error = collective_bcast(&local->collective, roster.bytes, roster.length, leader);
    struct rank_map remote = {0};
    if (!error)
        error = roster_unpack(roster, &remote);
    free(roster.bytes);
    int shared = error ? 0 : group_count_shared(&remote, &local->members);
    if (shared)
        error =
            FAIL(MPI_ERR_COMM, "%d processes are in both groups, which must be disjoint", shared);
    if (!error) {
        *result = intercomm_from_map(local, &remote, meeting.context);
        if (!roster_is_own_job(&remote) || !roster_is_own_job(&local->members))
            error = await_introductions(local, leader, *result, meeting.remote_leader);
        if (error) {
            object_release(*result);
            *result = NULL;
        }
    }
    rank_map_release(&remote);
    return error;
}

static int check_leader(const char *name, int leader, int size)
{
    if (leader < 0 || leader >= size)
        return FAIL(MPI_ERR_RANK, "%s is %d; it must be from 0 to %d", name, leader, size - 1);
    return MPI_SUCCESS;
}

static int check_bridge(const struct comm *bridge, int remote_leader, int tag)
{
    if (!bridge)
        return FAIL(MPI_ERR_COMM, "peer_comm is MPI_COMM_NULL at the leader");
    if (tag < 0)
        return FAIL(MPI_ERR_TAG, "tag is negative or a wildcard; use one from 0 to MPI_TAG_UB");
    int error = check_leader("remote_leader", remote_leader, bridge->team.map.size);
    if (!error && rank_map_index(&bridge->team.map, remote_leader) == job.rank)
        return FAIL(MPI_ERR_RANK, "remote_leader is %d, which is the local leader itself",
                    remote_leader);
    return error;
}

/* `meeting` comes with this side's share of the context. */
static int meet_across(struct comm *local, struct team *bridge, int rank, int tag,
                       struct meeting *meeting, struct roster *theirs)
{
    struct {
        uint64_t context, sole_job;
        int64_t leader;
    } we = {meeting->context, roster_is_own_job(&local->members) ? job.id : 0, local->team.rank},
      they;
    int error = exchange(bridge, rank, tag, &we, sizeof we, &they, sizeof they);
    if (error)
        return error;
    meeting->context = context_of_sides(we.context, they.context);
    meeting->remote_leader = (int)they.leader;
    struct roster ours = roster_pack(&local->members, !we.sole_job || we.sole_job != they.sole_job);
    error = exchange(bridge, rank, tag, &ours.length, sizeof ours.length, &theirs->length,
                     sizeof theirs->length);
    if (!error) {
        theirs->bytes = allocate_bytes((size_t)theirs->length);
        error = exchange(bridge, rank, tag, ours.bytes, ours.length, theirs->bytes, theirs->length);
    }
    free(ours.bytes);
    return error;
}

int intercomm_create(struct comm *local, int local_leader, struct comm *bridge, int remote_leader,
                     int tag, struct comm **result)
{
    *result = NULL;
    int error = comm_require_intra(local);
    if (error || (error = check_leader("local_leader", local_leader, local->members.size)))
        return error;
    struct meeting meeting = {.context = comm_next_context(local)};
    struct roster roster = {0};
    if (local->team.rank == local_leader) {
        meeting.error = check_bridge(bridge, remote_leader, tag);
        if (!meeting.error)
            meeting.error =
                meet_across(local, &bridge->team, remote_leader, tag, &meeting, &roster);
    }
    return intercomm_follow_leader(local, local_leader, meeting, roster, result);
}

static uint64_t key_of_side(const struct group *group, int leader, const char *tag)
{
    return context_derive(comm_key_of_group(group, tag), CONTEXT_RANK, (uint64_t)leader);
}

int intercomm_create_from_groups(struct group *local_group, int local_leader,
                                 struct group *remote_group, int remote_leader, const char *tag,
                                 struct info *info, struct errhandler *errhandler,
                                 struct comm **result)
{
    *result = NULL;
    int error = comm_check_group_arguments(tag, errhandler);
    if (error || local_group == &group_empty || remote_group == &group_empty)
        return error;
    if (local_group->rank == MPI_UNDEFINED)
        return FAIL(MPI_ERR_GROUP, "the calling process is not in local_group");
    if ((error = check_leader("local_leader", local_leader, local_group->map.size)))
        return error;

    uint64_t side = key_of_side(local_group, local_leader, tag);
    struct meeting meeting = {.remote_leader = remote_leader};
    struct roster roster = {0};
    if (local_group->rank == local_leader) {
        meeting.error = remote_group
                            ? check_leader("remote_leader", remote_leader, remote_group->map.size)
                            : FAIL(MPI_ERR_GROUP, "remote_group is MPI_GROUP_NULL at the leader");
    }
    if (local_group->rank == local_leader && !meeting.error) {
        meeting.context = comm_context_without_parent(
            context_of_sides(side, key_of_side(remote_group, remote_leader, tag)));
        roster = roster_pack(&remote_group->map, !roster_is_own_job(&remote_group->map) ||
                                                     !roster_is_own_job(&local_group->map));
    }
    struct comm *local = comm_new(NULL, comm_context_without_parent(side), local_group->rank,
                                  &local_group->map, NULL);
    comm_adopt(local, local_group->session, errhandler);
    error = intercomm_follow_leader(local, local_leader, meeting, roster, result);
    object_release(local);
    return error ? error : comm_set_info(*result, info);
}

int intercomm_merge(struct comm *comm, int high, struct comm **result)
{
    *result = NULL;
    int error = comm_require_inter(comm);
    int64_t highs = high != 0;
    if (error || (error = collective_allreduce(&comm->collective, &highs, 1, NUMBER_MPI_SUM)))
        return error;
    /* -1 tells the other side too that this one disagrees with itself. */
    int we = highs == 0 || highs == comm->members.size ? high != 0 : -1;
    int they = 0;
    if ((error = collective_swap_across(&comm->collective, &we, sizeof we, &they, sizeof they)))
        return error;
    if (we < 0 || they < 0)
        return FAIL(MPI_ERR_NOT_SAME,
                    "high differs within the %s group; give all its ranks the same",
                    we < 0 ? "local" : "remote");

    bool we_lead = we != they ? we < they : roster_is_named_first(&comm->members, &comm->team.map);
    const struct rank_map *low = we_lead ? &comm->members : &comm->team.map;
    const struct rank_map *upper = we_lead ? &comm->team.map : &comm->members;
    int size = low->size + upper->size;
    int *indices = allocate((size_t)size, sizeof *indices);
    for (int rank = 0; rank < size; rank++)
        indices[rank] =
            rank < low->size ? rank_map_index(low, rank) : rank_map_index(upper, rank - low->size);
    struct rank_map members = rank_map_from_indices(indices, size);
    *result = comm_new(comm, comm_next_context(comm), comm->team.rank + (we_lead ? 0 : low->size),
                       &members, NULL);
    rank_map_release(&members);
    free(indices);
    return MPI_SUCCESS;
}
