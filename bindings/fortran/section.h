/* The memory of an array section, from the descriptor that a compiler passes for it. */
#pragma once

#include "datatype/datatype.h"

enum { MOST_DIMENSIONS = 15 };

/* Runs of `run` bytes, repeated by each dimension in turn. A contiguous array has no dimensions. */
struct section {
    char *base;
    int64_t run, bytes;
    int rank;
    struct dimension {
        int64_t extent, stride;
    } dimensions[MOST_DIMENSIONS];
};

/* `descriptor` is Fortran's C descriptor, or gfortran's own. */
void section_read(struct section *section, const void *descriptor);

/* MPI takes a section for a contiguous buffer that holds its elements. These give a committed type,
 * for datatype_free(), of which one element at `base` is the same memory as `count` elements of
 * `type` in that buffer. The second is for `partitions` of them in a row. */
int section_datatype(const struct section *section, int64_t count, struct datatype *type,
                     struct datatype **made);
int section_partition_datatype(const struct section *section, int partitions, int64_t count,
                               struct datatype *type, struct datatype **made);

/* The displacement from `base` of the byte at `offset` in that buffer. */
int64_t section_displacement(const struct section *section, int64_t offset);
