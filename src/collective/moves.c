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

/* Dissemination: after round k a rank has heard, at some remove, from 2^k others. */
void plan_barrier(struct schedule *schedule, const struct party *party)
{
    struct data nothing = data_of_bytes(NULL, 0);
    for (int64_t distance = 1; distance < party->size; distance *= 2) {
        schedule_send(schedule, party, wrap(party->rank + distance, party->size), nothing);
        schedule_receive(schedule, party, wrap(party->rank - distance, party->size), nothing);
        schedule_fence(schedule);
    }
}

static void gather_in_family(struct schedule *schedule, const struct party *party,
                             const struct pieces *pieces, const struct family *family)
{
    for (int i = family->child_count; i--;) {
        struct branch child = family->children[i];
        plan_receive_any(schedule, party, child.rank, pieces_range(pieces, child.first, child.end));
    }
    schedule_fence(schedule);
    if (family->parent >= 0)
        plan_send_any(schedule, party, family->parent,
                      pieces_range(pieces, family->first, family->end));
    schedule_fence(schedule);
}

static void scatter_in_family(struct schedule *schedule, const struct party *party,
                              const struct pieces *pieces, const struct family *family)
{
    if (family->parent >= 0)
        plan_receive_any(schedule, party, family->parent,
                         pieces_range(pieces, family->first, family->end));
    schedule_fence(schedule);
    for (int i = 0; i < family->child_count; i++) {
        struct branch child = family->children[i];
        plan_send_any(schedule, party, child.rank, pieces_range(pieces, child.first, child.end));
    }
    schedule_fence(schedule);
}

void plan_gather_pieces(struct schedule *schedule, const struct party *party,
                        const struct pieces *pieces, int root)
{
    struct family family;
    tree_family(party->rank, party->size, root, &family);
    gather_in_family(schedule, party, pieces, &family);
}

void plan_scatter_pieces(struct schedule *schedule, const struct party *party,
                         const struct pieces *pieces, int root)
{
    struct family family;
    tree_family(party->rank, party->size, root, &family);
    scatter_in_family(schedule, party, pieces, &family);
}

/* Pieces [first, first + count) round the circle: two messages if they pass its end. */
static void move_arc(struct schedule *schedule, enum step_kind direction, const struct party *party,
                     int peer, const struct pieces *pieces, int first, int count)
{
    int before_end = (int)smaller(count, party->size - first);
    for (int part = 0; part <= (before_end < count); part++) {
        struct data data = part ? pieces_range(pieces, 0, count - before_end)
                                : pieces_range(pieces, first, first + before_end);
        (direction == STEP_SEND ? plan_send_any : plan_receive_any)(schedule, party, peer, data);
    }
}

static int64_t arc_bytes(const struct pieces *pieces, int first, int64_t count)
{
    int64_t beyond = larger(0, first + count - pieces->count);
    return data_bytes(pieces_range(pieces, first, (int)(first + count - beyond))) +
           data_bytes(pieces_range(pieces, 0, (int)beyond));
}

/* For small data: on a copy that starts with this rank's piece, every arc is one message. */
static void allgather_rotated(struct schedule *schedule, const struct party *party,
                              const struct pieces *pieces)
{
    int rank = party->rank, size = party->size;
    struct data tail = pieces_range(pieces, rank, size), head = pieces_range(pieces, 0, rank);
    struct data copy = schedule_bytes(schedule, data_bytes(tail) + data_bytes(head));
    int64_t own = arc_bytes(pieces, rank, 1);
    schedule_copy(schedule, copy, pieces_range(pieces, rank, rank + 1));
    for (int64_t held = 1; held < size; held *= 2) {
        int64_t count = smaller(held, size - held);
        plan_send_any(schedule, party, wrap(rank - held, size),
                      data_slice(copy, 0, arc_bytes(pieces, rank, count)));
        plan_receive_any(
            schedule, party, wrap(rank + held, size),
            data_slice(copy, arc_bytes(pieces, rank, held), arc_bytes(pieces, rank, held + count)));
        schedule_fence(schedule);
    }
    schedule_copy(schedule, pieces_range(pieces, rank + 1, size),
                  data_slice(copy, own, data_bytes(tail)));
    schedule_copy(schedule, head, data_slice(copy, data_bytes(tail), copy.count));
}

/* Each round doubles the arc of pieces that a rank holds, so both the rounds and the bytes are the
 * fewest possible, for any number of ranks. */
void plan_allgather_pieces(struct schedule *schedule, const struct party *party,
                           const struct pieces *pieces)
{
    int rank = party->rank, size = party->size;
    if (size > 3 && data_bytes(pieces_range(pieces, 0, size)) <= ROTATED_BYTES) {
        allgather_rotated(schedule, party, pieces);
        return;
    }
    for (int64_t held = 1; held < size; held *= 2) {
        int count = (int)smaller(held, size - held);
        int to = wrap(rank - held, size), from = wrap(rank + held, size);
        move_arc(schedule, STEP_SEND, party, to, pieces, rank, count);
        move_arc(schedule, STEP_RECEIVE, party, from, pieces, from, count);
        schedule_fence(schedule);
    }
}

void plan_each(struct schedule *schedule, enum step_kind direction, const struct party *party,
               const struct blocks *all, int skipped)
{
    for (int member = 0, started = 0; member < party->size; member++) {
        struct data block = blocks_at(all, member);
        if (member == skipped || !data_bytes(block))
            continue;
        (direction == STEP_SEND ? schedule_send : schedule_receive)(schedule, party, member, block);
        if (++started % PLAN_WINDOW == 0)
            schedule_fence(schedule);
    }
}

void plan_gather_directly(struct schedule *schedule, const struct party *party, struct data mine,
                          const struct blocks *all, int root)
{
    if (party->rank == root) {
        plan_each(schedule, STEP_RECEIVE, party, all, root);
        schedule_copy(schedule, blocks_at(all, root), mine);
    } else {
        plan_send_any(schedule, party, root, mine);
    }
    schedule_fence(schedule);
}

void plan_scatter_directly(struct schedule *schedule, const struct party *party,
                           const struct blocks *all, struct data mine, int root)
{
    if (party->rank == root) {
        plan_each(schedule, STEP_SEND, party, all, root);
        schedule_copy(schedule, mine, blocks_at(all, root));
    } else {
        plan_receive_any(schedule, party, root, mine);
    }
    schedule_fence(schedule);
}

bool plan_joins_blocks(int64_t block_bytes, int size)
{
    return size >= JOINED_RANKS && block_bytes < JOINED_BLOCK_BYTES;
}

/* Where a rank keeps its family's blocks of a gather or scatter. */
static struct pieces family_blocks(struct schedule *schedule, const struct party *party,
                                   const struct family *family, struct data mine,
                                   const struct blocks *all)
{
    struct data block = family->parent < 0 ? all->data : mine;
    if (family->parent >= 0 && family->child_count) {
        int64_t bytes = data_bytes(mine);
        block = schedule_bytes(schedule, bytes * (family->end - family->first));
        block.count = bytes;
    }
    int64_t before = family->first * block.count;
    return (struct pieces){data_slice(block, -before, party->size * block.count - before),
                           party->size, NULL};
}

static bool is_joined(const struct party *party, struct data mine, const struct blocks *all,
                      int root)
{
    return plan_joins_blocks(data_bytes(party->rank == root ? all->data : mine), party->size);
}

void plan_gather(struct schedule *schedule, const struct party *party, struct data mine,
                 const struct blocks *all, int root)
{
    int rank = party->rank;
    if (is_joined(party, mine, all, root)) {
        struct family family;
        tree_family(rank, party->size, root, &family);
        struct pieces pieces = family_blocks(schedule, party, &family, mine, all);
        schedule_copy(schedule, pieces_range(&pieces, rank, rank + 1), mine);
        gather_in_family(schedule, party, &pieces, &family);
    } else {
        plan_gather_directly(schedule, party, mine, all, root);
    }
}

void plan_scatter(struct schedule *schedule, const struct party *party, const struct blocks *all,
                  struct data mine, int root)
{
    int rank = party->rank;
    if (is_joined(party, mine, all, root)) {
        struct family family;
        tree_family(rank, party->size, root, &family);
        struct pieces pieces = family_blocks(schedule, party, &family, mine, all);
        scatter_in_family(schedule, party, &pieces, &family);
        schedule_copy(schedule, mine, pieces_range(&pieces, rank, rank + 1));
    } else {
        plan_scatter_directly(schedule, party, all, mine, root);
    }
}

static int64_t *running_sums(struct schedule *schedule, struct numbers counts, int count,
                             int64_t scale)
{
    int64_t *sums = schedule_bytes(schedule, (count + 1) * (int64_t)sizeof *sums).buffer;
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
        return (struct pieces){data_slice(blocks->data, 0, blocks->data.count * count), count,
                               NULL};
    bool direct = lie_end_to_end(spread, count);
    int64_t *offsets =
        running_sums(schedule, spread->counts, count, direct ? 1 : blocks->data.type->size);
    int64_t total = offsets ? offsets[count] : 0;
    return (struct pieces){direct ? data_slice(blocks->data, 0, total)
                                  : schedule_bytes(schedule, total),
                           count, offsets};
}

void plan_unpack_blocks(struct schedule *schedule, const struct blocks *blocks,
                        const struct pieces *packed)
{
    if (packed->vector.buffer == blocks->data.buffer)
        return;
    for (int i = 0; i < packed->count; i++)
        schedule_copy(schedule, blocks_at(blocks, i), pieces_range(packed, i, i + 1));
}

/* The block leaves from where it is, so that its own copy is made while it travels. */
static void allgather_in_pair(struct schedule *schedule, const struct party *party,
                              struct data mine, const struct blocks *all)
{
    int other = !party->rank;
    plan_send_any(schedule, party, other, mine);
    plan_receive_any(schedule, party, other, blocks_at(all, other));
    schedule_copy(schedule, blocks_at(all, party->rank), mine);
    schedule_fence(schedule);
}

void plan_allgather(struct schedule *schedule, const struct party *party, struct data mine,
                    const struct blocks *all)
{
    if (party->size == 2) {
        allgather_in_pair(schedule, party, mine, all);
        return;
    }
    struct pieces pieces = plan_packed_blocks(schedule, all, party->size);
    schedule_copy(schedule, pieces_range(&pieces, party->rank, party->rank + 1), mine);
    plan_allgather_pieces(schedule, party, &pieces);
    plan_unpack_blocks(schedule, all, &pieces);
}
