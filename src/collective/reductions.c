/* Reductions and scans. All keep rank order, so an operation need not commute. */
#include "base/settings.h"
#include "collective/plan.h"

/* From these sizes on, ranks divide the vector among them. Two ranks save no bytes by that, but
 * only arithmetic and scratch memory. */
enum { DIVIDED_BYTES = 32 * KIB, DIVIDED_PAIR_BYTES = 512 * KIB };

static bool is_divided(const struct party *party, struct data in)
{
    return party->size > 1 &&
           data_bytes(in) >= (party->size > 2 ? DIVIDED_BYTES : DIVIDED_PAIR_BYTES);
}

static struct data scratch_like(struct schedule *schedule, struct data data)
{
    return schedule_elements(schedule, data.type, 0, data.count);
}

static void combine_in_order(struct schedule *schedule, struct data out, struct data mine,
                             struct data theirs, bool mine_is_upper)
{
    schedule_combine(schedule, out, mine_is_upper ? theirs : mine, mine_is_upper ? mine : theirs);
}

/* Dividing a vector. Going up the tree, the ranks of each range hold their combined vector in
 * slices, in the order of tree_interleave(). When two halves join, their ranks take turns, so each
 * rank's new slice lies within its old one, between the slices of two ranks of the other half. It
 * gives them the rest of its old slice, and gets their part of its new one. */
struct trade {
    int64_t old_first, first, cut, end, old_end; /* `before` has up to `cut`, `after` the rest */
    int before, after;
    bool upper;    /* this rank's half */
    bool leftmost; /* the range starts at rank 0 */
};

/* Lists them from the bottom of the tree, and returns how many. */
static int list_trades(const struct party *party, const struct pieces *pieces, struct trade *trades)
{
    struct fork path[TREE_DEPTH_LIMIT];
    int depth = tree_path(party->rank, party->size, path);
    for (int level = 0, place = 0; level < depth; level++) {
        struct fork fork = path[depth - 1 - level];
        bool upper = party->rank >= fork.middle;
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

typedef void mover(struct schedule *schedule, const struct party *party, int peer,
                   struct data data);

static void move_new_slice(struct schedule *schedule, const struct party *party, mover *move,
                           const struct trade *trade, struct data vector)
{
    move(schedule, party, trade->before, data_slice(vector, trade->first, trade->cut));
    move(schedule, party, trade->after, data_slice(vector, trade->cut, trade->end));
}

static void move_remainder(struct schedule *schedule, const struct party *party, mover *move,
                           const struct trade *trade, struct data vector)
{
    move(schedule, party, trade->before, data_slice(vector, trade->old_first, trade->first));
    move(schedule, party, trade->after, data_slice(vector, trade->end, trade->old_end));
}

static struct data new_slice(const struct trade *trade, struct data vector)
{
    return data_slice(vector, trade->first, trade->end);
}

static struct data scratch_for(struct schedule *schedule, const struct trade *trade,
                               struct datatype *type)
{
    return schedule_elements(schedule, type, trade->first, trade->end);
}

static void plan_trade(struct schedule *schedule, const struct party *party,
                       const struct trade *trade, struct data mine, struct data theirs,
                       struct data out)
{
    move_new_slice(schedule, party, plan_receive_any, trade, theirs);
    move_remainder(schedule, party, plan_send_any, trade, mine);
    schedule_fence(schedule);
    combine_in_order(schedule, new_slice(trade, out), new_slice(trade, mine),
                     new_slice(trade, theirs), trade->upper);
}

/* Leaves piece tree_place() of the result in `out`, or in scratch if that is NULL, and makes
 * pieces->vector the vector that it is in. */
static void divide(struct schedule *schedule, const struct party *party, struct pieces *pieces,
                   const struct data *out)
{
    struct trade trades[TREE_DEPTH_LIMIT];
    int depth = list_trades(party, pieces, trades);
    if (!depth)
        return;
    struct data mine = pieces->vector, theirs = scratch_for(schedule, trades, mine.type);
    pieces->vector.buffer = (out ? *out : scratch_for(schedule, trades, mine.type)).buffer;
    for (int level = 0; level < depth; level++)
        plan_trade(schedule, party, &trades[level], level ? pieces->vector : mine, theirs,
                   pieces->vector);
}

static struct party interleaved(const struct party *party)
{
    struct party places = *party;
    places.rank = tree_place(party->rank, party->size);
    places.interleaved = true;
    return places;
}

static void reduce_up_tree(struct schedule *schedule, const struct party *party, struct data in,
                           struct data out, int root)
{
    struct family family;
    tree_family(party->rank, party->size, root, &family);
    struct data value = in, theirs = {0};
    if (family.child_count) {
        theirs = scratch_like(schedule, in);
        if (party->rank != root)
            out = scratch_like(schedule, in);
    }
    for (int i = family.child_count; i--; value = out) {
        int child = family.children[i].rank;
        schedule_receive(schedule, party, child, theirs);
        schedule_fence(schedule);
        combine_in_order(schedule, out, value, theirs, child < party->rank);
    }
    if (party->rank == root)
        schedule_copy(schedule, out, value);
    else
        schedule_send(schedule, party, family.parent, value);
    schedule_fence(schedule);
}

void plan_reduce(struct schedule *schedule, const struct party *party, struct data in,
                 struct data out, int root)
{
    if (!is_divided(party, in)) {
        reduce_up_tree(schedule, party, in, out, root);
        return;
    }
    struct pieces pieces = {in, party->size, NULL};
    if (party->rank != root)
        out = scratch_like(schedule, in);
    divide(schedule, party, &pieces, &out);
    struct party places = interleaved(party);
    plan_gather_pieces(schedule, &places, &pieces, tree_place(root, party->size));
}

/* Recursive doubling: at each fork, a rank swaps whole vectors with one of the other half. If the
 * lower half has a rank more, the first of the upper half serves that one too. The first of a range
 * has never been delayed by such a second message, so the delays do not add up. */
static void double_up_tree(struct schedule *schedule, const struct party *party, struct data in,
                           struct data out)
{
    struct fork path[TREE_DEPTH_LIMIT];
    struct data value = in, theirs = scratch_like(schedule, in);
    int rank = party->rank;
    for (int level = tree_path(rank, party->size, path); level--; value = out) {
        struct fork fork = path[level];
        bool upper = rank >= fork.middle, odd = (fork.end - fork.first) % 2;
        int partner = rank + (upper ? fork.first - fork.middle : fork.middle - fork.first);
        if (partner < fork.end)
            schedule_send(schedule, party, partner, value);
        if (odd && rank == fork.middle)
            schedule_send(schedule, party, fork.middle - 1, value);
        schedule_receive(schedule, party, partner < fork.end ? partner : fork.middle, theirs);
        schedule_fence(schedule);
        combine_in_order(schedule, out, value, theirs, upper);
    }
    schedule_copy(schedule, out, value);
}

void plan_allreduce(struct schedule *schedule, const struct party *party, struct data in,
                    struct data out)
{
    if (!is_divided(party, in)) {
        double_up_tree(schedule, party, in, out);
        return;
    }
    struct pieces pieces = {in, party->size, NULL};
    divide(schedule, party, &pieces, &out);
    struct party places = interleaved(party);
    plan_allgather_pieces(schedule, &places, &pieces);
}

void plan_reduce_scatter(struct schedule *schedule, const struct party *party, struct data in,
                         const struct blocks *out)
{
    struct pieces pieces = {in, party->size, plan_offsets(schedule, out->spread, party->size)};
    divide(schedule, party, &pieces, NULL);
    int place = tree_place(party->rank, party->size);
    struct data held = pieces_range(&pieces, place, place + 1);
    if (place == party->rank) {
        schedule_copy(schedule, out->data, held);
        return;
    }
    plan_send_any(schedule, party, place, held);
    plan_receive_any(schedule, party, tree_interleave(0, party->size, party->rank), out->data);
    schedule_fence(schedule);
}

/* After round k, `value` combines the 2^k ranks that end with this one. */
static void scan_by_doubling(struct schedule *schedule, const struct party *party, struct data in,
                             struct data out, bool exclusive)
{
    int rank = party->rank;
    struct data value = in, theirs = scratch_like(schedule, in);
    struct data running = exclusive ? scratch_like(schedule, in) : out;
    for (int64_t distance = 1; distance < party->size; distance *= 2) {
        if (rank + distance < party->size)
            schedule_send(schedule, party, (int)(rank + distance), value);
        if (rank < distance)
            continue;
        schedule_receive(schedule, party, (int)(rank - distance), theirs);
        schedule_fence(schedule);
        if (!exclusive || rank + 2 * distance < party->size)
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
static void hand_down_prefix(struct schedule *schedule, const struct party *party,
                             const struct trade *trade, struct data prefix, struct data lower,
                             struct data spare)
{
    struct data upper_prefix = lower;
    if (!trade->leftmost) {
        upper_prefix = spare;
        schedule_combine(schedule, new_slice(trade, spare), new_slice(trade, prefix),
                         new_slice(trade, lower));
    }
    if (trade->upper || !trade->leftmost)
        move_remainder(schedule, party, plan_receive_any, trade, prefix);
    if (!trade->upper || !trade->leftmost)
        move_new_slice(schedule, party, plan_send_any, trade, trade->upper ? prefix : upper_prefix);
    schedule_fence(schedule);
    if (trade->upper)
        schedule_copy(schedule, new_slice(trade, prefix), new_slice(trade, upper_prefix));
}

static void scan_by_dividing(struct schedule *schedule, const struct party *party, struct data in,
                             struct data out, bool exclusive)
{
    struct trade trades[TREE_DEPTH_LIMIT];
    struct data lower[TREE_DEPTH_LIMIT], upper[TREE_DEPTH_LIMIT], mine = in;
    int depth = list_trades(party, &(struct pieces){in, party->size, NULL}, trades);
    for (int level = 0; level < depth; level++) {
        struct data theirs = scratch_for(schedule, &trades[level], in.type);
        upper[level] = scratch_for(schedule, &trades[level], in.type);
        plan_trade(schedule, party, &trades[level], mine, theirs, upper[level]);
        lower[level] = trades[level].upper ? theirs : mine;
        mine = upper[level];
    }
    struct data prefix = in.buffer == out.buffer ? scratch_like(schedule, in) : out;
    for (int level = depth; level--;)
        hand_down_prefix(schedule, party, &trades[level], prefix, lower[level], upper[level]);
    if (party->rank && !exclusive)
        schedule_combine(schedule, out, prefix, in);
    else if (party->rank || !exclusive)
        schedule_copy(schedule, out, exclusive ? prefix : in);
}

void plan_scan(struct schedule *schedule, const struct party *party, struct data in,
               struct data out, bool exclusive)
{
    /* With up to four ranks, doubling sends the vector no more often than dividing does. */
    if (party->size > 4 && is_divided(party, in))
        scan_by_dividing(schedule, party, in, out, exclusive);
    else
        scan_by_doubling(schedule, party, in, out, exclusive);
}
