/* Opening and closing, and choosing between a board and a schedule. */
#include "base/allocate.h"
#include "base/counters.h"
#include "base/settings.h"
#include "collective/board.h"
#include "collective/hosts.h"
#include "collective/plan.h"
#include "message/context.h"
#include "transport/selection.h"

#include <stdlib.h>

enum {
    /* A board costs a few collectives to set up, which a short-lived communicator is spared. */
    CALLS_BEFORE_BOARD = 3,
    /* A persistent operation keeps its tag for good, so the others must never come round to it. */
    PERSISTENT_TAG = 1 << 30,
};

void collective_open(struct collective *collective, uint64_t context, int rank,
                     const struct rank_map *map, struct object *owner)
{
    *collective = (struct collective){0};
    team_open(&collective->team, context, rank, map, owner);
}

void collective_open_across(struct collective *collective, const struct rank_map *remote)
{
    const struct team *local = &collective->team;
    collective->across = allocate(1, sizeof *collective->across);
    team_open(collective->across, context_derive(local->context, CONTEXT_ACROSS, 0), local->rank,
              remote, local->owner);
}

void collective_close(struct collective *collective)
{
    if (collective->board)
        board_close(collective->board);
    hosts_destroy(collective->hosts);
    if (collective->across)
        team_close(collective->across);
    free(collective->across);
    team_close(&collective->team);
}

void collectives_close(void)
{
    boards_close();
    schedules_close();
}

static int next_tag(struct collective *collective, bool persistent)
{
    return (int)(collective->sequence++ % (BLOCKING_TAG - PERSISTENT_TAG)) +
           (persistent ? PERSISTENT_TAG : 0);
}

/* Only the launcher's map of one job is known to all members alike. */
static const struct hierarchy *hosts_of(struct collective *collective)
{
    if (job.host_count > 1 && !collective->knows_hosts) {
        collective->knows_hosts = true;
        if (rank_map_is_within_job(&collective->team.map))
            collective->hosts = hosts_create(&collective->team, job_host_of, job.host_count);
    }
    return collective->hosts;
}

static NEVER_INLINE void open_board(struct collective *collective)
{
    struct team *team = &collective->team;
    const struct hierarchy *hosts = hosts_of(collective);
    struct subgroup group = hosts ? hosts->local : subgroup_of(team);
    if (group.size == 1 || !rank_map_is_within_job(&team->map))
        return;
    int other = rank_map_index(&group.ranks, group.rank ? 0 : 1);
    if (peer_is_local(rank_map_index(&team->map, other)))
        collective->board =
            board_open(&group, settings.shared_collectives && transports_share_memory());
}

static void plan(struct schedule *schedule, struct collective *collective,
                 const struct operation *operation)
{
    if (operation->kind >= OPERATION_REDUCE && operation->kind <= OPERATION_EXSCAN)
        schedule->op = operation->op;
    counter_add(&counters.collectives_scheduled, 1);
    if (!operation->across) {
        plan_by_host(schedule, &collective->team, hosts_of(collective), operation);
        return;
    }
    struct subgroup local = subgroup_of(&collective->team),
                    remote = subgroup_of(collective->across);
    plan_across(schedule, &local, &remote, operation);
}

static NEVER_INLINE int run_schedule(struct collective *collective,
                                     const struct operation *operation)
{
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    schedule.board = collective->board;
    plan(&schedule, collective, operation);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return error;
}

int collective_run(struct collective *collective, const struct operation *operation)
{
    progress_breathe();
    /* A neighbourhood collective must not wait for ranks that are no neighbours. */
    if (operation->across || operation->kind >= OPERATION_NEIGHBOR_ALLGATHER)
        return run_schedule(collective, operation);
    if (UNLIKELY(collective->calls <= CALLS_BEFORE_BOARD) &&
        collective->calls++ == CALLS_BEFORE_BOARD)
        open_board(collective);
    struct board *board = collective->board;
    if (!board || collective->hosts || !board_takes(board, operation))
        return run_schedule(collective, operation);
    counter_add(&counters.collectives_shared, 1);
    return board_run(board, operation);
}

int collective_start(struct collective *collective, const struct operation *operation,
                     bool persistent, struct request **request)
{
    struct schedule *schedule =
        schedule_create(next_tag(collective, persistent), persistent, collective->team.owner);
    if (operation)
        plan(schedule, collective, operation);
    return schedule_submit(schedule, request);
}

int collective_barrier(struct collective *collective)
{
    return collective_run(collective, &(struct operation){.kind = OPERATION_BARRIER});
}

int collective_bcast(struct collective *collective, void *buffer, int64_t bytes, int root)
{
    struct buffer data = buffer_of_bytes(buffer, bytes);
    return collective_run(collective, &(struct operation){OPERATION_BCAST, .root = root,
                                                          .send.data = data, .receive.data = data});
}

static int allgather(struct collective *collective, const void *mine, struct blocks all)
{
    struct buffer own = blocks_at(&all, collective->team.rank);
    if (mine != MPI_IN_PLACE)
        own.address = (void *)mine;
    return collective_run(collective,
                          &(struct operation){OPERATION_ALLGATHER, .irregular = all.spread,
                                              .send.data = own, .receive = all});
}

static int alltoall(struct collective *collective, struct blocks send, struct blocks receive)
{
    bool in_place = send.data.address == MPI_IN_PLACE;
    return collective_run(
        collective,
        &(struct operation){OPERATION_ALLTOALL, .irregular = receive.spread, .in_place = in_place,
                            .send = in_place ? receive : send, .receive = receive});
}

static struct spread spread_of(const int64_t *sizes, const int64_t *offsets)
{
    return (struct spread){{sizes, true}, {offsets, true}, NULL};
}

int collective_allgather(struct collective *collective, const void *mine, int64_t bytes, void *all)
{
    return allgather(collective, mine, (struct blocks){buffer_of_bytes(all, bytes), NULL});
}

int collective_allgatherv(struct collective *collective, const void *mine, void *all,
                          const int64_t *sizes, const int64_t *offsets)
{
    struct spread spread = spread_of(sizes, offsets);
    return allgather(collective, mine, (struct blocks){buffer_of_bytes(all, 0), &spread});
}

int collective_alltoall(struct collective *collective, const void *send, int64_t bytes,
                        void *receive)
{
    return alltoall(collective, (struct blocks){buffer_of_bytes(send, bytes), NULL},
                    (struct blocks){buffer_of_bytes(receive, bytes), NULL});
}

int collective_alltoallv(struct collective *collective, const void *send, const int64_t *send_sizes,
                         const int64_t *send_offsets, void *receive, const int64_t *receive_sizes,
                         const int64_t *receive_offsets)
{
    struct spread sent = spread_of(send_sizes, send_offsets);
    struct spread received = spread_of(receive_sizes, receive_offsets);
    return alltoall(collective, (struct blocks){buffer_of_bytes(send, 0), &sent},
                    (struct blocks){buffer_of_bytes(receive, 0), &received});
}

int collective_allreduce(struct collective *collective, int64_t *values, int count, int operation)
{
    struct buffer data = {values, count, datatype_predefined(NUMBER_MPI_INT64_T)};
    return collective_run(collective, &(struct operation){OPERATION_ALLREDUCE, .send.data = data,
                                                          .receive.data = data,
                                                          .op = op_predefined(operation)});
}

int collective_swap_across(struct collective *collective, const void *send, int64_t send_bytes,
                           void *receive, int64_t receive_bytes)
{
    struct subgroup local = subgroup_of(&collective->team),
                    remote = subgroup_of(collective->across);
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    plan_swap_across(&schedule, &local, &remote, buffer_of_bytes(send, send_bytes),
                     buffer_of_bytes(receive, receive_bytes));
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return error;
}
