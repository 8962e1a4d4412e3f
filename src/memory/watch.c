#include "memory/watch.h"

#include "base/descriptor.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

enum { NOT_TRIED = -1, DENIED = -2 };

pthread_mutex_t watch_mutex = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_int events = NOT_TRIED; /* the userfaultfd */
static int stop_signal;
static pthread_t thread;
static watch_listener *tell;

static void read_events(int descriptor)
{
    struct uffd_msg event;
    pthread_mutex_lock(&watch_mutex);
    while (read(descriptor, &event, sizeof event) == sizeof event) {
        if (event.event == UFFD_EVENT_REMAP)
            tell(event.arg.remap.from, event.arg.remap.from + event.arg.remap.len);
        else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE)
            tell(event.arg.remove.start, event.arg.remove.end);
    }
    pthread_mutex_unlock(&watch_mutex);
}

static void *watch(void *argument)
{
    int descriptor = (int)(intptr_t)argument;
    struct pollfd sources[] = {{descriptor, POLLIN, 0}, {stop_signal, POLLIN, 0}};
    while (!sources[1].revents)
        if (poll(sources, COUNT_OF(sources), -1) > 0)
            read_events(descriptor);
    /* Closed here, because a thread's ending may itself unmap watched memory. */
    close(descriptor);
    return NULL;
}

static void after_fork_in_parent(void)
{
    pthread_mutex_lock(&watch_mutex);
    tell(0, UINTPTR_MAX);
    pthread_mutex_unlock(&watch_mutex);
}

/* The child has no watching thread, and its copy of the descriptor would keep the parent's memory
 * watched after the parent has stopped reading. The mutex is not held across fork(), which takes
 * malloc's locks; so if some thread held it, the listener's state is torn and is left alone. */
static void after_fork_in_child(void)
{
    int descriptor = atomic_exchange(&events, DENIED);
    if (descriptor >= 0) {
        close(descriptor);
        close(stop_signal);
    }
    if (pthread_mutex_trylock(&watch_mutex) == 0) {
        tell(0, UINTPTR_MAX);
        pthread_mutex_unlock(&watch_mutex);
    }
}

static int open_userfaultfd(int flags)
{
    return descriptor_keep((int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | flags));
}

/* Linux 5.11 began both to know the flag and to demand it of ordinary users. */
static int open_for_events(void)
{
    int descriptor = open_userfaultfd(UFFD_USER_MODE_ONLY);
    if (descriptor < 0 && errno == EINVAL)
        descriptor = open_userfaultfd(0);
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    if (descriptor < 0 ||
        (ioctl(descriptor, UFFDIO_API, &api) == 0 && api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
        return descriptor;
    close(descriptor);
    return -1;
}

static bool opened(int descriptor)
{
    return descriptor >= 0 && !close(descriptor);
}

bool watch_is_possible(void)
{
    return opened(open_for_events());
}

bool watch_is_open_to_libraries(void)
{
    return opened(open_userfaultfd(0));
}

static int open_events(watch_listener *listener)
{
    if (!tell) {
        tell = listener;
        pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
    }
    int descriptor = open_for_events();
    if (descriptor < 0)
        return DENIED;
    stop_signal = descriptor_keep(eventfd(0, EFD_CLOEXEC));
    if (stop_signal >= 0 &&
        own_thread_start(&thread, "weft-memory", watch, (void *)(intptr_t)descriptor) == 0)
        return descriptor;
    if (stop_signal >= 0)
        close(stop_signal);
    close(descriptor);
    return DENIED;
}

/* Widens the range to the mappings that hold it: registering part of one would split it, and
 * mremap() refuses a range of two. False unless all are private and anonymous, since a file can
 * lose pages with no event. */
static bool widen_to_mappings(struct uffdio_range *range)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t start = range->start, covered = start, end = start + range->len;
    char *line = NULL;
    for (size_t capacity = 0; maps && covered < end && getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        uint64_t first = strtoull(line, &rest, 16), last = strtoull(rest + 1, &rest, 16);
        if (last <= covered)
            continue;
        if (first > covered || !strstr(rest, "p 00000000 00:00 0 "))
            break;
        start = first < start ? first : start;
        covered = last;
    }
    free(line);
    if (maps)
        fclose(maps);
    *range = (struct uffdio_range){start, covered - start};
    return covered >= end;
}

bool watch_add(uintptr_t start, uintptr_t end, watch_listener *listener)
{
    if (events == NOT_TRIED) {
        pthread_mutex_lock(&starting);
        if (events == NOT_TRIED)
            events = open_events(listener);
        pthread_mutex_unlock(&starting);
    }
    /* No page is ever protected, so this mode brings the events and no faults. */
    struct uffdio_register request = {.range = {start, end - start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return events >= 0 && widen_to_mappings(&request.range) &&
           ioctl(events, UFFDIO_REGISTER, &request) == 0;
}

bool watch_is_current(void)
{
    /* The kernel refuses this with EAGAIN during a change, before it sees that the range is empty.
     */
    struct uffdio_writeprotect nothing = {0};
    return events < 0 || ioctl(events, UFFDIO_WRITEPROTECT, &nothing) == 0 || errno != EAGAIN;
}

void watch_close(void)
{
    if (events < 0)
        return;
    events = NOT_TRIED;
    eventfd_write(stop_signal, 1);
    own_thread_join(thread);
    close(stop_signal);
}
