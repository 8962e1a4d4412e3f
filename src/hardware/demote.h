/* Demoting a payload from this core's L1 to its L2, from which some processors hand it to another
 * core faster. A thread that has written one and then has nothing to do evicts it by reading other
 * memory. */
#pragma once

#include "base/counters.h"
#include "hardware/processor.h"

/* A page has one line in each set of the L1, which has up to twelve ways. */
enum { SHORTEST_DEMOTED = 4 << 10, L1_WAYS = 12 };

INTERNAL FAST_THREAD_LOCAL unsigned demotion_steps_left;

ALWAYS_INLINE void demote_when_idle(size_t payload_bytes)
{
    if (payload_bytes < SHORTEST_DEMOTED || !processor.has_slow_l1_transfers)
        return;
    demotion_steps_left = L1_WAYS;
    counter_add(&counters.payloads_demoted, 1);
}

/* Takes about a tenth of a microsecond. Only while steps are left. */
void demotion_step(void);
