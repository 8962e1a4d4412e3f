#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

void close_keeping_errno(int descriptor)
{
    int cause = errno;
    close(descriptor);
    errno = cause;
}

int descriptor_keep(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close_keeping_errno(descriptor);
    return moved;
}

int descriptor_keep_pair(int status, int pair[static 2])
{
    if (status)
        return status;
    pair[0] = descriptor_keep(pair[0]);
    pair[1] = descriptor_keep(pair[1]);
    if (pair[0] >= 0 && pair[1] >= 0)
        return 0;
    if (pair[0] >= 0 || pair[1] >= 0)
        close_keeping_errno(pair[pair[0] < 0]);
    pair[0] = pair[1] = -1;
    return -1;
}

unsigned standard_streams_hold(void)
{
    struct pollfd streams[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    if (poll(streams, 3, 0) >= 0 &&
        !((streams[0].revents | streams[1].revents | streams[2].revents) & POLLNVAL))
        return 0; /* several times quicker than opening a file */
    unsigned held = 0;
    int filler;
    /* Reads and writes fail on O_PATH just as on a closed descriptor. */
    while ((filler = open("/", O_PATH | O_CLOEXEC)) >= 0 && filler <= STDERR_FILENO)
        held |= 1U << filler;
    if (filler >= 0)
        close(filler);
    return held;
}

void standard_streams_release(unsigned held)
{
    for (int i = 0; held >> i; i++)
        if (held >> i & 1)
            close_keeping_errno(i);
}
