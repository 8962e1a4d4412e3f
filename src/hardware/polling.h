/* Polling a cache line that two processes write in turn. */
#pragma once

#include "hardware/processor.h"

#include <stdatomic.h>

/* About a microsecond in all. cpu_relax() would rest twice as long on some processors. */
enum { OWNING_POLLS = 40, CYCLES_BETWEEN_POLLS = 60 };

/* Returns zero, which holds back a load whose address it is added to. A chain of multiplications
 * takes three cycles a link, whatever the core's other thread does. */
ALWAYS_INLINE size_t wait_cycles(unsigned cycles)
{
    size_t chain = 0;
    for (unsigned passed = 0; passed < cycles; passed += 3) {
        __asm__ volatile("" : "+r"(chain));
        chain *= chain;
    }
    return chain;
}

/* A load that takes the line whole, where a plain one would share it, so that the caller's next
 * store to it costs nothing. Acquire: pairs with the other process's release. */
ALWAYS_INLINE uint64_t load_and_own(_Atomic uint64_t *word)
{
    if (processor
            .shares_read_lines) { /* unlike an atomic, this lets the core work ahead meanwhile */
        prefetch_to_own(word);
        return atomic_load_explicit(word, memory_order_acquire);
    }
    uint64_t nothing = 0;
    __asm__("" : "+r"(nothing)); /* or clang makes it a load */
    return atomic_fetch_add_explicit(word, nothing, memory_order_acquire);
}

/* A poll that comes early takes the line from a process that is about to write it. So the first
 * poll is held back, by a number of cycles that settles where one in five is early. */
struct holdoff {
    uint16_t cycles;
};

enum { HOLDOFF_STEP = 4, LONGEST_HOLDOFF = 600 };

ALWAYS_INLINE size_t holdoff_wait(struct holdoff holdoff)
{
    return wait_cycles(holdoff.cycles);
}

ALWAYS_INLINE void holdoff_learn(struct holdoff *holdoff, bool was_early)
{
    unsigned cycles = holdoff->cycles + (was_early ? HOLDOFF_STEP : -1);
    if (LIKELY(cycles <= LONGEST_HOLDOFF))
        holdoff->cycles = (uint16_t)cycles;
}
