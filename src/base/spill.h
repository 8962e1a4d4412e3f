/* Pushing a payload out of this core's first cache.
 *
 * On Intel's processors another core fetches 8 KiB in a third less time from the second cache than
 * from the first. So a thread that has written a long payload, and then has nothing to do,
 * displaces it by reading other memory. */
#pragma once

#include "base/compiler.h"

enum { SHORTEST_SPILLED = 4 << 10 };

INTERNAL FAST_THREAD_LOCAL unsigned spill_steps_left;

void spill_when_idle(void);

/* Takes about a tenth of a microsecond. Only while steps are left. */
void spill_step(void);
