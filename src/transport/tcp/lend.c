#include "transport/tcp/lend.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PIPE_BYTES = 256 << 10, NOBODY = -1 };

static atomic_int holder = NOBODY;

/* The holder's. */
static int ends[2] = {-1, -1};
static size_t piped;

static bool seize(int socket)
{
    int found = NOBODY;
    return atomic_compare_exchange_strong(&holder, &found, socket) || found == socket;
}

/* Leaves the pipe empty if the kernel cannot lend these pages. */
static void fill_pipe(const uint8_t *bytes, size_t length)
{
    if (ends[0] < 0 && descriptor_keep_pair(pipe2(ends, O_CLOEXEC | O_NONBLOCK), ends) == 0)
        fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
    piped =
        larger(0, vmsplice(ends[1], &(struct iovec){(void *)bytes, length}, 1, SPLICE_F_NONBLOCK));
}

/* splice() has no MSG_NOSIGNAL, and a signal interrupts it even when it would not wait. */
static ssize_t drain_pipe(int socket, bool more_follows)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t taken =
        TEMP_FAILURE_RETRY(splice(ends[0], NULL, socket, NULL, piped,
                                  SPLICE_F_NONBLOCK | (more_follows ? SPLICE_F_MORE : 0)));
    int error = errno;
    piped -= larger(0, taken);
    if (piped && !sigismember(&before, SIGPIPE))
        TEMP_FAILURE_RETRY(sigtimedwait(&broken_pipe, NULL, &(struct timespec){0}));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return taken;
}

ssize_t lend_or_send(int socket, const uint8_t *bytes, size_t length)
{
    size_t sent = 0;
    if (seize(socket)) {
        while (sent < length) {
            if (!piped)
                fill_pipe(bytes + sent, length - sent);
            if (!piped)
                break;
            ssize_t taken = drain_pipe(socket, sent + piped < length);
            sent += larger(0, taken);
            if (piped)
                return sent ? (ssize_t)sent : taken;
        }
        holder = NOBODY;
    }
    return sent ? (ssize_t)sent : send(socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void lending_forget(int socket)
{
    if (holder == socket)
        lending_close();
}

void lending_close(void)
{
    if (ends[0] >= 0) {
        close(ends[0]);
        close(ends[1]);
    }
    ends[0] = ends[1] = -1;
    piped = 0;
    holder = NOBODY;
}
