/* Nameless shared memory. Its owner holds a memfd open; another process of the same user maps it
 * through /proc, with no help from the owner, which may be computing. It vanishes with its last
 * user, however that one ends. */
#pragma once

#include "base/compiler.h"

/* How another process finds an open file of this one. */
struct segment_name {
    int32_t process, descriptor;
    uint64_t inode; /* tells the file from a later one with the same descriptor */
};

struct segment {
    void *base;
    size_t size;
    struct segment_name name;
};

/* Zeroed memory, whose pages appear when touched. `flags` are added to memfd_create()'s. False,
 * with errno set, if it cannot be had. */
bool segment_create(struct segment *segment, size_t size, unsigned flags);
void segment_destroy(struct segment *segment);

/* Maps part of another process's segment, until munmap(). NULL, with errno set, if it cannot. */
void *segment_attach(const struct segment_name *name, size_t offset, size_t size);

/* Names any open file that /proc can open again, and opens one so named; -1 if it cannot. */
struct segment_name segment_name_of(int descriptor);
int segment_open(const struct segment_name *name);
