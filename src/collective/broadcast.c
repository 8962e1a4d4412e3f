/* Broadcast, by a tree or in a pipeline. */
#include "base/settings.h"
#include "collective/plan.h"
#include "device/twin.h"

enum {
    PIPELINE_BYTES = 64 * KIB,
    MESSAGE_COST_BYTES = 8 * KIB, /* what could be moved in the time that a message costs */
};

/* Johnsson and Ho's pipelined broadcast: m segments take m - 1 + log p steps, the fewest possible.
 * It runs on a hypercube whose corner 0 is the root. In round t, each corner swaps with its
 * neighbour along dimension t, modulo their number. Segment t leaves the root then, and doubles its
 * holders in each round until that dimension comes again.
 *
 * Ranks beyond a power of two double up at corners from 1 on. One of a pair sends for the corner.
 * The other receives for it, and hands the sender the latest segment that is done everywhere. */
struct cube {
    const struct subgroup *group;
    struct pieces segments;
    int root, dimensions;
};

/* Negative while the corner has nothing yet. */
static int segment_sent(const struct cube *cube, int corner, int round)
{
    int age = cube->dimensions;
    while (age && !(corner >> (round + cube->dimensions - age) % cube->dimensions & 1))
        age--;
    return (int)smaller(round - age, cube->segments.count - 1);
}

static int twin_of(const struct cube *cube, int corner)
{
    int64_t twin = corner - 1 + (INT64_C(1) << cube->dimensions);
    return corner && twin < cube->group->size ? (int)twin : corner;
}

/* Its distance from the root. A pair changes roles whenever it receives what it must pass on, which
 * is in the rounds of the corner's own bits. */
static int member_at(const struct cube *cube, int corner, int round, bool sending)
{
    int earlier = corner & ((1 << round % cube->dimensions) - 1);
    int changes =
        __builtin_popcount(corner) * (round / cube->dimensions) + __builtin_popcount(earlier);
    return changes % 2 == sending ? twin_of(cube, corner) : corner;
}

static void move_segment(struct schedule *schedule, const struct cube *cube, bool sending,
                         int distance, int segment)
{
    if (segment >= 0)
        (sending ? schedule_send : schedule_receive)(
            schedule, cube->group, (int)(((int64_t)cube->root + distance) % cube->group->size),
            pieces_range(&cube->segments, segment, segment + 1));
}

static int segment_count(int64_t bytes, int size)
{
    int64_t later_rounds = 31 - __builtin_clz((unsigned)size - 1), count = 2;
    while (count * count * MESSAGE_COST_BYTES / later_rounds < bytes)
        count += 1 + count / 8;
    return (int)count;
}

static void bcast_in_pipeline(struct schedule *schedule, const struct subgroup *group,
                              struct buffer bytes, int root)
{
    int size = group->size, count = segment_count(bytes.count, size);
    struct cube cube = {group, {bytes, count, NULL}, root, 31 - __builtin_clz((unsigned)size)};
    int own = group->rank - root + (group->rank < root ? size : 0);
    int corner = own >> cube.dimensions ? own - (1 << cube.dimensions) + 1 : own;
    int mate = own == corner ? twin_of(&cube, corner) : corner;
    int rounds = count - 1 + cube.dimensions;
    for (int round = 0; round <= rounds; round++) {
        int neighbor = corner ^ 1 << round % cube.dimensions;
        bool sends = member_at(&cube, corner, round, true) == own;
        if (round < rounds && corner && (!sends || mate == own))
            move_segment(schedule, &cube, false, member_at(&cube, neighbor, round, true),
                         segment_sent(&cube, neighbor, round));
        if (round < rounds && neighbor && sends)
            move_segment(schedule, &cube, true, member_at(&cube, neighbor, round, false),
                         segment_sent(&cube, corner, round));
        if (mate != own)
            move_segment(schedule, &cube, !sends, mate, round - cube.dimensions - 1);
        if (mate != own && round == rounds)
            move_segment(schedule, &cube, sends, mate, count - 1);
        schedule_fence(schedule);
    }
}

struct buffer plan_as_bytes(struct schedule *schedule, struct buffer data, bool *packs)
{
    *packs = !datatype_original(data.type)->contiguous;
    struct buffer bytes =
        data.type->original
            ? twin_packed_form(data)
            : buffer_of_bytes(*packs ? NULL : datatype_first_byte(data.type, data.address),
                              buffer_bytes(data));
    return bytes.address ? bytes : schedule_bytes(schedule, buffer_bytes(data));
}

static void bcast_in_parts(struct schedule *schedule, const struct subgroup *group,
                           struct buffer data, int root)
{
    bool packs;
    struct buffer bytes = plan_as_bytes(schedule, data, &packs);
    if (packs && group->rank == root)
        schedule_copy(schedule, bytes, data);
    bcast_in_pipeline(schedule, group, bytes, root);
    if (packs && group->rank != root)
        schedule_copy(schedule, data, bytes);
}

/* For short data, a binomial tree: log p steps, n log p bytes. */
void plan_bcast(struct schedule *schedule, const struct subgroup *group, struct buffer data,
                int root)
{
    if (group->size > 2 && buffer_bytes(data) >= PIPELINE_BYTES) {
        bcast_in_parts(schedule, group, data, root);
        return;
    }
    struct family family;
    tree_family(group->rank, group->size, root, &family);
    if (family.parent >= 0)
        schedule_receive(schedule, group, family.parent, data);
    schedule_fence(schedule);
    for (int i = 0; i < family.child_count; i++)
        schedule_send(schedule, group, family.children[i].rank, data);
    schedule_fence(schedule);
}
