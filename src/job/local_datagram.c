#include "job/local_datagram.h"

#include "base/descriptor.h"
#include "job/local_socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static int open_for(uint32_t number, int flags, bool is_own)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft.%08x", number);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int descriptor = descriptor_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | flags, 0));
    if (descriptor < 0 || !(is_own ? bind(descriptor, (struct sockaddr *)&address, size)
                                   : connect(descriptor, (struct sockaddr *)&address, size)))
        return descriptor;
    close_keeping_errno(descriptor);
    return -1;
}

int local_datagram_bind(uint32_t *number)
{
    int descriptor = -1;
    do {
        random_fill(number, sizeof *number);
        *number |= 1;
        descriptor = open_for(*number, 0, true);
    } while (descriptor < 0 && errno == EADDRINUSE);
    return descriptor;
}

int local_datagram_connect(uint32_t number, int flags)
{
    return open_for(number, flags, false);
}
