/* Descriptors that mpiexec waits on. Output is a set apart, so that it can be left unread while
 * its reader is slow, and signals and requests are still answered. */
#pragma once

#include "base/compiler.h"

enum event_set { EVENTS_CONTROL, EVENTS_OUTPUT };

struct watch {
    int descriptor; /* -1 when closed */
    enum event_set set;
    void (*ready)(struct watch *watch);
};

void watch_open(struct watch *watch, enum event_set set, int descriptor,
                void (*ready)(struct watch *watch));
/* Also closes the descriptor. Does nothing to a closed watch. */
void watch_close(struct watch *watch);

/* A descriptor that is readable when one of the set is. */
int events_descriptor(enum event_set set);

/* Calls some of the watches that are ready, without waiting. */
void events_dispatch(enum event_set set);

/* A time on clock_nanoseconds() that never comes. */
#define NEVER INT64_MAX
