#include "comm/recovery.h"

#include "base/allocate.h"
#include "collective/agreement.h"
#include "comm/construct.h"
#include "message/context.h"
#include "message/failure.h"
#include "transport/news.h"

#include <limits.h>
#include <stdlib.h>

int comm_refuse_revoked(struct comm *comm, struct request **request)
{
    if (!request)
        return MPIX_ERR_REVOKED;
    *request = request_born_failed(&comm->annotated.object, MPIX_ERR_REVOKED);
    return MPI_SUCCESS;
}

int comm_revoke(struct comm *comm)
{
    team_revoke(&comm->team);
    return MPI_SUCCESS;
}

/* Programs loop on this call and on those below, until they hear of something. */
int comm_test_revoked(struct comm *comm, int *flag)
{
    if (!comm_is_revoked(comm))
        progress_poll_politely();
    *flag = comm_is_revoked(comm);
    return MPI_SUCCESS;
}

static bool has_member(const struct comm *comm, int index)
{
    return rank_map_find(&comm->members, index) != MPI_UNDEFINED ||
           (comm->inter && rank_map_find(&comm->team.map, index) != MPI_UNDEFINED);
}

/* The members among the first `loss_count` losses, in the order in which they were lost. */
static struct group *group_of_lost(struct comm *comm, int loss_count)
{
    progress_hold();
    int count = 0, *indices = allocate((size_t)losses.count + 1, sizeof *indices);
    for (int i = 0; i < smaller(loss_count, losses.count); i++)
        if (has_member(comm, losses.indices[i]))
            indices[count++] = losses.indices[i];
    progress_release();
    struct rank_map map = rank_map_from_indices(indices, count);
    struct group *group = group_from_map(&map, comm->session);
    rank_map_release(&map);
    free(indices);
    return group;
}

int comm_get_failed(struct comm *comm, struct group **failed)
{
    progress_poll_politely();
    *failed = group_of_lost(comm, INT_MAX);
    return MPI_SUCCESS;
}

int comm_get_acknowledged(struct comm *comm, struct group **failed)
{
    *failed = group_of_lost(comm, comm->team.acknowledged_losses);
    return MPI_SUCCESS;
}

int comm_acknowledge(struct comm *comm, int most, int *acknowledged)
{
    progress_poll_politely();
    progress_hold();
    int count = 0, end = 0;
    for (; end < losses.count && (end < comm->team.acknowledged_losses || count < most); end++)
        count += has_member(comm, losses.indices[end]);
    comm->team.acknowledged_losses = end;
    progress_release();
    *acknowledged = count;
    return MPI_SUCCESS;
}

struct comm_agreement {
    struct agreement agreement;
    struct comm *comm;
    int *flag;           /* of an agreement */
    struct comm *shrunk; /* or of a shrinking, with its context to be */
    uint64_t context;
};

static void settle_cuts(const struct agreement *agreement, const struct ballot *decision)
{
    int present = 0, living = job.size;
    for (int place = 0, next = 0; place < agreement->size; place++) {
        const struct peer *member = agreement_member(agreement, place);
        if (next < decision->absent_count && (int)decision->absent[next].place == place)
            next++;
        else
            present += member->index < job.size;
    }
    for (int i = 0; i < losses.count; i++)
        living -= losses.indices[i] < job.size;
    if (present == living)
        news_forget_cuts();
}

/* Every member then knows of those losses, and says the same about their acknowledgement. */
static bool adopt_losses(const struct agreement *agreement, const struct ballot *decision)
{
    bool are_acknowledged = true;
    for (int i = 0; i < decision->absent_count; i++) {
        news_declare_lost(agreement_member(agreement, decision->absent[i].place));
        are_acknowledged &= decision->absent[i].is_acknowledged;
    }
    if (news_has_open_cuts())
        settle_cuts(agreement, decision);
    return are_acknowledged;
}

static void conclude_agreement(struct agreement *agreement, const struct ballot *decision)
{
    struct comm_agreement *own = (struct comm_agreement *)agreement;
    *own->flag = decision->flags[agreement->groups[0] != &own->comm->team.map && own->comm->inter];
    if (!adopt_losses(agreement, decision))
        agreement->request.status.error = MPIX_ERR_PROC_FAILED;
}

static struct rank_map survivors_of(const struct agreement *agreement, const struct rank_map *group,
                                    const struct ballot *decision)
{
    int first = group == agreement->groups[0] ? 0 : agreement->groups[0]->size;
    int count = 0, *indices = allocate((size_t)group->size + 1, sizeof *indices);
    for (int rank = 0, next = 0; rank < group->size; rank++) {
        while (next < decision->absent_count && (int)decision->absent[next].place < first + rank)
            next++;
        if (next == decision->absent_count || (int)decision->absent[next].place != first + rank)
            indices[count++] = rank_map_index(group, rank);
    }
    struct rank_map map = rank_map_from_indices(indices, count);
    free(indices);
    return map;
}

static void conclude_shrinking(struct agreement *agreement, const struct ballot *decision)
{
    struct comm_agreement *own = (struct comm_agreement *)agreement;
    const struct comm *comm = own->comm;
    adopt_losses(agreement, decision);
    struct rank_map members = survivors_of(agreement, &comm->members, decision), remote = {0};
    if (comm->inter)
        remote = survivors_of(agreement, &comm->team.map, decision);
    comm_reopen(own->shrunk, own->context, &members, comm->inter ? &remote : NULL);
    rank_map_release(&members);
    rank_map_release(&remote);
}

static struct comm_agreement *prepare(struct comm *comm)
{
    struct comm_agreement *own = agreement_create(sizeof *own, &comm->annotated.object);
    struct agreement *agreement = &own->agreement;
    const struct rank_map *remote = comm->inter ? &comm->team.map : NULL;
    bool remote_leads = remote && remote->size && !roster_is_named_first(&comm->members, remote);
    agreement->groups[remote_leads] = &comm->members;
    agreement->groups[!remote_leads] = remote;
    agreement->team = &comm->team;
    agreement->acknowledged_losses = comm->team.acknowledged_losses;
    own->comm = comm;
    return own;
}

int comm_start_agree(struct comm *comm, int *flag, struct request **request)
{
    struct comm_agreement *own = prepare(comm);
    own->flag = flag;
    own->agreement.flag = *flag;
    own->agreement.conclude = conclude_agreement;
    *request = &own->agreement.request;
    agreement_start(&own->agreement, comm->team.context);
    return MPI_SUCCESS;
}

/* Members may have made different numbers of children, since those calls can fail at some. */
int comm_start_shrink(struct comm *comm, struct comm **result, struct request **request)
{
    struct comm_agreement *own = prepare(comm);
    struct rank_map self = {.size = 1, .first = job.rank, .stride = 1};
    own->context = context_derive(comm->team.context, CONTEXT_SHRUNK, ++comm->shrinkings);
    *result = own->shrunk = comm_new(comm, team_fresh_context(), 0, &self, NULL);
    own->agreement.conclude = conclude_shrinking;
    *request = &own->agreement.request;
    agreement_start(&own->agreement, comm->team.context);
    return MPI_SUCCESS;
}

int comm_agree(struct comm *comm, int *flag)
{
    struct request *request = NULL;
    comm_start_agree(comm, flag, &request);
    return request_wait(&request, NULL);
}

int comm_shrink(struct comm *comm, struct comm **result)
{
    struct request *request = NULL;
    comm_start_shrink(comm, result, &request);
    return request_wait(&request, NULL);
}
