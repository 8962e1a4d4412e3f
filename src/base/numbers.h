/* A caller's array of counts or displacements, read in place whatever its width. */
#pragma once

#include "base/compiler.h"

struct numbers {
    const void *values;
    bool wide; /* int64_t, not int */
};

static inline int64_t numbers_at(struct numbers numbers, int64_t index)
{
    return numbers.wide ? ((const int64_t *)numbers.values)[index]
                        : ((const int *)numbers.values)[index];
}
