/* Opening and closing, and choosing between a board and a schedule. */
#include "base/allocate.h"
#include "base/counters.h"
#include "collective/board.h"
#include "collective/hosts.h"
#include "collective/plan.h"
#include "message/context.h"

#include <stdlib.h>

/* A persistent operation keeps its tag for good, so the others must never come round to it. */
enum { PERSISTENT_TAG = 1 << 30 };

void collective_open(struct collective *collective, uint64_t context, int rank,
                     const struct rank_map *map, struct object *owner)
{
    *collective = (struct collective){0};
    team_open(&collective->team, context, rank, map, owner);
    collective->team.needs_all = true;
}

void collective_open_across(struct collective *collective, const struct rank_map *remote)
{
    const struct team *local = &collective->team;
    collective->across = allocate(1, sizeof *collective->across);
    team_open(collective->across, context_derive(local->context, CONTEXT_ACROSS, 0), local->rank,
              remote, local->owner);
    collective->across->needs_all = true;
}

void collective_close(struct collective *collective)
{
    if (collective->board)
        board_close(collective->board);
    if (collective->queue.board)
        board_close(collective->queue.board);
    hosts_destroy(collective->hosts);
    if (collective->across)
        team_close(collective->across);
    free(collective->across);
    team_close(&collective->team);
}

void collectives_close(void)
{
    queues_close();
    boards_close();
    schedules_close();
}

static int next_tag(struct collective *collective, bool persistent)
{
    return (int)(collective->sequence++ % (BLOCKING_TAG - PERSISTENT_TAG)) +
           (persistent ? PERSISTENT_TAG : 0);
}

/* Only the launcher's map of one job is known to all members alike. */
static const struct team_hosts *hosts_of(struct collective *collective)
{
    if (job.host_count > 1 && !collective->knows_hosts) {
        collective->knows_hosts = true;
        if (rank_map_is_within_job(&collective->team.map))
            collective->hosts = hosts_create(&collective->team, job_host_of, job.host_count);
    }
    return collective->hosts;
}

static bool may_have_board(const struct subgroup *group)
{
    const struct team *team = group->team;
    if (group->size == 1 || !rank_map_is_within_job(&team->map))
        return false;
    return peer_is_local(
        rank_map_index(&team->map, rank_map_index(&group->ranks, group->rank ? 0 : 1)));
}

static NEVER_INLINE int open_board(struct collective *collective)
{
    const struct team_hosts *hosts = hosts_of(collective);
    struct subgroup group = hosts ? hosts->local : subgroup_of(&collective->team);
    if (!may_have_board(&group))
        return MPI_SUCCESS;
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    struct board *board = board_plan_opening(&schedule, &group, false);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    collective->board = board_confirm(board, error);
    return error;
}

/* A grid is connected, so all its ranks make each call. In a graph, a neighbourhood collective must
 * not wait for ranks that are no neighbours. */
static bool is_among_all(const struct operation *operation)
{
    return !operation->across &&
           (!operation_is_among_neighbors(operation) || operation->neighborhood->grid);
}

static void plan(struct schedule *schedule, struct collective *collective,
                 const struct operation *operation)
{
    if (operation_reduces(operation))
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
    schedule.board = collective->hosts ? collective->board : NULL;
    plan(&schedule, collective, operation);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return error;
}

static NEVER_INLINE int run_leftovers(const struct board *board, const struct operation *operation,
                                      int earlier_error)
{
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    board_plan_leftovers(&schedule, board, operation);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return earlier_error ? earlier_error : error;
}

int collective_run(struct collective *collective, const struct operation *operation)
{
    int error = MPI_SUCCESS;
    progress_breathe();
    if (!is_among_all(operation))
        return run_schedule(collective, operation);
    if (board_is_due(&collective->calls) && (error = open_board(collective)))
        return error;
    struct board *board = collective->board;
    if (collective->hosts && hosts_would_segment(collective->hosts, operation))
        return hosts_run_in_segments(collective->hosts, board, operation);
    if (!board || collective->hosts || !board_takes(board, operation))
        return run_schedule(collective, operation);
    counter_add(&counters.collectives_shared, 1);
    error = board_run(board, operation, true);
    return UNLIKELY(board->has_leftovers) ? run_leftovers(board, operation, error) : error;
}

static bool is_on_one_host(struct collective *collective)
{
    struct subgroup all = subgroup_of(&collective->team);
    return !hosts_of(collective) && may_have_board(&all);
}

/* Across hosts, calls with requests stay off the board: in its queue, each would wait for the
 * network's part of the one before. */
int collective_start(struct collective *collective, const struct operation *operation,
                     bool persistent, struct request **request)
{
    struct board_queue *queue = &collective->queue;
    struct team *team = &collective->team;
    int tag = next_tag(collective, persistent);
    bool may_share = operation && is_among_all(operation) && !hosts_of(collective);
    if (may_share && !persistent) {
        bool opens = board_is_due(&queue->calls) && is_on_one_host(collective);
        if (opens || queue_wants(queue, operation)) {
            *request = queue_start(queue, team, operation, tag, opens);
            return MPI_SUCCESS;
        }
    }
    struct schedule *schedule = schedule_create(tag, persistent, team->owner);
    if (operation)
        plan(schedule, collective, operation);
    int error = schedule_submit(schedule, request);
    if (!error && may_share && persistent && is_on_one_host(collective))
        *request = queue_prepare(team, operation, tag, *request);
    return error;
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
