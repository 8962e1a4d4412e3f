/* The members of one host as a tree of any depth, whose nodes are sockets, NUMA nodes and caches as
 * far as the members are bound to such parts. No node has more than HIERARCHY_RADIX children. */
#pragma once

#include "hardware/locality.h"

enum { HIERARCHY_RADIX = 16, HIERARCHY_DEPTH_LIMIT = 8, MOST_LISTED = 4 * HIERARCHY_RADIX };

enum hierarchy_shape {
    /* Follows the hardware, whatever the order of ranks. */
    HIERARCHY_BY_PLACE,
    /* Its nodes are forks of tree.h, so a reduction along it gives that tree's bits. The hardware
     * only decides which forks are nodes. */
    HIERARCHY_BY_RANK,
    /* The same with as few levels as may be, for short data. */
    HIERARCHY_SHALLOW,
    HIERARCHY_SHAPES
};

/* A node without children is one member. */
struct hierarchy_node {
    int first, end; /* positions in `members` */
    int child_count;
    int period; /* see hierarchy_holder(); 0 if all children are members */
    struct hierarchy_node *children;
};

struct hierarchy {
    int depth, own_depth;
    int widest_group; /* of the nodes whose children are all members */
    /* From the top down to this member, and which child each step is. */
    const struct hierarchy_node *path[HIERARCHY_DEPTH_LIMIT + 1];
    int branches[HIERARCHY_DEPTH_LIMIT];
    int *members, *positions; /* each the inverse of the other */
    struct hierarchy_node nodes[];
};

/* Up to its capacity; beyond that it stands for everyone. */
struct member_list {
    int count;
    int members[MOST_LISTED];
};

static inline bool member_list_is_everyone(const struct member_list *list)
{
    return list->count > MOST_LISTED;
}

/* Adds a member that is not yet there. */
void member_list_add(struct member_list *list, int member);

/* All members get the same tree. */
struct hierarchy *hierarchy_create(enum hierarchy_shape shape, const struct locality *localities,
                                   int size, int rank);
void hierarchy_destroy(struct hierarchy *hierarchy);

/* The member that stands for a node: `root` if it is in there, and otherwise the first. */
static inline int hierarchy_speaker(const struct hierarchy *hierarchy,
                                    const struct hierarchy_node *node, int root)
{
    int position = hierarchy->positions[root];
    return position >= node->first && position < node->end ? root : hierarchy->members[node->first];
}

/* The highest level of the path at which `rank`, which is this member, is the speaker. */
static inline int hierarchy_top_level(const struct hierarchy *hierarchy, int rank, int root)
{
    int level = hierarchy->own_depth;
    while (level && hierarchy_speaker(hierarchy, hierarchy->path[level - 1], root) == rank)
        level--;
    return level;
}

/* Names the other speakers of the nodes just below this member's, from `level` down. */
void hierarchy_list_children(const struct hierarchy *hierarchy, int level, int root,
                             struct member_list *children);

/* The member that stands for a node in one slice of a long vector. It also stands for one of the
 * node's children. The members of a group take a slice each, and above them the children take
 * turns, so that all have a like share of the work. */
static inline int hierarchy_holder(const struct hierarchy *hierarchy,
                                   const struct hierarchy_node *node, int piece, int slice)
{
    while (node->child_count)
        node = &node->children[(node->period ? (piece + slice) / node->period : slice) %
                               node->child_count];
    return hierarchy->members[node->first];
}
