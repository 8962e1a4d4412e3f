/* Nameless shared memory. Its owner holds a memfd open. Another process opens that through /proc,
 * which needs no help from the owner, or else asks for it (passing.h). It vanishes with its last
 * user, however that one ends. */
#pragma once

#include "base/compiler.h"

/* How another process finds a segment. Whoever knows the name can map it. */
struct segment_name {
    int32_t process, descriptor;
    uint32_t inode;  /* tells the file from a later one with the same descriptor */
    uint32_t socket; /* these two are the same in all of a process's segments */
    uint64_t secret;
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

/* These map another process's segment, or a part, until munmap(). NULL, with errno set, if they
 * cannot. A whole one may also have been left by an owner that has ended. */
void *segment_attach(const struct segment_name *name, size_t offset, size_t size);
void *segment_attach_whole(const struct segment_name *name, size_t *size);
void *segment_map_whole(int descriptor, size_t *size);

/* Whether the owner of a segment that it never closes has ended. */
bool segment_is_orphaned(const struct segment_name *name);
