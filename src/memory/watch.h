/* Learns from userfaultfd that memory has been unmapped, moved or discarded.
 *
 * The thread that unmaps is held until the watching thread has read the event, which it does under
 * `watch_mutex`. So whoever holds that mutex must not allocate, free or unmap memory. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>

INTERNAL pthread_mutex_t watch_mutex;

/* Runs under the mutex. A fork reports all memory, in both processes: it may replace any page. */
typedef void watch_listener(uintptr_t start, uintptr_t end);

/* Whether the kernel allows it. That takes write-protect mode: Linux 5.7 on x86, 6.10 on Arm. */
bool watch_is_possible(void);
/* Whether it allows the kind that other libraries use, which also takes the kernel's own faults. */
bool watch_is_open_to_libraries(void);

/* Starts the watching thread if need be. False if whole pages [start, end) cannot be watched. They
 * stay watched until they are unmapped. Call it without the mutex. */
bool watch_add(uintptr_t start, uintptr_t end, watch_listener *listener);

/* False while some thread's unmapping has taken effect but may not have been reported: its
 * addresses can already be in use again. */
bool watch_is_current(void);

void watch_close(void);
