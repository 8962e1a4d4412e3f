#include "job/local_socket.h"

#include "base/descriptor.h"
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

static int identify(int descriptor, struct ucred *other)
{
    if (descriptor >= 0 &&
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, other, &(socklen_t){sizeof *other}))
        return give_up(descriptor);
    return descriptor;
}

static int admit_own_user(int descriptor, pid_t *process)
{
    struct ucred other;
    if (identify(descriptor, &other) < 0)
        return -1;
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
    int listener = descriptor_keep(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (listener < 0)
        return -1;
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, INT_MAX))
        return give_up(listener);
    return listener;
}

int local_socket_connect_any(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int descriptor = descriptor_keep(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (descriptor < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(descriptor, (struct sockaddr *)&address, length)))
        return give_up(descriptor);
    return descriptor;
}

int local_socket_connect(const char *name)
{
    return admit_own_user(local_socket_connect_any(name), NULL);
}

int local_socket_accept_any(int listener, struct ucred *other)
{
    return identify(descriptor_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC)), other);
}

int local_socket_accept(int listener, pid_t *process)
{
    return admit_own_user(descriptor_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC)), process);
}

union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

ssize_t local_socket_send(int socket, const void *bytes, size_t length, int descriptor)
{
    union descriptor_message control = {0};
    control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, length},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t local_socket_receive(int socket, void *bytes, size_t capacity, int *descriptor)
{
    union descriptor_message control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, capacity},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *descriptor)}; /* no second fits */
    ssize_t count = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    *descriptor = -1;
    if (count > 0 && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof *descriptor))
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    *descriptor = descriptor_keep(*descriptor);
    return count;
}
