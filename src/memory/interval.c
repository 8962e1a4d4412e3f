/* A treap whose priorities are hashes of the nodes' addresses. */
#include "memory/interval.h"

#include "base/hash.h"

static bool precedes(const struct interval *a, const struct interval *b)
{
    return a->start != b->start ? a->start < b->start : (uintptr_t)a < (uintptr_t)b;
}

static bool outranks(const struct interval *a, const struct interval *b)
{
    return hash_mix(0, (uintptr_t)a) > hash_mix(0, (uintptr_t)b);
}

static struct interval *refreshed(struct interval *node)
{
    node->furthest_end = node->end;
    if (node->left && node->left->furthest_end > node->furthest_end)
        node->furthest_end = node->left->furthest_end;
    if (node->right && node->right->furthest_end > node->furthest_end)
        node->furthest_end = node->right->furthest_end;
    return node;
}

static void split(struct interval *tree, const struct interval *pivot, struct interval **before,
                  struct interval **after)
{
    if (!tree) {
        *before = *after = NULL;
    } else if (precedes(tree, pivot)) {
        split(tree->right, pivot, &tree->right, after);
        *before = refreshed(tree);
    } else {
        split(tree->left, pivot, before, &tree->left);
        *after = refreshed(tree);
    }
}

static struct interval *join(struct interval *before, struct interval *after)
{
    if (!before || !after)
        return before ? before : after;
    if (outranks(before, after)) {
        before->right = join(before->right, after);
        return refreshed(before);
    }
    after->left = join(before, after->left);
    return refreshed(after);
}

void interval_insert(struct interval **root, struct interval *interval)
{
    struct interval *top = *root;
    if (top && outranks(top, interval)) {
        interval_insert(precedes(interval, top) ? &top->left : &top->right, interval);
        refreshed(top);
    } else {
        split(top, interval, &interval->left, &interval->right);
        *root = refreshed(interval);
    }
}

void interval_remove(struct interval **root, struct interval *interval)
{
    struct interval *top = *root;
    if (top == interval) {
        *root = join(top->left, top->right);
    } else {
        interval_remove(precedes(interval, top) ? &top->left : &top->right, interval);
        refreshed(top);
    }
}

struct interval *interval_next(struct interval *root, uintptr_t start, uintptr_t end,
                               const struct interval *previous)
{
    for (struct interval *node = root; node && node->furthest_end > start; node = node->right) {
        if (previous && !precedes(previous, node))
            continue;
        struct interval *found = interval_next(node->left, start, end, previous);
        if (found || node->start >= end)
            return found;
        if (node->end > start)
            return node;
    }
    return NULL;
}
