/* Contexts for processes that have no parent in common, or only part of one. They all take part in
 * every construction that has the same key, so each can count those for itself. */
#pragma once

#include "base/lock.h"

/* All zeroes is an empty tally. */
struct tally {
    struct tally_entry *entries;
    uint32_t count, capacity;
};

/* A new context each time, from a well-mixed key. Thread-safe. */
uint64_t tally_next_context(struct tally *tally, uint64_t key);
void tally_clear(struct tally *tally);
