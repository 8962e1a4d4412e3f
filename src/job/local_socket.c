#include "job/local_socket.h"

#include "base/report.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void random_fill(void *bytes, size_t length)
{
    if (TEMP_FAILURE_RETRY(getrandom(bytes, length, 0)) != (ssize_t)length)
        report_fatal("the kernel gives no random bytes: %m");
}

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          LOCAL_SOCKET_PREFIX "%.*s", LOCAL_SOCKET_NAME_BYTES, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int give_up(int descriptor)
{
    int error = errno;
    close(descriptor);
    errno = error;
    return -1;
}

static int admit_own_user(int descriptor, pid_t *process)
{
    struct ucred other;
    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}))
        return give_up(descriptor);
    if (other.uid != geteuid()) {
        errno = EACCES;
        return give_up(descriptor);
    }
    if (process)
        *process = other.pid;
    return descriptor;
}

int local_socket_listen(const char *prefix, char name[static LOCAL_SOCKET_NAME_BYTES])
{
    uint64_t number = 0;
    random_fill(&number, sizeof number);
    snprintf(name, LOCAL_SOCKET_NAME_BYTES, "%.12s%016" PRIx64, prefix, number);
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, INT_MAX))
        return give_up(listener);
    return listener;
}

int local_socket_connect(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(descriptor, (struct sockaddr *)&address, length)))
        return give_up(descriptor);
    return admit_own_user(descriptor, NULL);
}

int local_socket_accept(int listener, pid_t *process)
{
    int descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return descriptor < 0 ? -1 : admit_own_user(descriptor, process);
}
