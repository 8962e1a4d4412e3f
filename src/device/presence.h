/* Whether the program has a GPU's driver, which it may load at any time. Only then can a buffer be
 * on a device.
 *
 * The loader keeps its libraries in a list, in the order loaded. So as long as nothing follows the
 * entry that was last when Weft looked, there is no news, and one load tells a call so. */
#pragma once

#include "device/driver.h"

#include <stdatomic.h>

/* NULL until one is found; then it stays. */
INTERNAL const struct device_driver *_Atomic found_driver;

/* A function that it lacks, or NULL. */
INTERNAL const char *driver_lack;

/* Points to a word that is NULL while calls need not look at their buffers. */
INTERNAL void *const volatile *_Atomic buffer_alarm;

/* Another thread may just have replaced the entry. It does so only when it has found no driver, and
 * then either answer is right. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static __attribute__((no_sanitize("address", "thread"), noinline, unused)) bool
is_rung(void *const volatile *alarm)
#else
ALWAYS_INLINE bool is_rung(void *const volatile *alarm)
#endif
{
    return *alarm;
}

ALWAYS_INLINE bool buffers_need_attention(void)
{
    return is_rung(atomic_load_explicit(&buffer_alarm, memory_order_relaxed));
}

/* Makes that true for good, for those who observe calls for other reasons. */
void buffers_always_need_attention(void);

/* Whether there is a driver now. It may use the loader, so hold no lock. */
bool driver_is_present(void);

/* The same as of the latest such look, which each call with a buffer starts with. */
ALWAYS_INLINE bool driver_was_found(void)
{
    return atomic_load_explicit(&found_driver, memory_order_relaxed);
}

/* Whether memory of a kind, such as "cuda", works. Loads its driver if `may_load`. */
bool driver_supports(const char *kind, bool may_load);
