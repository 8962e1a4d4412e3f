/* The segments that the pool of shareable memory is cut from. An arena is only address space; the
 * pages of a part are claimed when it is allocated and given back when it has been freed. */
#pragma once

#include "base/list.h"
#include "memory/segment.h"

enum { HUGE_PAGE = 2 << 20 }; /* an arena's size is a multiple of this */

/* A set of these is an arena's kind. */
enum { ARENA_HUGE = 1, ARENA_COPIED_BY_FORK = 2, ARENA_KINDS = 4 };

struct arena {
    struct segment segment;
    unsigned kind;
    bool is_inherited; /* in a forked child, which must leave the parent's file alone */
    struct link link;
};

static inline bool arena_has_file(const struct arena *arena)
{
    return arena->segment.name.descriptor >= 0;
}

/* NULL if the system refuses. */
struct arena *arena_create(size_t size, unsigned kind);
void arena_destroy(struct arena *arena);

/* False if touching the range could end in SIGBUS, or it is more than the host could ever give. */
bool arena_claim(struct arena *arena, uintptr_t start, uintptr_t end);

/* Gives back the whole pages within the range. */
void arena_give_back(struct arena *arena, uintptr_t start, uintptr_t end);

/* For a forked child: closes the file, after copying it in place if the kind asks for that. */
void arena_inherit(struct arena *arena);
