#include "tools/mpiexec/events.h"

#include "base/report.h"

#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_IN_A_TURN = 32 };

int events_descriptor(enum event_set set)
{
    static int descriptors[] = {-1, -1};
    if (descriptors[set] < 0 && (descriptors[set] = epoll_create1(EPOLL_CLOEXEC)) < 0)
        report_fatal("mpiexec cannot wait for its ranks: %m");
    return descriptors[set];
}

void watch_open(struct watch *watch, enum event_set set, int descriptor,
                void (*ready)(struct watch *watch))
{
    *watch = (struct watch){descriptor, set, ready};
    struct epoll_event event = {EPOLLIN, {.ptr = watch}};
    if (descriptor < 0 || epoll_ctl(events_descriptor(set), EPOLL_CTL_ADD, descriptor, &event))
        report_fatal("mpiexec cannot wait for its ranks: %m");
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

void events_dispatch(enum event_set set)
{
    /* One at a time, because a watch may free another. */
    struct epoll_event event;
    for (int i = 0; i < EVENTS_IN_A_TURN && epoll_wait(events_descriptor(set), &event, 1, 0) == 1;
         i++) {
        struct watch *watch = event.data.ptr;
        watch->ready(watch);
    }
}
