/* The contiguous runs of some data, in packed order. */
#pragma once

#include "collective/operation.h"

struct run_walk {
    struct buffer data;
    int64_t listed; /* of the packed bytes */
    int next, count;
    struct span runs[64];
};

static inline struct run_walk runs_of(struct buffer data)
{
    return (struct run_walk){.data = data};
}

/* The run's `first` is its address. */
static inline bool runs_next(struct run_walk *walk, struct span *run)
{
    if (walk->next == walk->count) {
        int64_t rest = buffer_bytes(walk->data) - walk->listed;
        if (!rest)
            return false;
        walk->next = 0;
        walk->count =
            datatype_runs(walk->data.type, walk->listed, rest, walk->runs, COUNT_OF(walk->runs));
    }
    *run = walk->runs[walk->next++];
    run->first = (intptr_t)displace(walk->data.address, run->first);
    walk->listed += run->bytes;
    return true;
}

/* For qsort(), on any struct that starts with a span. */
static inline int compare_runs(const void *left, const void *right)
{
    int64_t a = ((const struct span *)left)->first, b = ((const struct span *)right)->first;
    return (a > b) - (a < b);
}
