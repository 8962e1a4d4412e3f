/* Collectives between the two groups of an intercommunicator. Leader-based: a collective within a
 * group, one message between the ranks 0, and one within the other. */
#include "collective/plan.h"

void plan_swap_across(struct schedule *schedule, const struct subgroup *local,
                      const struct subgroup *remote, struct buffer out, struct buffer in)
{
    if (local->rank == 0) {
        schedule_receive(schedule, remote, 0, in);
        schedule_send(schedule, remote, 0, out);
        schedule_fence(schedule);
    }
    plan_bcast(schedule, local, in, 0);
}

static struct buffer reduce_to_leader(struct schedule *schedule, const struct subgroup *local,
                                      struct buffer in)
{
    struct buffer result = schedule_elements(schedule, in.type, 0, local->rank ? 0 : in.count);
    plan_reduce(schedule, local, in, result, 0);
    return result;
}

/* The leader's room for a block from each rank of its group. */
static struct blocks leader_blocks(struct schedule *schedule, const struct subgroup *local,
                                   struct buffer mine)
{
    int64_t bytes = buffer_bytes(mine);
    void *memory = schedule_bytes(schedule, local->rank ? 0 : bytes * local->size).address;
    return (struct blocks){buffer_of_bytes(memory, bytes), NULL};
}

static struct buffer all_blocks(const struct blocks *blocks, int count)
{
    return buffer_slice(blocks->data, 0, blocks->data.count * count);
}

static void plan_root(struct schedule *schedule, const struct subgroup *remote,
                      const struct operation *operation)
{
    bool sends = operation->kind == OPERATION_BCAST || operation->kind == OPERATION_SCATTER;
    const struct blocks *all = sends ? &operation->send : &operation->receive;
    struct buffer data = all->data;
    if (operation->kind == OPERATION_GATHER || operation->kind == OPERATION_SCATTER) {
        if (operation->irregular || !plan_joins_blocks(buffer_bytes(data), remote->size)) {
            plan_each(schedule, sends ? STEP_SEND : STEP_RECEIVE, remote, all, -1);
            return;
        }
        data = all_blocks(all, remote->size);
    }
    (sends ? schedule_send : schedule_receive)(schedule, remote, 0, data);
}

static void gather_to_root(struct schedule *schedule, const struct subgroup *local,
                           const struct subgroup *remote, const struct operation *operation)
{
    struct buffer mine = operation->send.data;
    if (operation->irregular || !plan_joins_blocks(buffer_bytes(mine), local->size)) {
        plan_send_any(schedule, remote, operation->root, mine);
        return;
    }
    struct blocks all = leader_blocks(schedule, local, mine);
    plan_gather(schedule, local, mine, &all, 0);
    if (local->rank == 0)
        schedule_send(schedule, remote, operation->root, all_blocks(&all, local->size));
}

static void scatter_from_root(struct schedule *schedule, const struct subgroup *local,
                              const struct subgroup *remote, const struct operation *operation)
{
    struct buffer mine = operation->receive.data;
    if (operation->irregular || !plan_joins_blocks(buffer_bytes(mine), local->size)) {
        plan_receive_any(schedule, remote, operation->root, mine);
        return;
    }
    struct blocks all = leader_blocks(schedule, local, mine);
    if (local->rank == 0)
        schedule_receive(schedule, remote, operation->root, all_blocks(&all, local->size));
    schedule_fence(schedule);
    plan_scatter(schedule, local, &all, mine, 0);
}

static void allgather(struct schedule *schedule, const struct subgroup *local,
                      const struct subgroup *remote, const struct operation *operation)
{
    struct buffer mine = operation->send.data;
    struct pieces theirs = plan_packed_blocks(schedule, &operation->receive, remote->size);
    if (!operation->irregular) {
        struct blocks ours = leader_blocks(schedule, local, mine);
        plan_gather(schedule, local, mine, &ours, 0);
        plan_swap_across(schedule, local, remote, all_blocks(&ours, local->size), theirs.vector);
        return;
    }
    /* Only the other group knows the sizes of this one's blocks. */
    plan_send_any(schedule, remote, 0, mine);
    for (int i = 0; local->rank == 0 && i < remote->size; i++)
        plan_receive_any(schedule, remote, i, pieces_range(&theirs, i, i + 1));
    schedule_fence(schedule);
    plan_bcast(schedule, local, theirs.vector, 0);
    plan_unpack_blocks(schedule, &operation->receive, &theirs);
}

static void reduce_scatter(struct schedule *schedule, const struct subgroup *local,
                           const struct subgroup *remote, struct buffer in,
                           const struct blocks *out)
{
    struct buffer ours = reduce_to_leader(schedule, local, in);
    struct blocks theirs = {schedule_elements(schedule, in.type, 0, ours.count), NULL};
    struct spread spread;
    if (local->rank == 0) {
        schedule_receive(schedule, remote, 0, theirs.data);
        schedule_send(schedule, remote, 0, ours);
        schedule_fence(schedule);
    }
    theirs.data.count = out->data.count;
    if (out->spread) {
        spread = (struct spread){
            out->spread->counts, {plan_offsets(schedule, out->spread, local->size), true}, NULL};
        theirs.spread = &spread;
    }
    if (!schedule->error)
        plan_flat(schedule, local,
                  &(struct operation){OPERATION_SCATTER, .irregular = out->spread, .send = theirs,
                                      .receive.data = out->data});
}

void plan_across(struct schedule *schedule, const struct subgroup *local,
                 const struct subgroup *remote, const struct operation *operation)
{
    struct buffer send = operation->send.data, receive = operation->receive.data;
    if (operation->root == MPI_PROC_NULL)
        return;
    if (operation->root == MPI_ROOT) {
        plan_root(schedule, remote, operation);
        return;
    }
    switch (operation->kind) {
    case OPERATION_BARRIER:
        plan_barrier(schedule, local);
        plan_swap_across(schedule, local, remote, buffer_of_bytes(NULL, 0),
                         buffer_of_bytes(NULL, 0));
        break;
    case OPERATION_BCAST:
        if (local->rank == 0)
            schedule_receive(schedule, remote, operation->root, receive);
        schedule_fence(schedule);
        plan_bcast(schedule, local, receive, 0);
        break;
    case OPERATION_GATHER:
        gather_to_root(schedule, local, remote, operation);
        break;
    case OPERATION_SCATTER:
        scatter_from_root(schedule, local, remote, operation);
        break;
    case OPERATION_ALLGATHER:
        allgather(schedule, local, remote, operation);
        break;
    case OPERATION_ALLTOALL:
        plan_swap_blocks(schedule, remote, operation, (int)larger(local->size, remote->size));
        break;
    case OPERATION_REDUCE:
        send = reduce_to_leader(schedule, local, send);
        if (local->rank == 0)
            schedule_send(schedule, remote, operation->root, send);
        break;
    case OPERATION_ALLREDUCE:
        plan_swap_across(schedule, local, remote, reduce_to_leader(schedule, local, send), receive);
        break;
    default: /* scans and neighbourhoods have no meaning here */
        reduce_scatter(schedule, local, remote, send, &operation->receive);
    }
}
