/* An addition to the C library's search trees. */
#pragma once

#include "base/report.h"

#include <search.h>
#include <stdlib.h>

/* Returns `fresh`, or frees it and returns the equal item that was there already. */
static inline void *tree_insert(void *fresh, void **tree,
                                int (*compare)(const void *, const void *))
{
    void **found = tsearch(fresh, tree, compare);
    if (!found)
        report_fatal("there is no memory for a search tree");
    if (*found != fresh)
        free(fresh);
    return *found;
}
