/* A program may loop on calls that each end at once, until another rank does something that needs
 * this one to poll. So such calls breathe: every so often one of them polls. */
#pragma once

#include "base/compiler.h"

/* A thread's count of calls. The stretch between two looks at the clock follows the loop's pace. */
struct breath {
    int calls_left, stretch;
    int64_t looked_at;
};

INTERNAL FAST_THREAD_LOCAL struct breath breath;

/* Starts the next stretch, and returns the time. */
int64_t breath_renew(struct breath *pace);
void breath_take(void);

/* Call it with no lock held but the polling lock. */
ALWAYS_INLINE void progress_breathe(void)
{
    if (UNLIKELY(--breath.calls_left < 0))
        breath_take();
}
