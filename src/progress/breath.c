#include "progress/breath.h"

#include "progress/endpoint.h"

enum { LONGEST_STRETCH = 127, BREATH_INTERVAL = 100 * MICROSECOND };

FAST_THREAD_LOCAL struct breath breath;

int64_t breath_renew(struct breath *pace)
{
    int64_t now = clock_nanoseconds();
    bool is_slow = now - pace->looked_at > (int64_t)(pace->stretch + 1) * BREATH_INTERVAL;
    pace->stretch = is_slow ? 0 : (int)smaller(2 * pace->stretch + 1, LONGEST_STRETCH);
    pace->calls_left = pace->stretch;
    pace->looked_at = now;
    return now;
}

/* A needless poll makes messages unexpected, so none is made while the program polls by itself. */
void breath_take(void)
{
    static _Atomic int64_t due;
    static atomic_uint polls_seen;
    int64_t now = breath_renew(&breath);
    if (now < atomic_load_explicit(&due, memory_order_relaxed))
        return;
    atomic_store_explicit(&due, now + BREATH_INTERVAL, memory_order_relaxed);
    if (atomic_load_explicit(&polls_seen, memory_order_relaxed) == endpoint_polls())
        progress_poll();
    atomic_store_explicit(&polls_seen, endpoint_polls(), memory_order_relaxed);
}
