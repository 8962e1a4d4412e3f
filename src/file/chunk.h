/* A gatherer's work on one chunk of a file: many ranks' small runs become a few large accesses. */
#pragma once

#include "file/transfer.h"

/* `count` runs of `bytes` each, from `first` on within a chunk. */
struct comb {
    int32_t first, bytes, stride, count;
};

struct chunk {
    int64_t offset; /* in the file */
    const struct comb *combs;
    int64_t comb_count;
    char *packed; /* the combs' bytes, end to end */

    /* Kept from one chunk to the next, and freed by the caller. */
    char *image;
    uint64_t *covered; /* a bit for each byte of the image */
    int64_t capacity;
};

/* Both set `failure` on an error. A write touches only bytes that some comb covers. */
void chunk_write(struct chunk *chunk, int descriptor, int *failure);
void chunk_read(struct chunk *chunk, int descriptor, int *failure);
