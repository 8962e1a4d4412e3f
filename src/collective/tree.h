/* The one tree over ranks: a range of them forks into two halves, of which the lower has the odd
 * rank. Every reduction combines in this tree's order, whatever its algorithm, root or form, and
 * so gives the same bits. */
#pragma once

#include "base/compiler.h"

enum { TREE_DEPTH_LIMIT = 31 };

/* Ranks [first, middle) and [middle, end). */
struct fork {
    int first, middle, end;
};

static inline int tree_middle(int first, int end)
{
    return end - (end - first) / 2;
}

/* Lists the forks above `rank`, from the top, and returns how many. */
static inline int tree_path(int rank, int size, struct fork path[static TREE_DEPTH_LIMIT])
{
    int depth = 0;
    for (int first = 0, end = size; end - first > 1; depth++) {
        int middle = tree_middle(first, end);
        path[depth] = (struct fork){first, middle, end};
        *(rank < middle ? &end : &first) = middle;
    }
    return depth;
}

/* The rank at `place` when the two halves of each fork in [first, end) take turns. */
static inline int tree_interleave(int first, int end, int place)
{
    for (; end - first > 1; place /= 2)
        *(place % 2 ? &first : &end) = tree_middle(first, end);
    return first;
}

/* The inverse, for [0, size). */
static inline int tree_place(int rank, int size)
{
    struct fork path[TREE_DEPTH_LIMIT];
    int place = 0;
    for (int level = tree_path(rank, size, path); level--;)
        place = 2 * place + (rank >= path[level].middle);
    return place;
}

/* A rank that speaks for ranks [first, end). */
struct branch {
    int rank, first, end;
};

/* A rank's place when the tree has a root: at each fork, the half without the rank that speaks for
 * both is spoken for by its first. */
struct family {
    int parent; /* -1 at the root */
    int first, end;
    int child_count;
    struct branch children[TREE_DEPTH_LIMIT]; /* the largest first */
};

static inline void tree_family(int rank, int size, int root, struct family *family)
{
    family->parent = -1;
    family->first = family->child_count = 0;
    family->end = size;
    for (int first = 0, end = size, speaker = root; end - first > 1;) {
        int middle = tree_middle(first, end);
        struct branch other = speaker < middle ? (struct branch){middle, middle, end}
                                               : (struct branch){first, first, middle};
        if (rank == speaker)
            family->children[family->child_count++] = other;
        if (rank == other.rank) {
            family->parent = speaker;
            family->first = other.first;
            family->end = other.end;
        }
        if (rank >= other.first && rank < other.end)
            speaker = other.rank;
        *(rank < middle ? &end : &first) = middle;
    }
}
