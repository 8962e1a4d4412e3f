/* Room for one converted array during a call: on the stack, unless it is long. */
#pragma once

#include "base/allocate.h"
#include "base/compiler.h"

#include <stdlib.h>

/* Starts with `heap` NULL. */
struct scratch {
    void *heap;
    char stack[4096];
};

ALWAYS_INLINE void *scratch_take(struct scratch *scratch, int64_t count, size_t size)
{
    if (LIKELY(count <= (int64_t)(sizeof scratch->stack / size)))
        return scratch->stack;
    return scratch->heap = reallocate(NULL, (size_t)count, size);
}

ALWAYS_INLINE void scratch_release(struct scratch *scratch)
{
    if (UNLIKELY(scratch->heap))
        free(scratch->heap);
}
