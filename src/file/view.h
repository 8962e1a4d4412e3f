/* The bytes of a file that a rank sees. A position is a count of those bytes, which makes it an
 * offset in the packed form of an endless array of the filetype. */
#pragma once

#include "file/representation.h"

struct view {
    int64_t displacement;
    struct datatype *etype, *filetype; /* as the program gave them */
    const struct representation *representation;
    struct datatype *tile; /* the filetype as it lies in the file */
    int64_t unit;          /* bytes of an etype in the file, and at least 1 */
    bool tile_ascends;
};

/* Close the view after a failure too. */
int view_open(struct view *view, int64_t displacement, struct datatype *etype,
              struct datatype *filetype, const char *representation, bool writable);
void view_close(struct view *view);

/* The position of etype `offset`. Fails unless it and `bytes` more lie where a file can reach. */
int view_position(const struct view *view, int64_t offset, int64_t bytes, int64_t *position);

/* As datatype_runs(), with offsets in the file. */
int view_runs(const struct view *view, int64_t position, int64_t bytes, struct span *runs,
              int capacity);

/* The offset in the file of the byte at `position`. */
int64_t view_locate(const struct view *view, int64_t position);

/* Whether the bytes at these positions lie in rising order in the file. */
bool view_ascends(const struct view *view, int64_t position, int64_t bytes);

/* How many of the bytes at these ascending positions lie before `end` in the file. */
int64_t view_bytes_before(const struct view *view, int64_t position, int64_t bytes, int64_t end);

/* The first etype that starts after the last byte of a file of `size` bytes. */
int64_t view_end(const struct view *view, int64_t size);
