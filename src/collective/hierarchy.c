#include "collective/hierarchy.h"

#include "base/allocate.h"
#include "collective/tree.h"

#include <stdlib.h>

struct builder {
    struct hierarchy *hierarchy;
    enum hierarchy_shape shape;
    const struct locality *localities;
    int node_count;
};

/* A node's children: child i has the positions from starts[i] up to starts[i + 1]. */
struct brood {
    int count;
    int starts[HIERARCHY_RADIX + 1];
};

void member_list_add(struct member_list *list, int member)
{
    if (member_list_is_everyone(list))
        return;
    for (int i = 0; i < list->count; i++)
        if (list->members[i] == member)
            return;
    if (list->count++ < MOST_LISTED)
        list->members[list->count - 1] = member;
}

/* The largest kind of part that two members do not share, or LOCALITY_LEVELS. */
static int level_between(const struct locality *one, const struct locality *other)
{
    int level = 0;
    while (level < LOCALITY_LEVELS && one->parts[level] == other->parts[level])
        level++;
    return level;
}

static int level_before(const struct builder *builder, int position)
{
    const int *members = builder->hierarchy->members;
    return level_between(&builder->localities[members[position - 1]],
                         &builder->localities[members[position]]);
}

static int level_within(const struct builder *builder, int first, int end)
{
    int level = LOCALITY_LEVELS;
    for (int position = first + 1; position < end; position++)
        level = (int)smaller(level, level_before(builder, position));
    return level;
}

static int compare_places(const void *first, const void *second, void *context)
{
    const struct locality *localities = context;
    int one = *(const int *)first, other = *(const int *)second;
    int level = level_between(&localities[one], &localities[other]);
    return level < LOCALITY_LEVELS ? localities[one].parts[level] - localities[other].parts[level]
                                   : one - other;
}

static struct brood into_members(int first, int end)
{
    struct brood brood = {.count = end - first};
    for (int i = 0; i <= brood.count; i++)
        brood.starts[i] = first + i;
    return brood;
}

/* `count` is a power of two, and no more than there are members. */
static struct brood into_forks(int first, int end, int count)
{
    struct brood brood = {count, {first}};
    brood.starts[count] = end;
    for (int width = count; width > 1; width /= 2)
        for (int i = 0; i < count; i += width)
            brood.starts[i + width / 2] = tree_middle(brood.starts[i], brood.starts[i + width]);
    return brood;
}

/* Parts that are too many for one node share children. */
static struct brood into_parts(const struct builder *builder, int first, int end, int level)
{
    int parts = 1;
    for (int position = first + 1; position < end; position++)
        parts += level_before(builder, position) == level;
    int count = parts <= HIERARCHY_RADIX
                    ? parts
                    : (int)smaller((parts - 1) / HIERARCHY_RADIX + 1, HIERARCHY_RADIX);
    struct brood brood = {count, {first}};
    for (int position = first + 1, part = 0, child = 1; child < count; position++)
        if (level_before(builder, position) == level && ++part == child * parts / count)
            brood.starts[child++] = position;
    brood.starts[count] = end;
    return brood;
}

static bool separates(const struct builder *builder, const struct brood *brood, int level)
{
    for (int i = 0; i < brood->count; i++)
        if (level_within(builder, brood->starts[i], brood->starts[i + 1]) <= level)
            return false;
    return true;
}

static struct brood divide(const struct builder *builder, int first, int end)
{
    int size = end - first, level = level_within(builder, first, end), fewest = 2;
    bool shallow = builder->shape == HIERARCHY_SHALLOW, spans_parts = level < LOCALITY_LEVELS;
    if (spans_parts && builder->shape == HIERARCHY_BY_PLACE)
        return into_parts(builder, first, end, level);
    if (shallow && size <= HIERARCHY_RADIX)
        return into_members(first, end);
    while (fewest < HIERARCHY_RADIX && fewest * HIERARCHY_RADIX < size)
        fewest *= 2;
    for (int count = shallow ? fewest : 2; spans_parts && count <= HIERARCHY_RADIX && count < size;
         count *= 2) {
        struct brood brood = into_forks(first, end, count);
        if (separates(builder, &brood, shallow ? LOCALITY_LEVELS - 1 : level))
            return brood;
    }
    return size <= HIERARCHY_RADIX ? into_members(first, end) : into_forks(first, end, fewest);
}

static void build(struct builder *builder, struct hierarchy_node *node, int depth)
{
    struct hierarchy *hierarchy = builder->hierarchy;
    hierarchy->depth = (int)larger(hierarchy->depth, depth);
    if (node->end - node->first == 1)
        return;
    struct brood brood = divide(builder, node->first, node->end);
    node->child_count = brood.count;
    node->children = &hierarchy->nodes[builder->node_count];
    builder->node_count += brood.count;
    for (int i = 0; i < brood.count; i++) {
        struct hierarchy_node *child = &node->children[i];
        *child = (struct hierarchy_node){.first = brood.starts[i], .end = brood.starts[i + 1]};
        build(builder, child, depth + 1);
        if (child->child_count)
            node->period = (int)larger(node->period, larger(1, child->period * child->child_count));
    }
    if (!node->period)
        hierarchy->widest_group = (int)larger(hierarchy->widest_group, node->child_count);
}

static void find_path(struct hierarchy *hierarchy, int position)
{
    const struct hierarchy_node *node = hierarchy->path[0] = hierarchy->nodes;
    while (node->child_count) {
        int branch = 0;
        while (node->children[branch].end <= position)
            branch++;
        hierarchy->branches[hierarchy->own_depth++] = branch;
        node = hierarchy->path[hierarchy->own_depth] = &node->children[branch];
    }
}

struct hierarchy *hierarchy_create(enum hierarchy_shape shape, const struct locality *localities,
                                   int size, int rank)
{
    struct hierarchy *hierarchy =
        allocate(1, sizeof *hierarchy + 2 * (size_t)size * sizeof *hierarchy->nodes);
    hierarchy->members = allocate(2 * (size_t)size, sizeof *hierarchy->members);
    hierarchy->positions = hierarchy->members + size;
    for (int member = 0; member < size; member++)
        hierarchy->members[member] = member;
    if (shape == HIERARCHY_BY_PLACE)
        qsort_r(hierarchy->members, (size_t)size, sizeof *hierarchy->members, compare_places,
                (void *)localities);
    for (int position = 0; position < size; position++)
        hierarchy->positions[hierarchy->members[position]] = position;
    hierarchy->nodes->end = size;
    build(&(struct builder){hierarchy, shape, localities, 1}, hierarchy->nodes, 0);
    find_path(hierarchy, hierarchy->positions[rank]);
    return hierarchy;
}

void hierarchy_destroy(struct hierarchy *hierarchy)
{
    if (hierarchy)
        free(hierarchy->members);
    free(hierarchy);
}

void hierarchy_list_children(const struct hierarchy *hierarchy, int level, int root,
                             struct member_list *children)
{
    children->count = 0;
    for (; level < hierarchy->own_depth; level++) {
        const struct hierarchy_node *node = hierarchy->path[level];
        for (int i = 0; i < node->child_count; i++)
            if (i != hierarchy->branches[level] && children->count++ < MOST_LISTED)
                children->members[children->count - 1] =
                    hierarchy_speaker(hierarchy, &node->children[i], root);
    }
}
