/* Broadcast, by a tree, in pieces or in a pipeline. */
#include "base/settings.h"
#include "collective/plan.h"

enum {
    SPLIT_BYTES = 64 * KIB,
    PIPELINE_BYTES_PER_LEVEL = 256 * KIB,
    LEAST_SEGMENT_BYTES = 32 * KIB,
    MESSAGE_COST_BYTES = 8 * KIB, /* what could be moved in the time that a message costs */
};

/* The pipeline has two binary trees, which each carry half of the data. Their nodes are numbered in
 * order, from 1, so that the odd ones are leaves; 0 is the broadcast's root, above both. A rank's
 * number in the second is one more than in the first, so it sends in only one of them. */
struct node {
    int depth;
    int parent, children[2]; /* ranks, or -1 */
};

static int levels_below(int size)
{
    return 32 - __builtin_clz((unsigned)size - 1);
}

/* 0 if there is none. */
static int child_of(int number, bool right, int size)
{
    if (!number)
        return right ? 1 << (levels_below(size) - 1) : 0;
    for (int step = (number & -number) / 2; step; step /= 2)
        if (!right || step < size - number)
            return right ? number + step : number - step;
    return 0;
}

static int rank_of(int number, int tree, int size, int root)
{
    int64_t distance = !tree || !number ? number : number == 1 ? size - 1 : number - 1;
    return (int)((root + distance) % size);
}

static struct node node_in(int tree, const struct party *party, int root)
{
    int size = party->size, own = party->rank - root + (party->rank < root ? size : 0);
    if (tree && own)
        own = own % (size - 1) + 1;
    struct node node = {.parent = -1};
    for (int number = 0; number != own; number = child_of(number, own > number, size)) {
        node.parent = rank_of(number, tree, size, root);
        node.depth++;
    }
    for (int side = 0; side < 2; side++) {
        int child = child_of(own, side, size);
        node.children[side] = child ? rank_of(child, tree, size, root) : -1;
    }
    return node;
}

/* All ranks count the same rounds: a segment goes down one level in each. */
static void bcast_in_pipeline(struct schedule *schedule, const struct party *party,
                              struct data bytes, int root)
{
    int levels = levels_below(party->size);
    int64_t segment = LEAST_SEGMENT_BYTES;
    while (2 * segment * levels / MESSAGE_COST_BYTES < bytes.count / segment / 2)
        segment *= 2;
    int count = (int)(bytes.count / segment / 2);
    struct pieces segments = {bytes, 2 * count, NULL};
    struct node nodes[] = {node_in(0, party, root), node_in(1, party, root)};
    for (int round = 0; round < count + levels; round++) {
        for (int tree = 0; tree < 2; tree++) {
            const struct node *node = &nodes[tree];
            int out = 2 * (round - node->depth) + tree, in = out + 2;
            if (node->parent >= 0 && in >= 0 && in < segments.count)
                schedule_receive(schedule, party, node->parent,
                                 pieces_range(&segments, in, in + 1));
            for (int side = 0; side < 2; side++)
                if (node->children[side] >= 0 && out >= 0 && out < segments.count)
                    schedule_send(schedule, party, node->children[side],
                                  pieces_range(&segments, out, out + 1));
        }
        schedule_fence(schedule);
    }
}

static void bcast_in_parts(struct schedule *schedule, const struct party *party, struct data data,
                           int root)
{
    bool packs = !data.type->contiguous;
    struct data bytes =
        packs ? schedule_bytes(schedule, data_bytes(data))
              : data_of_bytes(datatype_first_byte(data.type, data.buffer), data_bytes(data));
    if (packs && party->rank == root)
        schedule_copy(schedule, bytes, data);
    if (bytes.count / levels_below(party->size) >= PIPELINE_BYTES_PER_LEVEL) {
        bcast_in_pipeline(schedule, party, bytes, root);
    } else {
        struct pieces pieces = {bytes, party->size, NULL};
        plan_scatter_pieces(schedule, party, &pieces, root);
        plan_allgather_pieces(schedule, party, &pieces, root);
    }
    if (packs && party->rank != root)
        schedule_copy(schedule, data, bytes);
}

void plan_bcast(struct schedule *schedule, const struct party *party, struct data data, int root)
{
    if (party->size > 2 && data_bytes(data) >= SPLIT_BYTES) {
        bcast_in_parts(schedule, party, data, root);
        return;
    }
    struct family family;
    tree_family(party->rank, party->size, root, &family);
    if (family.parent >= 0)
        schedule_receive(schedule, party, family.parent, data);
    schedule_fence(schedule);
    for (int i = 0; i < family.child_count; i++)
        schedule_send(schedule, party, family.children[i].rank, data);
    schedule_fence(schedule);
}
