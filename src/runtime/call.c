#include "runtime/call.h"

#include "base/clock.h"
#include "runtime/stall.h"

#include <errno.h>
#include <sys/socket.h>

enum { LONGEST_PAUSE_MILLISECONDS = 8, STEPS_PER_MILLISECOND = 16 };

/* Not progress_wait(), which sleeps only on what transports watch. Messages cannot cut a pause
 * short, so pauses are brief while any come. */
void call_wait(struct pollfd *descriptors, int count, int *steps)
{
    if (progress_poll())
        *steps = 0;
    else if (*steps < LONGEST_PAUSE_MILLISECONDS * STEPS_PER_MILLISECOND)
        ++*steps;
    else
        stall_see(&(struct wait){.need = &(struct need){.kind = NEED_CALLER, .peer = ANY_PEER}});
    if (idle_observer)
        idle_observer(IDLE_FROM_NOW);
    poll(descriptors, (nfds_t)count, (*steps + STEPS_PER_MILLISECOND - 1) / STEPS_PER_MILLISECOND);
    if (idle_observer)
        idle_observer(IDLE_UNTIL_NOW);
}

static bool advance(size_t *done, ssize_t count)
{
    if (count > 0)
        *done += (size_t)count;
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool call_exchange(int socket, const void *ours, size_t our_length, void *theirs,
                   size_t their_length, int64_t deadline)
{
    size_t sent = 0;
    size_t received = 0;
    for (int steps = 0; clock_nanoseconds() < deadline;) {
        if (sent < our_length &&
            !advance(&sent, send(socket, (const char *)ours + sent, our_length - sent,
                                 MSG_DONTWAIT | MSG_NOSIGNAL)))
            return false;
        if (received < their_length &&
            !advance(&received, recv(socket, (char *)theirs + received, their_length - received,
                                     MSG_DONTWAIT)))
            return false;
        int events = (sent < our_length ? POLLOUT : 0) | (received < their_length ? POLLIN : 0);
        if (!events)
            return true;
        call_wait(&(struct pollfd){socket, (short)events, 0}, 1, &steps);
    }
    return false;
}
