/* All-to-all, among all ranks or among neighbours. */
#include "collective/plan.h"

enum { FORWARDED_BLOCK_BYTES = 256, FORWARDED_RANKS = 12, IN_PLACE_SCRATCH_BYTES = 1 << 20 };

/* Copies the blocks whose index has the bit `distance` to or from `packed`, and counts them. */
static struct buffer copy_selected(struct schedule *schedule, struct buffer all, int64_t block,
                                   int64_t distance, char *packed, bool packing)
{
    int64_t run = distance * block, whole = all.count / (2 * run);
    int64_t rest = larger(0, all.count % (2 * run) - run);
    char *spaced = displace(all.address, run);
    for (int part = 0; part < 2; part++) {
        char *near = displace(packed, part * whole * run);
        char *far = displace(spaced, part * whole * 2 * run);
        int64_t bytes = part ? rest : run, count = part ? 1 : whole;
        schedule_copy_runs(schedule, packing
                                         ? (struct runs){near, far, run, 2 * run, bytes, count}
                                         : (struct runs){far, near, 2 * run, run, bytes, count});
    }
    return buffer_of_bytes(packed, whole * run + rest);
}

/* Bruck's all-to-all: log p steps, n log p / 2 bytes. A block that must travel d ranks onward makes
 * one hop for each bit of d. */
static void forward_blocks(struct schedule *schedule, const struct subgroup *group,
                           struct buffer send, struct buffer receive)
{
    int rank = group->rank, size = group->size;
    int64_t block = buffer_bytes(receive), total = block * size;
    struct buffer work = schedule_bytes(schedule, total), spare = schedule_bytes(schedule, total);
    int64_t turn = (size - rank) * block;
    schedule_copy(schedule, buffer_slice(work, 0, turn),
                  buffer_slice(send, rank * send.count, size * send.count));
    schedule_copy(schedule, buffer_slice(work, turn, total),
                  buffer_slice(send, 0, rank * send.count));
    for (int64_t distance = 1; distance < size; distance *= 2) {
        struct buffer out = copy_selected(schedule, work, block, distance, spare.address, true);
        struct buffer in = buffer_slice(spare, out.count, 2 * out.count);
        schedule_send(schedule, group, (int)((rank + distance) % size), out);
        schedule_receive(schedule, group, (int)((rank - distance + size) % size), in);
        schedule_fence(schedule);
        copy_selected(schedule, work, block, distance, in.address, false);
    }
    /* Block d of `work` came from rank - d. */
    schedule_copy_runs(schedule, (struct runs){displace(spare.address, rank * block), work.address,
                                               -block, block, block, rank + 1});
    schedule_copy_runs(schedule, (struct runs){displace(spare.address, total - block),
                                               displace(work.address, (rank + 1) * block), -block,
                                               block, block, size - rank - 1});
    schedule_copy(schedule, buffer_slice(receive, 0, size * receive.count), spare);
}

/* Room for the largest block, and for a window of small ones. */
static struct buffer in_place_scratch(struct schedule *schedule, const struct subgroup *group,
                                      const struct blocks *blocks)
{
    int64_t largest = 0, total = 0;
    for (int i = 0; i < group->size; i++) {
        int64_t bytes = i == group->rank ? 0 : buffer_bytes(blocks_at(blocks, i));
        largest = larger(largest, bytes);
        total += bytes;
    }
    return schedule_bytes(schedule, larger(largest, smaller(total, IN_PLACE_SCRATCH_BYTES)));
}

/* Pairwise exchange: p steps, n bytes. In turn t, the two ranks whose sum is t swap blocks. As all
 * take their turns in one order, each may put its fences where it likes. */
void plan_swap_blocks(struct schedule *schedule, const struct subgroup *group,
                      const struct operation *operation, int turns)
{
    struct buffer scratch = {0};
    if (operation->in_place)
        scratch = in_place_scratch(schedule, group, &operation->receive);
    int64_t used = 0;
    for (int turn = 0, started = 0; turn < turns; turn++) {
        int peer = turn - group->rank + (turn < group->rank ? turns : 0);
        if (peer >= group->size || (peer == group->rank && !operation->across))
            continue;
        struct buffer out = blocks_at(&operation->send, peer);
        struct buffer in = blocks_at(&operation->receive, peer);
        int64_t bytes = buffer_bytes(out);
        if (!bytes && !buffer_bytes(in))
            continue;
        if (started++ == PLAN_WINDOW || (operation->in_place && used + bytes > scratch.count)) {
            schedule_fence(schedule);
            started = 1;
            used = 0;
        }
        if (operation->in_place) {
            out = buffer_slice(scratch, used, used + bytes);
            used += bytes;
            schedule_copy(schedule, out, in);
        }
        plan_receive_any(schedule, group, peer, in);
        plan_send_any(schedule, group, peer, out);
    }
}

void plan_alltoall(struct schedule *schedule, const struct subgroup *group,
                   const struct operation *operation)
{
    const struct blocks *send = &operation->send, *receive = &operation->receive;
    if (!operation->irregular && group->size >= FORWARDED_RANKS &&
        buffer_bytes(receive->data) <= FORWARDED_BLOCK_BYTES) {
        forward_blocks(schedule, group, send->data, receive->data);
    } else {
        plan_swap_blocks(schedule, group, operation, group->size);
        schedule_copy(schedule, blocks_at(receive, group->rank), blocks_at(send, group->rank));
    }
    schedule_fence(schedule);
}

/* Direct: one message for each neighbour, all at once. */
void plan_neighbors(struct schedule *schedule, const struct subgroup *group,
                    const struct operation *operation)
{
    const struct neighborhood *neighbors = operation->neighborhood;
    for (int i = 0; i < neighbors->source_count; i++) {
        /* What a rank sends downward arrives from above. If one rank is both neighbours, only the
         * order of the receives tells its two messages apart. */
        int index = neighbors->grid ? i ^ 1 : i;
        if (neighbors->sources[index] != MPI_PROC_NULL)
            schedule_receive(schedule, group, neighbors->sources[index],
                             blocks_at(&operation->receive, index));
    }
    bool personal = operation->kind == OPERATION_NEIGHBOR_ALLTOALL;
    for (int i = 0; i < neighbors->destination_count; i++)
        if (neighbors->destinations[i] != MPI_PROC_NULL)
            schedule_send(schedule, group, neighbors->destinations[i],
                          blocks_at(&operation->send, personal ? i : 0));
}
