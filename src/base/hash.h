/* Mixing of 64-bit values, for hash tables and for deriving contexts. Not for secrets. */
#pragma once

#include <stdint.h>

/* For one `seed`, no two values give the same result. */
static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t mixed = seed + (value + 1) * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
}
