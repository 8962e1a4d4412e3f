#include "tools/mpiexec/events.h"

#include "base/report.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_IN_A_TURN = 32 };

static int descriptors[] = {-1, -1};

void events_leave(enum event_set set)
{
    close(descriptors[set]);
    descriptors[set] = -1;
}

int events_descriptor(enum event_set set)
{
    if (descriptors[set] < 0 && (descriptors[set] = epoll_create1(EPOLL_CLOEXEC)) < 0)
        report_fatal("mpiexec cannot wait for its ranks: %m");
    return descriptors[set];
}

static void control(struct watch *watch, int operation)
{
    struct epoll_event event = {watch->events, {.ptr = watch}};
    if (watch->descriptor < 0 ||
        (epoll_ctl(events_descriptor(watch->set), operation, watch->descriptor, &event) &&
         errno != EPERM))
        report_fatal("mpiexec cannot wait for its ranks: %m");
}

void watch_open(struct watch *watch, enum event_set set, int descriptor,
                void (*ready)(struct watch *watch))
{
    *watch = (struct watch){descriptor, set, ready, .events = EPOLLIN};
    control(watch, EPOLL_CTL_ADD);
}

void watch_open_edges(struct watch *watch, enum event_set set, int descriptor, short event,
                      void (*ready)(struct watch *watch))
{
    *watch = (struct watch){descriptor, set, ready, .events = (uint32_t)event | EPOLLET};
    control(watch, EPOLL_CTL_ADD);
}

void watch_again(struct watch *watch)
{
    control(watch, EPOLL_CTL_MOD);
}

void watch_close(struct watch *watch)
{
    if (watch->descriptor < 0)
        return;
    /* Closing would not remove it while a child that has not yet called exec holds a copy. */
    epoll_ctl(events_descriptor(watch->set), EPOLL_CTL_DEL, watch->descriptor, NULL);
    close(watch->descriptor);
    watch->descriptor = -1;
}

int events_dispatch(enum event_set set)
{
    /* One at a time, because a watch may free another. */
    struct epoll_event event;
    int count = 0;
    for (; count < EVENTS_IN_A_TURN && epoll_wait(events_descriptor(set), &event, 1, 0) == 1;
         count++) {
        struct watch *watch = event.data.ptr;
        watch->has_hung_up = event.events & (EPOLLHUP | EPOLLERR);
        watch->ready(watch);
    }
    return count;
}
