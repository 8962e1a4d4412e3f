/* Preloaded under the reference implementation of Portals 4, to mend two faults of its UDP. */
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Its thread spins on a peek, which would take every core from a job with more ranks than cores. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t recvfrom(int socket, void *bytes, size_t length,
                                                        int flags, __SOCKADDR_ARG from,
                                                        socklen_t *from_length)
{
    if (flags == MSG_PEEK)
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 10);
    return syscall(SYS_recvfrom, socket, bytes, length, flags, from, from_length);
}

/* It signals a new connection without the mutex, so a first put may miss that and never return. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int pthread_cond_wait(pthread_cond_t *condition,
                                                             pthread_mutex_t *mutex)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += 2;
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
    return 0;
}
