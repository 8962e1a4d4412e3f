/* A growing list of texts that it owns. All zeroes is an empty list. */
#pragma once

#include "base/allocate.h"

struct words {
    char **items; /* followed by NULL, as exec wants, once there is one */
    int count;
};

PRINTF_LIKE(2, 3) void words_add(struct words *words, const char *format, ...);
void words_add_all(struct words *words, const struct words *more);
void words_free(struct words *words);

static inline char *words_last(const struct words *words)
{
    return words->items[words->count - 1];
}
