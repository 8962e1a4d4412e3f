/* MPI_Gatherv and MPI_Scatterv on a binomial tree, in two passes: 2 log p steps, n + 128 p bytes.
 * Only the root knows all the sizes, so first a header of one size for each rank takes the tree.
 * From the headers of its family a rank plans the rest: longer blocks take the tree too, joined in
 * a bundle, and the longest follow as messages of their own. */
#include "collective/plan.h"

enum { TREE_RANKS = 64 };

/* One rank's part in a call. */
struct relay {
    struct subgroup group;
    int root, first, end;         /* its family is [first, end) */
    struct block_header *headers; /* the family's */
    struct buffer mine;
    struct buffer *blocks; /* at the root of a gather */
};

static struct block_header *header_of(const struct relay *relay, int member)
{
    return &relay->headers[member - relay->first];
}

static bool is_bundled(const struct relay *relay, int member)
{
    int64_t length = header_of(relay, member)->length;
    return length > INLINE_BYTES && plan_joins_blocks(length, relay->group.size);
}

/* NULL if there is no memory. */
static struct relay *make_relay(struct schedule *schedule, const struct subgroup *group,
                                struct buffer mine, int root)
{
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    int64_t bytes = (family.end - family.first) * (int64_t)sizeof(struct block_header);
    struct relay *relay = schedule_bytes(schedule, sizeof *relay).address;
    struct block_header *headers = schedule_bytes(schedule, bytes).address;
    if (!relay || !headers)
        return NULL;
    memset(headers, 0, (size_t)bytes);
    *relay = (struct relay){*group, root, family.first, family.end, headers, mine, NULL};
    return relay;
}

static struct pieces all_headers(const struct relay *relay)
{
    int64_t each = sizeof(struct block_header);
    int size = relay->group.size;
    return (struct pieces){
        buffer_of_bytes(displace(relay->headers, -relay->first * each), size * each), size, NULL};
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
            offsets[i] + (is_bundled(relay, relay->first + i) ? relay->headers[i].length : 0);
    *bundle = (struct pieces){schedule_bytes(schedule, offsets[count]), relay->group.size,
                              displace(offsets, -relay->first * (int64_t)sizeof *offsets)};
    return bundle->vector.address;
}

static void fill_header(struct schedule *schedule, struct block_header *header, struct buffer block)
{
    header->length = buffer_bytes(block);
    if (header->length <= INLINE_BYTES)
        schedule_copy(schedule, buffer_of_bytes(header->bytes, header->length), block);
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
    if (buffer_bytes(block) > INLINE_BYTES && !is_bundled(relay, member))
        schedule_send(schedule, &relay->group, to, block);
}

/* Takes a member's block from wherever its length has put it. */
static void take(struct schedule *schedule, const struct relay *relay, const struct pieces *bundle,
                 int member, int from, struct buffer block)
{
    struct block_header *header = header_of(relay, member);
    if (header->length <= INLINE_BYTES)
        schedule_copy(schedule, block, buffer_of_bytes(header->bytes, header->length));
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
    struct relay *relay = group->size < TREE_RANKS ? NULL : make_relay(schedule, group, mine, root);
    if (!relay) {
        plan_gather_directly(schedule, group, mine, all, root);
        return;
    }
    if (group->rank == root) { /* its own header stays empty */
        relay->blocks = schedule_bytes(schedule, group->size * (int64_t)sizeof mine).address;
        for (int member = 0; relay->blocks && member < group->size; member++)
            relay->blocks[member] = blocks_at(all, member);
        schedule_copy(schedule, blocks_at(all, root), mine);
    } else {
        fill_header(schedule, header_of(relay, group->rank), mine);
    }
    struct pieces headers = all_headers(relay);
    plan_gather_pieces(schedule, group, &headers, root);
    schedule_sequel(schedule, gather_the_rest, relay,
                    group->rank == root ? all->data.type : mine.type);
}

static void scatter_from_root(struct schedule *schedule, const struct relay *relay,
                              const struct blocks *all)
{
    const struct subgroup *group = &relay->group;
    struct pieces headers = all_headers(relay), bundle;
    for (int member = 0; member < group->size; member++)
        if (member != relay->root)
            fill_header(schedule, header_of(relay, member), blocks_at(all, member));
    plan_scatter_pieces(schedule, group, &headers, relay->root);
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
    struct relay *relay = group->size < TREE_RANKS ? NULL : make_relay(schedule, group, mine, root);
    if (!relay) {
        plan_scatter_directly(schedule, group, all, mine, root);
    } else if (group->rank == root) {
        scatter_from_root(schedule, relay, all);
    } else {
        struct pieces headers = all_headers(relay);
        plan_scatter_pieces(schedule, group, &headers, root);
        schedule_sequel(schedule, scatter_the_rest, relay, mine.type);
    }
}
