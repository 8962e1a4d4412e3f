/* What /proc says of a process. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

/* Signal N is bit N - 1. Each is empty if it cannot be read. */
uint64_t process_pending_signals(pid_t process);
uint64_t process_caught_signals(pid_t process);
uint64_t process_ignored_signals(pid_t process);

static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* Whether it is on a processor, or waits for one. */
bool process_is_runnable(pid_t process);

/* Whether it is a child of this process that has not been reaped. */
bool process_is_child(pid_t process);

/* Calls `visit` for each child of this process, adopted orphans too. Returns how often it said
 * true. It allocates nothing. */
int process_each_child(bool (*visit)(pid_t child));

/* Kills and reaps every descendant. */
void process_kill_descendants(void);
