#include "base/spill.h"

#include "base/processor.h"

/* A page has one line in each set of the first cache, which has up to twelve ways. */
enum { PAGE = 4096, WAYS = 12 };

/* Not all zeroes, or its pages might be one and the same. */
static const _Alignas(PAGE) char filler[WAYS][PAGE] = {{1}};

FAST_THREAD_LOCAL unsigned spill_steps_left;

void spill_when_idle(void)
{
    spill_steps_left = cores_share_read_lines() ? WAYS : 0;
}

void spill_step(void)
{
    const volatile char *page = filler[--spill_steps_left];
#pragma GCC unroll 16
    for (int at = 0; at < PAGE; at += CACHE_LINE)
        (void)page[at];
}
