/* The progress engine, through which every wait for another rank goes. */
#pragma once

#include "progress/breath.h"

/* Polls each poller, drains backlogs and runs deferred work, each within a budget. Says whether
 * anything happened. Does nothing inside a handler, or while another thread polls. */
bool progress_poll(void);

/* For calls like MPI_Test, which programs spin on: polls, and gives the core up if that found
 * nothing and ranks outnumber cores. */
bool progress_poll_politely(void);

/* A wait in progress, which starts as all zeroes. Each step polls, and once nothing has happened
 * for a while, sleeps. So whoever makes the condition true outside a poll must wake the waiter,
 * with progress_wake() or peer_wake(). Never wait under a lock, in a handler or in deferred work.
 */
struct wait {
    /* Optional: a word in shared memory that the condition reads, and the value that it had before
     * the condition was last tested. A step then spins on it between polls. */
    const _Atomic uint64_t *word;
    uint64_t seen;

    /* Optional: what it waits for, should the wait last. See message/need.h. */
    const struct request *request;
    const struct need *need;

    /* Optional: in nanoseconds, for a condition that nobody can announce. */
    int64_t longest_sleep;

    /* The engine's own. */
    int64_t idle_since;
    unsigned idle_steps, sleeps, announcement;
    bool is_long, has_slept; /* the latter: undisturbed, since anything last happened */
};

/* One step. An error ends the wait, and its caller passes it on. */
int progress_wait(struct wait *wait);

/* Waits until `condition` holds, and gives MPI_SUCCESS or the error of a step. */
#define PROGRESS_UNTIL(condition, state)                         \
    __extension__({                                              \
        struct wait *wait_ = (state);                            \
        int error_ = 0;                                          \
        while (!(condition) && !(error_ = progress_wait(wait_))) \
            continue;                                            \
        error_;                                                  \
    })

/* Ends every wait with `error`, now and from now on. Nothing is polled after that, so an operation
 * that is left pending touches its buffers no more. */
void progress_fail(int error);

/* For the profile; or NULL. A waiting thread tells it when it runs out of work, and after each step
 * that found none. */
enum idleness { IDLE_FROM_NOW, IDLE_UNTIL_NOW };
INTERNAL void (*idle_observer)(enum idleness idleness);

/* Wakes this process's sleeping threads, after a store that may end their wait. */
void progress_wake(void);

/* Work for the next poll, which runs it in the order deferred, one at a time, with no lock held but
 * the polling lock. It may start sends and receives, but must not wait. */
struct deferred {
    struct deferred *next;
    void (*run)(struct deferred *deferred);
};

/* May be called under any lock. */
void progress_defer(struct deferred *deferred);

/* The same for work that the progress thread must leave alone, such as a program's function. */
void progress_defer_to_program(struct deferred *deferred);
INTERNAL FAST_THREAD_LOCAL bool on_progress_thread;

/* Excludes handlers and deferred work until the release, so that state which they use needs no
 * lock of its own. May be nested, and used from inside them. */
void progress_hold(void);
void progress_release(void);

/* Makes sure that progress goes on while the application computes, unless WEFT_PROGRESS_THREAD is
 * off. Cheap once the thread runs. */
void progress_thread_start(void);
void progress_thread_stop(void);
