/* Seeded random numbers, the same on every rank and every run. */
#pragma once

#include <stdint.h>

static inline uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ (*state >> 32)) * 0xd6e8feb86659fd93U;
    return mixed ^ (mixed >> 32);
}

/* From 0 to limit - 1. */
static inline int64_t random_below(uint64_t *state, int64_t limit)
{
    return (int64_t)(random_next(state) % (uint64_t)limit);
}
