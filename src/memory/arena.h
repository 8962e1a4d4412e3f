/* The segments that the pool of shareable memory is cut from. An arena is only address space; the
 * pages of a part are claimed when it is allocated and given back when it has been freed. */
#pragma once

#include "base/list.h"
#include "memory/segment.h"

enum { HUGE_PAGE = 2 << 20 }; /* an arena's size is a multiple of this */

struct arena {
    struct segment segment;
    bool huge;
    struct link link;
};

/* NULL if the system refuses. */
struct arena *arena_create(size_t size, bool huge);
void arena_destroy(struct arena *arena);

/* False if touching the range could end in SIGBUS, or it is more than the host could ever give. */
bool arena_claim(struct arena *arena, uintptr_t start, uintptr_t end);

/* Gives back the whole pages within the range. */
void arena_give_back(struct arena *arena, uintptr_t start, uintptr_t end);
