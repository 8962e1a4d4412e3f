/* The kernel's wait queues, keyed by a word that may lie in shared memory. */
#pragma once

#include "base/clock.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Sleeps while the word holds `expected`, for `nanoseconds` at most. May return early. */
static inline void futex_wait(atomic_uint *word, unsigned expected, int64_t nanoseconds)
{
    struct timespec limit = {nanoseconds / SECOND, nanoseconds % SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &limit, NULL, 0);
}

static inline void futex_wake(atomic_uint *word, int sleepers)
{
    syscall(SYS_futex, word, FUTEX_WAKE, sleepers, NULL, NULL, 0);
}
