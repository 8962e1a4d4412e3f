/* Barrier, gather, scatter and allgather. */
#include "base/settings.h"
#include "collective/plan.h"

enum {
    JOINED_BLOCK_BYTES = 8 * KIB,
    JOINED_RANKS = 5,
    ROTATED_BYTES = 64 * KIB,
};

static int wrap(int64_t rank, int size)
{
    return (int)(rank < 0 ? rank + size : rank >= size ? rank - size : rank);
}

/* Dissemination, log p steps: after round k a rank has heard, at some remove, from 2^k others. */
void plan_barrier(struct schedule *schedule, const struct subgroup *group)
{
    struct buffer nothing = buffer_of_bytes(NULL, 0);
    for (int64_t distance = 1; distance < group->size; distance *= 2) {
        schedule_send(schedule, group, wrap(group->rank + distance, group->size), nothing);
        schedule_receive(schedule, group, wrap(group->rank - distance, group->size), nothing);
        schedule_fence(schedule);
    }
}

/* Binomial gather: log p steps, n bytes. */
static void gather_in_family(struct schedule *schedule, const struct subgroup *group,
                             const struct pieces *pieces, const struct family *family)
{
    for (int i = family->child_count; i--;) {
        struct branch child = family->children[i];
        plan_receive_any(schedule, group, child.rank, pieces_range(pieces, child.first, child.end));
    }
    schedule_fence(schedule);
    if (family->parent >= 0)
        plan_send_any(schedule, group, family->parent,
                      pieces_range(pieces, family->first, family->end));
    schedule_fence(schedule);
}

/* Binomial scatter: log p steps, n bytes. */
static void scatter_in_family(struct schedule *schedule, const struct subgroup *group,
                              const struct pieces *pieces, const struct family *family)
{
    if (family->parent >= 0)
        plan_receive_any(schedule, group, family->parent,
                         pieces_range(pieces, family->first, family->end));
    schedule_fence(schedule);
    for (int i = 0; i < family->child_count; i++) {
        struct branch child = family->children[i];
        plan_send_any(schedule, group, child.rank, pieces_range(pieces, child.first, child.end));
    }
    schedule_fence(schedule);
}

void plan_gather_pieces(struct schedule *schedule, const struct subgroup *group,
                        const struct pieces *pieces, int root)
{
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    gather_in_family(schedule, group, pieces, &family);
}

void plan_scatter_pieces(struct schedule *schedule, const struct subgroup *group,
                         const struct pieces *pieces, int root)
{
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    scatter_in_family(schedule, group, pieces, &family);
}

/* Pieces [first, first + count) round the circle: two messages if they pass its end. */
static void move_arc(struct schedule *schedule, enum step_kind direction,
                     const struct subgroup *group, int peer, const struct pieces *pieces, int first,
                     int count)
{
    int before_end = (int)smaller(count, group->size - first);
    for (int part = 0; part <= (before_end < count); part++) {
        struct buffer data = part ? pieces_range(pieces, 0, count - before_end)
                                  : pieces_range(pieces, first, first + before_end);
        (direction == STEP_SEND ? plan_send_any : plan_receive_any)(schedule, group, peer, data);
    }
}

static int64_t arc_bytes(const struct pieces *pieces, int first, int64_t count)
{
    int64_t beyond = larger(0, first + count - pieces->count);
    return buffer_bytes(pieces_range(pieces, first, (int)(first + count - beyond))) +
           buffer_bytes(pieces_range(pieces, 0, (int)beyond));
}

/* Bruck's allgather, log p steps: on a rotated copy, every arc is one message. */
static void allgather_rotated(struct schedule *schedule, const struct subgroup *group,
                              const struct pieces *pieces)
{
    int rank = group->rank, size = group->size;
    struct buffer tail = pieces_range(pieces, rank, size), head = pieces_range(pieces, 0, rank);
    struct buffer copy = schedule_bytes(schedule, buffer_bytes(tail) + buffer_bytes(head));
    int64_t own = arc_bytes(pieces, rank, 1);
    schedule_copy(schedule, copy, pieces_range(pieces, rank, rank + 1));
    for (int64_t held = 1; held < size; held *= 2) {
        int64_t count = smaller(held, size - held);
        plan_send_any(schedule, group, wrap(rank - held, size),
                      buffer_slice(copy, 0, arc_bytes(pieces, rank, count)));
        plan_receive_any(schedule, group, wrap(rank + held, size),
                         buffer_slice(copy, arc_bytes(pieces, rank, held),
                                      arc_bytes(pieces, rank, held + count)));
        schedule_fence(schedule);
    }
    schedule_copy(schedule, pieces_range(pieces, rank + 1, size),
                  buffer_slice(copy, own, buffer_bytes(tail)));
    schedule_copy(schedule, head, buffer_slice(copy, buffer_bytes(tail), copy.count));
}

/* Bruck's allgather in place: at most 2 log p steps, n bytes. Each round doubles the arc of pieces
 * that a rank holds. */
void plan_allgather_pieces(struct schedule *schedule, const struct subgroup *group,
                           const struct pieces *pieces)
{
    int rank = group->rank, size = group->size;
    if (size > 3 && buffer_bytes(pieces_range(pieces, 0, size)) <= ROTATED_BYTES) {
        allgather_rotated(schedule, group, pieces);
        return;
    }
    for (int64_t held = 1; held < size; held *= 2) {
        int count = (int)smaller(held, size - held);
        int to = wrap(rank - held, size), from = wrap(rank + held, size);
        move_arc(schedule, STEP_SEND, group, to, pieces, rank, count);
        move_arc(schedule, STEP_RECEIVE, group, from, pieces, from, count);
        schedule_fence(schedule);
    }
}

/* Linear gather or scatter: p - 1 steps, n bytes. */
void plan_each(struct schedule *schedule, enum step_kind direction, const struct subgroup *group,
               const struct blocks *all, int skipped)
{
    for (int member = 0, started = 0; member < group->size; member++) {
        struct buffer block = blocks_at(all, member);
        if (member == skipped || !buffer_bytes(block))
            continue;
        (direction == STEP_SEND ? schedule_send : schedule_receive)(schedule, group, member, block);
        if (++started % PLAN_WINDOW == 0)
            schedule_fence(schedule);
    }
}

void plan_gather_directly(struct schedule *schedule, const struct subgroup *group,
                          struct buffer mine, const struct blocks *all, int root)
{
    if (group->rank == root) {
        plan_each(schedule, STEP_RECEIVE, group, all, root);
        schedule_copy(schedule, blocks_at(all, root), mine);
    } else {
        plan_send_any(schedule, group, root, mine);
    }
    schedule_fence(schedule);
}

void plan_scatter_directly(struct schedule *schedule, const struct subgroup *group,
                           const struct blocks *all, struct buffer mine, int root)
{
    if (group->rank == root) {
        plan_each(schedule, STEP_SEND, group, all, root);
        schedule_copy(schedule, mine, blocks_at(all, root));
    } else {
        plan_receive_any(schedule, group, root, mine);
    }
    schedule_fence(schedule);
}

bool plan_joins_blocks(int64_t block_bytes, int size)
{
    return size >= JOINED_RANKS && block_bytes < JOINED_BLOCK_BYTES;
}

/* Where a rank keeps its family's blocks of a gather or scatter. */
static struct pieces family_blocks(struct schedule *schedule, const struct subgroup *group,
                                   const struct family *family, struct buffer mine,
                                   const struct blocks *all)
{
    struct buffer block = family->parent < 0 ? all->data : mine;
    if (family->parent >= 0 && family->child_count) {
        int64_t bytes = buffer_bytes(mine);
        block = schedule_bytes(schedule, bytes * (family->end - family->first));
        block.count = bytes;
    }
    int64_t before = family->first * block.count;
    return (struct pieces){buffer_slice(block, -before, group->size * block.count - before),
                           group->size, NULL};
}

static bool is_joined(const struct subgroup *group, struct buffer mine, const struct blocks *all,
                      int root)
{
    return plan_joins_blocks(buffer_bytes(group->rank == root ? all->data : mine), group->size);
}

void plan_gather(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                 const struct blocks *all, int root)
{
    int rank = group->rank;
    if (is_joined(group, mine, all, root)) {
        struct family family;
        tree_family(rank, group->size, root, &family);
        struct pieces pieces = family_blocks(schedule, group, &family, mine, all);
        schedule_copy(schedule, pieces_range(&pieces, rank, rank + 1), mine);
        gather_in_family(schedule, group, &pieces, &family);
    } else {
        plan_gather_directly(schedule, group, mine, all, root);
    }
}

void plan_scatter(struct schedule *schedule, const struct subgroup *group, const struct blocks *all,
                  struct buffer mine, int root)
{
    int rank = group->rank;
    if (is_joined(group, mine, all, root)) {
        struct family family;
        tree_family(rank, group->size, root, &family);
        struct pieces pieces = family_blocks(schedule, group, &family, mine, all);
        scatter_in_family(schedule, group, &pieces, &family);
        schedule_copy(schedule, mine, pieces_range(&pieces, rank, rank + 1));
    } else {
        plan_scatter_directly(schedule, group, all, mine, root);
    }
}

static int64_t *running_sums(struct schedule *schedule, struct numbers counts, int count,
                             int64_t scale)
{
    int64_t *sums = schedule_bytes(schedule, (count + 1) * (int64_t)sizeof *sums).address;
    if (!sums)
        return NULL;
    sums[0] = 0;
    for (int i = 0; i < count; i++)
        sums[i + 1] = sums[i] + numbers_at(counts, i) * scale;
    return sums;
}

const int64_t *plan_offsets(struct schedule *schedule, const struct spread *spread, int count)
{
    return spread ? running_sums(schedule, spread->counts, count, 1) : NULL;
}

static bool lie_end_to_end(const struct spread *spread, int count)
{
    int64_t end = 0;
    for (int i = 0; i < count; end += numbers_at(spread->counts, i++))
        if (numbers_at(spread->counts, i) && numbers_at(spread->displacements, i) != end)
            return false;
    return true;
}

struct pieces plan_packed_blocks(struct schedule *schedule, const struct blocks *blocks, int count)
{
    const struct spread *spread = blocks->spread;
    if (!spread)
        return (struct pieces){buffer_slice(blocks->data, 0, blocks->data.count * count), count,
                               NULL};
    bool direct = lie_end_to_end(spread, count);
    int64_t *offsets =
        running_sums(schedule, spread->counts, count, direct ? 1 : blocks->data.type->size);
    int64_t total = offsets ? offsets[count] : 0;
    return (struct pieces){direct ? buffer_slice(blocks->data, 0, total)
                                  : schedule_bytes(schedule, total),
                           count, offsets};
}

void plan_unpack_blocks(struct schedule *schedule, const struct blocks *blocks,
                        const struct pieces *packed)
{
    if (packed->vector.address == blocks->data.address)
        return;
    for (int i = 0; i < packed->count; i++)
        schedule_copy(schedule, blocks_at(blocks, i), pieces_range(packed, i, i + 1));
}

void plan_allgather(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                    const struct blocks *all)
{
    struct pieces pieces = plan_packed_blocks(schedule, all, group->size);
    schedule_copy(schedule, pieces_range(&pieces, group->rank, group->rank + 1), mine);
    plan_allgather_pieces(schedule, group, &pieces);
    plan_unpack_blocks(schedule, all, &pieces);
}
