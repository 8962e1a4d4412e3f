#include "hardware/demote.h"

enum { PAGE = 4096 };

/* Not all zeroes, or its pages might be one and the same. */
static const _Alignas(PAGE) char filler[L1_WAYS][PAGE] = {{1}};

FAST_THREAD_LOCAL unsigned demotion_steps_left;

void demotion_step(void)
{
    const volatile char *page = filler[--demotion_steps_left];
#pragma GCC unroll 16
    for (int at = 0; at < PAGE; at += CACHE_LINE)
        (void)page[at];
}
