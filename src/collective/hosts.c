#include "collective/hosts.h"

#include "base/allocate.h"
#include "collective/board.h"
#include "collective/plan.h"

#include <stdlib.h>

enum { SHORTEST_SEGMENT = 512 << 10, MOST_SEGMENTS = 8 };

static int host_of_rank(const struct team_hosts *hosts, int rank)
{
    return hosts->host_of(rank_map_index(&hosts->local.team->map, rank));
}

struct team_hosts *hosts_create(struct team *team, int (*host_of)(int index), int host_count)
{
    struct team_hosts hosts = {{.team = team}, {.team = team}, true, host_of};
    int size = team->map.size, own = host_of_rank(&hosts, team->rank);
    int *local = allocate_bytes((size_t)size * sizeof *local);
    int *leaders = allocate_bytes((size_t)host_count * sizeof *leaders);
    bool *seen = allocate((size_t)host_count, sizeof *seen);
    for (int rank = 0, previous = -1; rank < size; rank++) {
        int host = host_of_rank(&hosts, rank);
        hosts.consecutive &= !seen[host] || host == previous;
        if (!seen[host] && host == own)
            hosts.leaders.rank = hosts.leaders.size;
        if (!seen[host])
            leaders[hosts.leaders.size++] = rank;
        if (rank == team->rank)
            hosts.local.rank = hosts.local.size;
        if (host == own)
            local[hosts.local.size++] = rank;
        seen[host] = true;
        previous = host;
    }
    struct team_hosts *result = NULL;
    if (hosts.leaders.size > 1 && hosts.leaders.size < size) {
        hosts.local.ranks = rank_map_from_indices(local, hosts.local.size);
        hosts.leaders.ranks = rank_map_from_indices(leaders, hosts.leaders.size);
        result = allocate_bytes(sizeof *result);
        *result = hosts;
    }
    free(local);
    free(leaders);
    free(seen);
    return result;
}

void hosts_destroy(struct team_hosts *hosts)
{
    if (!hosts)
        return;
    rank_map_release(&hosts->local.ranks);
    rank_map_release(&hosts->leaders.ranks);
    free(hosts);
}

/* Which of the leaders is on the host of `rank`. It is the nearest below, or one before that. */
static int leader_of(const struct team_hosts *hosts, int rank)
{
    const struct rank_map *leaders = &hosts->leaders.ranks;
    int low = 0, host = host_of_rank(hosts, rank);
    for (int high = leaders->size; high - low > 1;) {
        int middle = tree_middle(low, high);
        *(rank_map_index(leaders, middle) <= rank ? &low : &high) = middle;
    }
    while (host_of_rank(hosts, rank_map_index(leaders, low)) != host)
        low--;
    return low;
}

void plan_flat(struct schedule *schedule, const struct subgroup *group,
               const struct operation *operation)
{
    const struct blocks *send = &operation->send, *receive = &operation->receive;
    int root = operation->root;
    switch ((enum operation_kind)operation->kind) {
    case OPERATION_BARRIER:
        plan_barrier(schedule, group);
        break;
    case OPERATION_BCAST:
        plan_bcast(schedule, group, receive->data, root);
        break;
    case OPERATION_GATHER:
        (operation->irregular ? plan_gatherv : plan_gather)(schedule, group, send->data, receive,
                                                            root);
        break;
    case OPERATION_SCATTER:
        (operation->irregular ? plan_scatterv : plan_scatter)(schedule, group, send, receive->data,
                                                              root);
        break;
    case OPERATION_ALLGATHER:
        plan_allgather(schedule, group, send->data, receive);
        break;
    case OPERATION_ALLTOALL:
        plan_alltoall(schedule, group, operation);
        break;
    case OPERATION_REDUCE:
        plan_reduce(schedule, group, send->data, receive->data, root);
        break;
    case OPERATION_ALLREDUCE:
        plan_allreduce(schedule, group, send->data, receive->data);
        break;
    case OPERATION_REDUCE_SCATTER:
        plan_reduce_scatter(schedule, group, send->data, receive);
        break;
    case OPERATION_SCAN:
    case OPERATION_EXSCAN:
        plan_scan(schedule, group, send->data, receive->data, operation->kind == OPERATION_EXSCAN);
        break;
    case OPERATION_NEIGHBOR_ALLGATHER:
    case OPERATION_NEIGHBOR_ALLTOALL:
        plan_neighbors(schedule, group, operation);
        break;
    }
}

static void plan_locally(struct schedule *schedule, const struct team_hosts *hosts,
                         const struct operation *operation)
{
    if (schedule->board && board_takes(schedule->board, operation))
        schedule_board(schedule, operation);
    else
        plan_flat(schedule, &hosts->local, operation);
}

static void bcast_locally(struct schedule *schedule, const struct team_hosts *hosts,
                          struct buffer data, int root)
{
    plan_locally(schedule, hosts,
                 &(struct operation){OPERATION_BCAST, .root = root, .send.data = data,
                                     .receive.data = data});
}

static void reduce_locally(struct schedule *schedule, const struct team_hosts *hosts,
                           struct buffer in, struct buffer out)
{
    plan_locally(schedule, hosts,
                 &(struct operation){OPERATION_REDUCE, .send.data = in, .receive.data = out,
                                     .op = schedule->op});
}

static void barrier(struct schedule *schedule, const struct team_hosts *hosts)
{
    plan_locally(schedule, hosts, &(struct operation){.kind = OPERATION_BARRIER});
    if (hosts->local.rank == 0)
        plan_barrier(schedule, &hosts->leaders);
    bcast_locally(schedule, hosts, buffer_of_bytes(NULL, 0), 0);
}

/* A broadcast or reduction climbs to the leader of each host, crosses among the leaders, and comes
 * down again. */
enum stage { STAGE_UP, STAGE_ACROSS, STAGE_DOWN };

static void bcast(struct schedule *schedule, const struct team_hosts *hosts, struct buffer data,
                  int root, enum stage stage)
{
    int source = leader_of(hosts, root);
    int local_root = source == hosts->leaders.rank ? rank_map_find(&hosts->local.ranks, root) : 0;
    if (stage == (local_root ? STAGE_UP : STAGE_DOWN))
        bcast_locally(schedule, hosts, data, local_root);
    if (stage == STAGE_ACROSS)
        plan_bcast(schedule, &hosts->leaders, data, source);
}

static void reduce(struct schedule *schedule, const struct team_hosts *hosts, struct buffer out,
                   int root, enum stage stage)
{
    struct subgroup all = subgroup_of(hosts->local.team);
    int target = leader_of(hosts, root), leader = rank_map_index(&hosts->leaders.ranks, target);
    if (stage == STAGE_ACROSS)
        plan_reduce(schedule, &hosts->leaders, out, out, target);
    else if (leader != root && all.rank == leader)
        schedule_send(schedule, &all, root, out);
    else if (leader != root && all.rank == root)
        schedule_receive(schedule, &all, leader, out);
}

static void plan_stage(struct schedule *schedule, const struct team_hosts *hosts,
                       const struct operation *operation, enum stage stage)
{
    struct buffer out = operation->receive.data;
    if (stage == STAGE_ACROSS && hosts->local.rank)
        return;
    if (operation->kind == OPERATION_BCAST)
        bcast(schedule, hosts, out, operation->root, stage);
    else if (stage == STAGE_UP)
        reduce_locally(schedule, hosts, operation->send.data, out);
    else if (operation->kind == OPERATION_REDUCE)
        reduce(schedule, hosts, out, operation->root, stage);
    else if (stage == STAGE_ACROSS)
        plan_allreduce(schedule, &hosts->leaders, out, out);
    else
        bcast_locally(schedule, hosts, out, 0);
}

/* In a reduce, a leader that is not the root needs room for its host's result. */
static struct operation with_room(struct schedule *schedule, const struct team_hosts *hosts,
                                  struct operation operation)
{
    struct buffer in = operation.send.data;
    if (operation.kind == OPERATION_REDUCE && hosts->local.rank == 0 &&
        hosts->local.team->rank != operation.root)
        operation.receive.data = schedule_elements(schedule, in.type, 0, in.count);
    return operation;
}

static bool goes_in_stages(const struct team_hosts *hosts, const struct operation *operation)
{
    if (operation->kind == OPERATION_REDUCE || operation->kind == OPERATION_ALLREDUCE)
        return hosts->consecutive || operation->op->commutative;
    return operation->kind == OPERATION_BCAST;
}

bool hosts_would_segment(const struct team_hosts *hosts, const struct operation *operation)
{
    return goes_in_stages(hosts, operation) &&
           buffer_bytes(operation->send.data) >= 2 * (int64_t)SHORTEST_SEGMENT &&
           (operation->kind == OPERATION_BCAST || operation->send.data.count >= MOST_SEGMENTS);
}

static struct operation segment_of(struct operation whole, int segment, int count)
{
    whole.send.data =
        pieces_range(&(struct pieces){whole.send.data, count, NULL}, segment, segment + 1);
    whole.receive.data =
        pieces_range(&(struct pieces){whole.receive.data, count, NULL}, segment, segment + 1);
    return whole;
}

static int run_stage(const struct team_hosts *hosts, struct board *board, struct operation segment,
                     enum stage stage)
{
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    schedule.board = board;
    schedule.op = segment.op;
    plan_stage(&schedule, hosts, &segment, stage);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return error;
}

/* Its messages are the only ones between hosts, so it can share the blocking tag. */
static int start_crossing(const struct team_hosts *hosts, struct operation segment,
                          struct request **request)
{
    struct schedule *schedule = schedule_create(BLOCKING_TAG, false, hosts->local.team->owner);
    schedule->op = segment.op;
    plan_stage(schedule, hosts, &segment, STAGE_ACROSS);
    return schedule_submit(schedule, request);
}

static int first_of(int error, int later)
{
    return error ? error : later;
}

static int run_segments(const struct team_hosts *hosts, struct board *board, struct operation whole)
{
    int count = (int)smaller(buffer_bytes(whole.send.data) / SHORTEST_SEGMENT, MOST_SEGMENTS);
    int error = MPI_SUCCESS;
    struct request *crossing = NULL;
    for (int i = 0; i <= count; i++) {
        if (i < count)
            error = first_of(error, run_stage(hosts, board, segment_of(whole, i, count), STAGE_UP));
        error = first_of(error, request_wait(&crossing, NULL));
        object_release(request_take_failed_owner());
        if (crossing)
            return error;
        if (i < count && hosts->local.rank == 0)
            error = first_of(error, start_crossing(hosts, segment_of(whole, i, count), &crossing));
        if (i)
            error = first_of(error,
                             run_stage(hosts, board, segment_of(whole, i - 1, count), STAGE_DOWN));
    }
    return error;
}

int hosts_run_in_segments(const struct team_hosts *hosts, struct board *board,
                          const struct operation *operation)
{
    struct schedule memory;
    schedule_open(&memory, BLOCKING_TAG, true);
    struct operation whole = with_room(&memory, hosts, *operation);
    struct buffer data = operation->receive.data;
    bool packs = false, is_root = hosts->local.team->rank == whole.root;
    if (whole.kind == OPERATION_BCAST)
        whole.send.data = whole.receive.data = plan_as_bytes(&memory, data, &packs);
    int error = memory.error;
    if (!error && packs && is_root)
        error = buffer_copy(whole.send.data, data);
    if (!error)
        error = run_segments(hosts, board, whole);
    if (!error && packs && !is_root)
        error = buffer_copy(data, whole.receive.data);
    schedule_close(&memory);
    return error;
}

static void allgather(struct schedule *schedule, const struct team_hosts *hosts, struct buffer mine,
                      struct buffer block)
{
    const struct subgroup *leaders = &hosts->leaders;
    int64_t first = rank_map_index(&hosts->local.ranks, 0) * block.count;
    struct pieces pieces = {buffer_slice(block, 0, hosts->local.team->map.size * block.count),
                            leaders->size, NULL};
    plan_locally(
        schedule, hosts,
        &(struct operation){OPERATION_GATHER, .send.data = mine,
                            .receive.data = buffer_slice(block, first, first + block.count)});
    if (hosts->local.rank == 0) {
        int64_t *offsets =
            schedule_bytes(schedule, (leaders->size + 1) * (int64_t)sizeof *offsets).address;
        for (int i = 0; offsets && i <= leaders->size; i++)
            offsets[i] = i < leaders->size ? rank_map_index(&leaders->ranks, i) * block.count
                                           : pieces.vector.count;
        pieces.offsets = offsets;
        plan_allgather_pieces(schedule, leaders, &pieces);
    }
    bcast_locally(schedule, hosts, pieces.vector, 0);
}

void plan_by_host(struct schedule *schedule, struct team *team, const struct team_hosts *hosts,
                  const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    struct buffer send = operation->send.data, receive = operation->receive.data;
    if (hosts && kind == OPERATION_BARRIER) {
        barrier(schedule, hosts);
    } else if (hosts && goes_in_stages(hosts, operation)) {
        struct operation whole = with_room(schedule, hosts, *operation);
        for (enum stage stage = STAGE_UP; stage <= STAGE_DOWN; stage++)
            plan_stage(schedule, hosts, &whole, stage);
    } else if (hosts && hosts->consecutive && kind == OPERATION_ALLGATHER &&
               !operation->irregular) {
        allgather(schedule, hosts, send, receive);
    } else {
        struct subgroup all = subgroup_of(team);
        plan_flat(schedule, &all, operation);
    }
}
