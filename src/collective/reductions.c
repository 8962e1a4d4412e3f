/* Reductions and scans. All keep rank order, so an operation need not commute. */
#include "base/settings.h"
#include "collective/plan.h"

/* From these sizes on, ranks divide the vector among them. Two ranks save no bytes by that, but
 * only arithmetic and scratch memory. */
enum { DIVIDED_BYTES = 32 * KIB, DIVIDED_PAIR_BYTES = 512 * KIB };

static bool is_divided(const struct subgroup *group, struct buffer in)
{
    return group->size > 1 &&
           buffer_bytes(in) >= (group->size > 2 ? DIVIDED_BYTES : DIVIDED_PAIR_BYTES);
}

static struct buffer scratch_like(struct schedule *schedule, struct buffer data)
{
    return schedule_elements(schedule, data.type, 0, data.count);
}

static void combine_in_order(struct schedule *schedule, struct buffer out, struct buffer mine,
                             struct buffer theirs, bool mine_is_upper)
{
    schedule_combine(schedule, out, mine_is_upper ? theirs : mine, mine_is_upper ? mine : theirs);
}

/* Recursive halving, for any p: 1 to 3 log p steps, 1 to 1.5 n bytes. Going up the tree, the ranks
 * of each range hold their combined vector in slices, in the order of tree_interleave(). When two
 * halves join, their ranks take turns, so each rank's new slice lies within its old one, between
 * the slices of two ranks of the other half. It gives them the rest of its old slice, and gets
 * their part of its new one. */
struct trade {
    int64_t old_first, first, cut, end, old_end; /* `before` has up to `cut`, `after` the rest */
    int before, after;
    bool upper;    /* this rank's half */
    bool leftmost; /* the range starts at rank 0 */
};

/* Lists them from the bottom of the tree, and returns how many. */
static int list_trades(const struct subgroup *group, const struct pieces *pieces,
                       struct trade *trades)
{
    struct fork path[TREE_DEPTH_LIMIT];
    int depth = tree_path(group->rank, group->size, path);
    for (int level = 0, place = 0; level < depth; level++) {
        struct fork fork = path[depth - 1 - level];
        bool upper = group->rank >= fork.middle;
        int both = fork.end - fork.first;
        int own = upper ? fork.end - fork.middle : fork.middle - fork.first;
        int joined = 2 * place + upper;
        trades[level] = (struct trade){
            .old_first = pieces_cut(pieces, place, own),
            .first = pieces_cut(pieces, joined, both),
            .cut = pieces_cut(pieces, (joined + 1) / 2, both - own),
            .end = pieces_cut(pieces, joined + 1, both),
            .old_end = pieces_cut(pieces, place + 1, own),
            .before = tree_interleave(fork.first, fork.end, (int)larger(joined - 1, 0)),
            .after = tree_interleave(fork.first, fork.end, (int)smaller(joined + 1, both - 1)),
            .upper = upper,
            .leftmost = fork.first == 0,
        };
        place = joined;
    }
    return depth;
}

typedef void mover(struct schedule *schedule, const struct subgroup *group, int peer,
                   struct buffer data);

static void move_new_slice(struct schedule *schedule, const struct subgroup *group, mover *move,
                           const struct trade *trade, struct buffer vector)
{
    move(schedule, group, trade->before, buffer_slice(vector, trade->first, trade->cut));
    move(schedule, group, trade->after, buffer_slice(vector, trade->cut, trade->end));
}

static void move_remainder(struct schedule *schedule, const struct subgroup *group, mover *move,
                           const struct trade *trade, struct buffer vector)
{
    move(schedule, group, trade->before, buffer_slice(vector, trade->old_first, trade->first));
    move(schedule, group, trade->after, buffer_slice(vector, trade->end, trade->old_end));
}

static struct buffer new_slice(const struct trade *trade, struct buffer vector)
{
    return buffer_slice(vector, trade->first, trade->end);
}

static struct buffer scratch_for(struct schedule *schedule, const struct trade *trade,
                                 struct datatype *type)
{
    return schedule_elements(schedule, type, trade->first, trade->end);
}

static void plan_trade(struct schedule *schedule, const struct subgroup *group,
                       const struct trade *trade, struct buffer mine, struct buffer theirs,
                       struct buffer out)
{
    move_new_slice(schedule, group, plan_receive_any, trade, theirs);
    move_remainder(schedule, group, plan_send_any, trade, mine);
    schedule_fence(schedule);
    combine_in_order(schedule, new_slice(trade, out), new_slice(trade, mine),
                     new_slice(trade, theirs), trade->upper);
}

/* Leaves piece tree_place() of the result in `out`, or in scratch if that is NULL, and makes
 * pieces->vector the vector that it is in. */
static void divide(struct schedule *schedule, const struct subgroup *group, struct pieces *pieces,
                   const struct buffer *out)
{
    struct trade trades[TREE_DEPTH_LIMIT];
    int depth = list_trades(group, pieces, trades);
    if (!depth)
        return;
    struct buffer mine = pieces->vector, theirs = scratch_for(schedule, trades, mine.type);
    pieces->vector.address = (out ? *out : scratch_for(schedule, trades, mine.type)).address;
    for (int level = 0; level < depth; level++)
        plan_trade(schedule, group, &trades[level], level ? pieces->vector : mine, theirs,
                   pieces->vector);
}

static struct subgroup interleaved(const struct subgroup *group)
{
    struct subgroup places = *group;
    places.rank = tree_place(group->rank, group->size);
    places.interleaved = true;
    return places;
}

/* Binomial reduce: log p steps, n log p bytes. */
static void reduce_up_tree(struct schedule *schedule, const struct subgroup *group,
                           struct buffer in, struct buffer out, int root)
{
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    struct buffer value = in, theirs = {0};
    if (family.child_count) {
        theirs = scratch_like(schedule, in);
        if (group->rank != root)
            out = scratch_like(schedule, in);
    }
    for (int i = family.child_count; i--; value = out) {
        int child = family.children[i].rank;
        schedule_receive(schedule, group, child, theirs);
        schedule_fence(schedule);
        combine_in_order(schedule, out, value, theirs, child < group->rank);
    }
    if (group->rank == root)
        schedule_copy(schedule, out, value);
    else
        schedule_send(schedule, group, family.parent, value);
    schedule_fence(schedule);
}

/* For long vectors, Rabenseifner's reduce: halving, then a gather. 2 to 2.5 n bytes. */
void plan_reduce(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                 struct buffer out, int root)
{
    if (!is_divided(group, in)) {
        reduce_up_tree(schedule, group, in, out, root);
        return;
    }
    struct pieces pieces = {in, group->size, NULL};
    if (group->rank != root)
        out = scratch_like(schedule, in);
    divide(schedule, group, &pieces, &out);
    struct subgroup places = interleaved(group);
    plan_gather_pieces(schedule, &places, &pieces, tree_place(root, group->size));
}

/* Recursive doubling: log p steps or one more, n log p bytes. At each fork, a rank swaps whole
 * vectors with one of the other half. If the lower half has a rank more, the first of the upper
 * half serves that one too. The first of a range has never been delayed by such a second message,
 * so the delays do not add up. */
static void double_up_tree(struct schedule *schedule, const struct subgroup *group,
                           struct buffer in, struct buffer out)
{
    struct fork path[TREE_DEPTH_LIMIT];
    struct buffer value = in, theirs = scratch_like(schedule, in);
    int rank = group->rank;
    for (int level = tree_path(rank, group->size, path); level--; value = out) {
        struct fork fork = path[level];
        bool upper = rank >= fork.middle, odd = (fork.end - fork.first) % 2;
        int partner = rank + (upper ? fork.first - fork.middle : fork.middle - fork.first);
        if (partner < fork.end)
            schedule_send(schedule, group, partner, value);
        if (odd && rank == fork.middle)
            schedule_send(schedule, group, fork.middle - 1, value);
        schedule_receive(schedule, group, partner < fork.end ? partner : fork.middle, theirs);
        schedule_fence(schedule);
        combine_in_order(schedule, out, value, theirs, upper);
    }
    schedule_copy(schedule, out, value);
}

/* For long vectors, Rabenseifner's allreduce: halving, then an allgather. 2 to 2.5 n bytes. */
void plan_allreduce(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                    struct buffer out)
{
    if (!is_divided(group, in)) {
        double_up_tree(schedule, group, in, out);
        return;
    }
    struct pieces pieces = {in, group->size, NULL};
    divide(schedule, group, &pieces, &out);
    struct subgroup places = interleaved(group);
    plan_allgather_pieces(schedule, &places, &pieces);
}

void plan_reduce_scatter(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                         const struct blocks *out)
{
    struct pieces pieces = {in, group->size, plan_offsets(schedule, out->spread, group->size)};
    divide(schedule, group, &pieces, NULL);
    int place = tree_place(group->rank, group->size);
    struct buffer held = pieces_range(&pieces, place, place + 1);
    if (place == group->rank) {
        schedule_copy(schedule, out->data, held);
        return;
    }
    plan_send_any(schedule, group, place, held);
    plan_receive_any(schedule, group, tree_interleave(0, group->size, group->rank), out->data);
    schedule_fence(schedule);
}

/* Hillis and Steele's scan: log p steps, n log p bytes. After round k, `value` combines the 2^k
 * ranks that end with this one. */
static void scan_by_doubling(struct schedule *schedule, const struct subgroup *group,
                             struct buffer in, struct buffer out, bool exclusive)
{
    int rank = group->rank;
    struct buffer value = in, theirs = scratch_like(schedule, in);
    struct buffer running = exclusive ? scratch_like(schedule, in) : out;
    for (int64_t distance = 1; distance < group->size; distance *= 2) {
        if (rank + distance < group->size)
            schedule_send(schedule, group, (int)(rank + distance), value);
        if (rank < distance)
            continue;
        schedule_receive(schedule, group, (int)(rank - distance), theirs);
        schedule_fence(schedule);
        if (!exclusive || rank + 2 * distance < group->size)
            schedule_combine(schedule, running, theirs, value);
        value = running;
        if (exclusive && distance == 1)
            schedule_copy(schedule, out, theirs);
        else if (exclusive)
            schedule_combine(schedule, out, theirs, out);
    }
    if (!exclusive)
        schedule_copy(schedule, out, value);
    schedule_fence(schedule);
}

/* Undoes a trade. `prefix` combines all ranks before the range, and `lower` its lower half; the
 * lower half's prefix is the first of those, and the upper half's is both. */
static void hand_down_prefix(struct schedule *schedule, const struct subgroup *group,
                             const struct trade *trade, struct buffer prefix, struct buffer lower,
                             struct buffer spare)
{
    struct buffer upper_prefix = lower;
    if (!trade->leftmost) {
        upper_prefix = spare;
        schedule_combine(schedule, new_slice(trade, spare), new_slice(trade, prefix),
                         new_slice(trade, lower));
    }
    if (trade->upper || !trade->leftmost)
        move_remainder(schedule, group, plan_receive_any, trade, prefix);
    if (!trade->upper || !trade->leftmost)
        move_new_slice(schedule, group, plan_send_any, trade, trade->upper ? prefix : upper_prefix);
    schedule_fence(schedule);
    if (trade->upper)
        schedule_copy(schedule, new_slice(trade, prefix), new_slice(trade, upper_prefix));
}

/* An up-sweep and down-sweep scan, by halving: 2 to 5 log p steps, 2 to 2.8 n bytes. */
static void scan_by_dividing(struct schedule *schedule, const struct subgroup *group,
                             struct buffer in, struct buffer out, bool exclusive)
{
    struct trade trades[TREE_DEPTH_LIMIT];
    struct buffer lower[TREE_DEPTH_LIMIT], upper[TREE_DEPTH_LIMIT], mine = in;
    int depth = list_trades(group, &(struct pieces){in, group->size, NULL}, trades);
    for (int level = 0; level < depth; level++) {
        struct buffer theirs = scratch_for(schedule, &trades[level], in.type);
        upper[level] = scratch_for(schedule, &trades[level], in.type);
        plan_trade(schedule, group, &trades[level], mine, theirs, upper[level]);
        lower[level] = trades[level].upper ? theirs : mine;
        mine = upper[level];
    }
    struct buffer prefix = in.address == out.address ? scratch_like(schedule, in) : out;
    for (int level = depth; level--;)
        hand_down_prefix(schedule, group, &trades[level], prefix, lower[level], upper[level]);
    if (group->rank && !exclusive)
        schedule_combine(schedule, out, prefix, in);
    else if (group->rank || !exclusive)
        schedule_copy(schedule, out, exclusive ? prefix : in);
}

void plan_scan(struct schedule *schedule, const struct subgroup *group, struct buffer in,
               struct buffer out, bool exclusive)
{
    /* With up to four ranks, doubling sends the vector no more often than dividing does. */
    if (group->size > 4 && is_divided(group, in))
        scan_by_dividing(schedule, group, in, out, exclusive);
    else
        scan_by_doubling(schedule, group, in, out, exclusive);
}
