/* A network transport's own thread. It answers callers, pushes out what was accepted and watches
 * for lost peers while the application computes. It runs no handler and takes none of the library's
 * locks, which may be switched off: what it shares is under the transport's own mutexes. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "base/settings.h"

#include <pthread.h>
#include <stdatomic.h>

/* When a rank dies its launcher ends the job, and knows better why. This is its time to do so. */
static inline int64_t launcher_grace(void)
{
    return settings.fault_tolerance ? 0 : SECOND;
}

struct service_thread {
    pthread_t thread;
    int bell; /* readable when the thread should look again */
    atomic_bool stopping;
};

/* `run` gets the service thread, and returns once `stopping` is set. Signals are blocked in it. */
void service_thread_start(struct service_thread *service_thread, void *(*run)(void *));
void service_thread_stop(struct service_thread *service_thread);

/* A bell is a descriptor that is readable from a ring until the next hush. */
int bell_create(void);
void bell_ring(int bell);
/* Says whether it had rung. */
bool bell_hush(int bell);
/* Sleeps until it is readable, for `nanoseconds` at most. */
void bell_await(int bell, int64_t nanoseconds);

/* An epoll descriptor, which is readable while any of those added to it is. */
int bells_create(void);
void bells_add(int bells, int descriptor);
void bells_remove(int bells, int descriptor);
