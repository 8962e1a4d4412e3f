#include "transport/network/service_thread.h"

#include "base/descriptor.h"
#include "base/report.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void service_thread_start(struct service_thread *service_thread, void *(*run)(void *))
{
    service_thread->bell = bell_create();
    service_thread->stopping = false;
    int error = own_thread_start(&service_thread->thread, "weft-network", run, service_thread);
    if (error)
        report_fatal("cannot start the network's thread: %s. The rank is out of memory or of "
                     "threads; see ulimit -v and -u",
                     strerror(error));
}

void service_thread_stop(struct service_thread *service_thread)
{
    service_thread->stopping = true;
    bell_ring(service_thread->bell);
    own_thread_join(service_thread->thread);
    close(service_thread->bell);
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

void bells_remove(int bells, int descriptor)
{
    epoll_ctl(bells, EPOLL_CTL_DEL, descriptor, NULL);
}
