/* MPI_Gatherv and MPI_Scatterv. Only the root knows all the sizes, so blocks cannot be joined on a
 * tree as they are. Among many ranks each has a pocket of one size instead, and the pockets take
 * the tree. They tell each rank the sizes in its family, from which it plans the rest: longer
 * blocks take the tree too, joined in a bundle, and the longest follow as messages of their own. */
#include "collective/plan.h"

enum { POCKETED_RANKS = 64 };

/* One rank's part in a call. */
struct relay {
    struct subgroup group;
    int root, first, end;   /* its family is [first, end) */
    struct pocket *pockets; /* the family's */
    struct buffer mine;
    struct buffer *blocks; /* at the root of a gather */
};

static struct pocket *pocket_of(const struct relay *relay, int member)
{
    return &relay->pockets[member - relay->first];
}

static bool is_bundled(const struct relay *relay, int member)
{
    int64_t length = pocket_of(relay, member)->length;
    return length > POCKET_BYTES && plan_joins_blocks(length, relay->group.size);
}

/* NULL if there is no memory. */
static struct relay *make_relay(struct schedule *schedule, const struct subgroup *group,
                                struct buffer mine, int root)
{
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    int64_t bytes = (family.end - family.first) * (int64_t)sizeof(struct pocket);
    struct relay *relay = schedule_bytes(schedule, sizeof *relay).address;
    struct pocket *pockets = schedule_bytes(schedule, bytes).address;
    if (!relay || !pockets)
        return NULL;
    memset(pockets, 0, (size_t)bytes);
    *relay = (struct relay){*group, root, family.first, family.end, pockets, mine, NULL};
    return relay;
}

static struct pieces all_pockets(const struct relay *relay)
{
    int64_t each = sizeof(struct pocket);
    int size = relay->group.size;
    return (struct pieces){
        buffer_of_bytes(displace(relay->pockets, -relay->first * each), size * each), size, NULL};
}

/* Room for the family's bundled blocks. False if there is no memory. */
static bool make_bundle(struct schedule *schedule, const struct relay *relay, struct pieces *bundle)
{
    int count = relay->end - relay->first;
    int64_t *offsets = schedule_bytes(schedule, (count + 1) * (int64_t)sizeof *offsets).address;
    if (!offsets)
        return false;
    offsets[0] = 0;
    for (int i = 0; i < count; i++)
        offsets[i + 1] =
            offsets[i] + (is_bundled(relay, relay->first + i) ? relay->pockets[i].length : 0);
    *bundle = (struct pieces){schedule_bytes(schedule, offsets[count]), relay->group.size,
                              displace(offsets, -relay->first * (int64_t)sizeof *offsets)};
    return bundle->vector.address;
}

static void fill_pocket(struct schedule *schedule, struct pocket *pocket, struct buffer block)
{
    pocket->length = buffer_bytes(block);
    if (pocket->length <= POCKET_BYTES)
        schedule_copy(schedule, buffer_of_bytes(pocket->bytes, pocket->length), block);
}

static void fill_bundle(struct schedule *schedule, const struct relay *relay,
                        const struct pieces *bundle, int member, struct buffer block)
{
    if (is_bundled(relay, member))
        schedule_copy(schedule, pieces_range(bundle, member, member + 1), block);
}

static void send_if_left(struct schedule *schedule, const struct relay *relay, int member, int to,
                         struct buffer block)
{
    if (buffer_bytes(block) > POCKET_BYTES && !is_bundled(relay, member))
        schedule_send(schedule, &relay->group, to, block);
}

/* Takes a member's block from wherever its length has put it. */
static void take(struct schedule *schedule, const struct relay *relay, const struct pieces *bundle,
                 int member, int from, struct buffer block)
{
    struct pocket *pocket = pocket_of(relay, member);
    if (pocket->length <= POCKET_BYTES)
        schedule_copy(schedule, block, buffer_of_bytes(pocket->bytes, pocket->length));
    else if (is_bundled(relay, member))
        schedule_copy(schedule, block, pieces_range(bundle, member, member + 1));
    else
        schedule_receive(schedule, &relay->group, from, block);
}

static void gather_the_rest(struct schedule *schedule, const void *context)
{
    const struct relay *relay = context;
    const struct subgroup *group = &relay->group;
    struct pieces bundle;
    if (!make_bundle(schedule, relay, &bundle))
        return;
    fill_bundle(schedule, relay, &bundle, group->rank, relay->mine);
    plan_gather_pieces(schedule, group, &bundle, relay->root);
    if (group->rank != relay->root) {
        send_if_left(schedule, relay, group->rank, relay->root, relay->mine);
        return;
    }
    for (int member = 0; member < group->size; member++) {
        take(schedule, relay, &bundle, member, member, relay->blocks[member]);
        if (member % PLAN_WINDOW == PLAN_WINDOW - 1)
            schedule_fence(schedule);
    }
}

void plan_gatherv(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                  const struct blocks *all, int root)
{
    struct relay *relay =
        group->size < POCKETED_RANKS ? NULL : make_relay(schedule, group, mine, root);
    if (!relay) {
        plan_gather_directly(schedule, group, mine, all, root);
        return;
    }
    if (group->rank == root) { /* its own pocket stays empty */
        relay->blocks = schedule_bytes(schedule, group->size * (int64_t)sizeof mine).address;
        for (int member = 0; relay->blocks && member < group->size; member++)
            relay->blocks[member] = blocks_at(all, member);
        schedule_copy(schedule, blocks_at(all, root), mine);
    } else {
        fill_pocket(schedule, pocket_of(relay, group->rank), mine);
    }
    struct pieces pockets = all_pockets(relay);
    plan_gather_pieces(schedule, group, &pockets, root);
    schedule_sequel(schedule, gather_the_rest, relay,
                    group->rank == root ? all->data.type : mine.type);
}

static void scatter_from_root(struct schedule *schedule, const struct relay *relay,
                              const struct blocks *all)
{
    const struct subgroup *group = &relay->group;
    struct pieces pockets = all_pockets(relay), bundle;
    for (int member = 0; member < group->size; member++)
        if (member != relay->root)
            fill_pocket(schedule, pocket_of(relay, member), blocks_at(all, member));
    plan_scatter_pieces(schedule, group, &pockets, relay->root);
    if (!make_bundle(schedule, relay, &bundle))
        return;
    for (int member = 0; member < group->size; member++)
        fill_bundle(schedule, relay, &bundle, member, blocks_at(all, member));
    plan_scatter_pieces(schedule, group, &bundle, relay->root);
    for (int member = 0; member < group->size; member++) {
        if (member != relay->root)
            send_if_left(schedule, relay, member, member, blocks_at(all, member));
        if (member % PLAN_WINDOW == PLAN_WINDOW - 1)
            schedule_fence(schedule);
    }
    schedule_copy(schedule, relay->mine, blocks_at(all, relay->root));
    schedule_fence(schedule);
}

static void scatter_the_rest(struct schedule *schedule, const void *context)
{
    const struct relay *relay = context;
    struct pieces bundle;
    if (!make_bundle(schedule, relay, &bundle))
        return;
    plan_scatter_pieces(schedule, &relay->group, &bundle, relay->root);
    take(schedule, relay, &bundle, relay->group.rank, relay->root, relay->mine);
}

void plan_scatterv(struct schedule *schedule, const struct subgroup *group,
                   const struct blocks *all, struct buffer mine, int root)
{
    struct relay *relay =
        group->size < POCKETED_RANKS ? NULL : make_relay(schedule, group, mine, root);
    if (!relay) {
        plan_scatter_directly(schedule, group, all, mine, root);
    } else if (group->rank == root) {
        scatter_from_root(schedule, relay, all);
    } else {
        struct pieces pockets = all_pockets(relay);
        plan_scatter_pieces(schedule, group, &pockets, root);
        schedule_sequel(schedule, scatter_the_rest, relay, mine.type);
    }
}
