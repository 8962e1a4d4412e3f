/* Preloaded under the reference implementation of Portals 4, whose thread spins on a peek at its
 * UDP socket. That would take every core from a job with more ranks than cores. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t recvfrom(int socket, void *bytes, size_t length,
                                                        int flags, __SOCKADDR_ARG from,
                                                        socklen_t *from_length)
{
    if (flags == MSG_PEEK)
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 10);
    return syscall(SYS_recvfrom, socket, bytes, length, flags, from, from_length);
}
