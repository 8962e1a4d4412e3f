/* An intrusive tree of half-open ranges, which may overlap. It never allocates. A NULL root is an
 * empty tree. */
#pragma once

#include "base/compiler.h"

struct interval {
    uintptr_t start, end; /* fixed while in a tree */
    uintptr_t furthest_end;
    struct interval *left, *right;
};

void interval_insert(struct interval **root, struct interval *interval);
void interval_remove(struct interval **root, struct interval *interval);

/* The first range in order of start that overlaps [start, end) and comes after `previous`, which
 * may be NULL and need no longer be in the tree. NULL if there is none. */
struct interval *interval_next(struct interval *root, uintptr_t start, uintptr_t end,
                               const struct interval *previous);

static inline struct interval *interval_at(struct interval *root, uintptr_t address)
{
    return interval_next(root, address, address + 1, NULL);
}
