/* What joining has in common under other launchers, which offer only a store of keys and a barrier.
 */
#pragma once

#include "job/launcher.h"

struct store {
    bool (*put)(const char *key, const void *value, size_t length);
    /* Waits for all ranks, after which their values can be had. */
    bool (*barrier)(void);
    /* The value's length, or -1. */
    ssize_t (*get)(int rank, const char *key, void *value, size_t capacity);
};

/* Fills in the rest of `job`, given its rank and size. `hosts`, which it takes over, has a number
 * for each rank's host; if it is NULL, hosts are told apart by name. */
int exchange_join(const struct store *chosen, int *hosts);

void exchange_publish(const void *address, size_t length);
ssize_t exchange_fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT]);

/* Whether an ancestor of this process has joined with the variables that this one sees. */
bool exchange_rank_is_taken(void);
