/* How a process sleeps, and how others wake it.
 *
 * A thread announces that it will sleep, looks for work for a moment longer, and sleeps. A waker
 * stores its work and then loads the word, with no fence between: a fence would cost every message
 * a cache miss. So its load can pass its store, and miss an announcement that also missed the
 * store. The extra moment makes that rare, and the first sleep after an announcement is short, so
 * that it only delays. */
#pragma once

#include "base/compiler.h"

#include <poll.h>
#include <stdatomic.h>

enum {
    ASLEEP_ON_FUTEX = 1,
    ASLEEP_ON_DESCRIPTORS = 2,
    ASLEEP = ASLEEP_ON_FUTEX | ASLEEP_ON_DESCRIPTORS, /* the bits above count wake-ups */
};

struct sleeper {
    atomic_uint word;
    uint32_t bell; /* a local datagram socket, made before ASLEEP_ON_DESCRIPTORS is first set */
};

/* This process's. It moves into the segment when shared memory opens. */
INTERNAL struct sleeper *own_sleeper;

void sleeper_move(struct sleeper *place); /* NULL moves it back */
void sleeper_close(void);

/* Returns a token, never 0, for sleeper_sleep(). */
unsigned sleeper_announce(void);

enum waking { WOKEN_BY_TIME, WOKEN_BY_WAKER, WOKEN_BY_DESCRIPTOR };

/* Sleeps until the time limit, a wake-up since the announcement or a readable descriptor.
 * `descriptors` has room for one more. */
enum waking sleeper_sleep(unsigned announcement, struct pollfd *descriptors, int count,
                          int64_t nanoseconds);

void sleeper_rouse(struct sleeper *sleeper);

ALWAYS_INLINE bool sleeper_is_asleep(const struct sleeper *sleeper)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&sleeper->word, memory_order_relaxed) & ASLEEP;
}

ALWAYS_INLINE void sleeper_wake(struct sleeper *sleeper)
{
    if (UNLIKELY(sleeper_is_asleep(sleeper)))
        sleeper_rouse(sleeper);
}
