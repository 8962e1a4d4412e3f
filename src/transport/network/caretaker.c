#include "transport/network/caretaker.h"

#include "base/descriptor.h"
#include "base/report.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void caretaker_start(struct caretaker *caretaker, void *(*run)(void *))
{
    caretaker->bell = bell_create();
    caretaker->stopping = false;
    int error = own_thread_start(&caretaker->thread, "weft-network", run, caretaker);
    if (error)
        report_fatal("cannot start the network's thread: %s. The rank is out of memory or of "
                     "threads; see ulimit -v and -u",
                     strerror(error));
}

void caretaker_stop(struct caretaker *caretaker)
{
    caretaker->stopping = true;
    bell_ring(caretaker->bell);
    own_thread_join(caretaker->thread);
    close(caretaker->bell);
}

int bell_create(void)
{
    int bell = descriptor_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (bell < 0)
        report_fatal("cannot create an eventfd: %s; raise ulimit -n", strerror(errno));
    return bell;
}

void bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

bool bell_hush(int bell)
{
    eventfd_t rings;
    return !eventfd_read(bell, &rings);
}

void bell_await(int bell, int64_t nanoseconds)
{
    struct timespec limit = {nanoseconds / SECOND, nanoseconds % SECOND};
    ppoll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, &limit, NULL);
}

int bells_create(void)
{
    int bells = descriptor_keep(epoll_create1(EPOLL_CLOEXEC));
    if (bells < 0)
        report_fatal("cannot create an epoll descriptor: %s; raise ulimit -n", strerror(errno));
    return bells;
}

void bells_add(int bells, int descriptor)
{
    if (epoll_ctl(bells, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN}))
        report_fatal("cannot watch a descriptor: %s", strerror(errno));
}
