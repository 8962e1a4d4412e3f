/* Descriptors that mpiexec waits on. Output is a set apart, so that it can be left unread while
 * its reader is slow, and signals and requests are still answered. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

enum event_set { EVENTS_CONTROL, EVENTS_OUTPUT };

struct watch {
    int descriptor; /* -1 when closed */
    enum event_set set;
    void (*ready)(struct watch *watch);
    uint32_t events;
    bool has_hung_up;
};

/* Calls `ready` for as long as the descriptor is readable. */
void watch_open(struct watch *watch, enum event_set set, int descriptor,
                void (*ready)(struct watch *watch));

/* Calls it once each time that POLLIN or POLLOUT comes about, in the order of those times; and
 * never for a file that is always ready. */
void watch_open_edges(struct watch *watch, enum event_set set, int descriptor, short event,
                      void (*ready)(struct watch *watch));
/* Once more, if it still holds. */
void watch_again(struct watch *watch);

/* Also closes the descriptor. Does nothing to a closed watch. */
void watch_close(struct watch *watch);

/* A descriptor that is readable when one of the set is. */
int events_descriptor(enum event_set set);

/* Stops waiting for all of a set. */
void events_leave(enum event_set set);

/* Calls some of the watches that are ready, without waiting. Returns how many. */
int events_dispatch(enum event_set set);

/* A time on clock_nanoseconds() that never comes. */
#define NEVER INT64_MAX

/* True once, when its time has come. */
static inline bool is_due(int64_t *time)
{
    if (clock_nanoseconds() < *time)
        return false;
    *time = NEVER;
    return true;
}
