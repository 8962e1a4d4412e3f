/* Asking a network takes longer than a message through shared memory does, so in a job that has
 * both, an idle network is asked only now and then. */
#pragma once

#include "base/clock.h"
#include "transport/selection.h"

enum { POLLS_UNTIL_IDLE = 256 };

/* Under the polling lock. All zeroes is a busy network. */
struct pace {
    unsigned idle_polls;
    int64_t asked_at;
};

static inline bool pace_allows(struct pace *pace, int64_t interval)
{
    if (pace->idle_polls < POLLS_UNTIL_IDLE || !transports_share_memory())
        return true;
    int64_t now = clock_nanoseconds();
    if (now - pace->asked_at < interval)
        return false;
    pace->asked_at = now;
    return true;
}

/* Returns `worked`. */
static inline bool pace_record(struct pace *pace, bool worked)
{
    pace->idle_polls = worked ? 0 : pace->idle_polls + (pace->idle_polls < POLLS_UNTIL_IDLE);
    return worked;
}
