#include "progress/sleeper.h"

#include "base/futex.h"
#include "base/report.h"
#include "job/local_datagram.h"

#include <limits.h>
#include <sys/socket.h>

static struct sleeper private_sleeper;
struct sleeper *own_sleeper = &private_sleeper;

static int bell = -1;

/* One thread sleeps on the descriptors for all, since whoever empties the bell silences it. */
static atomic_flag descriptors_watched = ATOMIC_FLAG_INIT;

void sleeper_move(struct sleeper *place)
{
    place = place ? place : &private_sleeper;
    place->bell = own_sleeper->bell;
    own_sleeper = place;
}

void sleeper_close(void)
{
    if (bell >= 0)
        close(bell);
    bell = -1;
}

unsigned sleeper_announce(void)
{
    return atomic_fetch_or(&own_sleeper->word, ASLEEP_ON_FUTEX) | ASLEEP;
}

static bool roused_since(unsigned announcement, unsigned word)
{
    return (word | ASLEEP) != announcement;
}

static bool sleep_on_futex(unsigned announcement, int64_t nanoseconds)
{
    unsigned word = atomic_load(&own_sleeper->word);
    if (!roused_since(announcement, word))
        futex_wait(&own_sleeper->word, word, nanoseconds);
    return roused_since(announcement, atomic_load(&own_sleeper->word));
}

static bool sleep_on_descriptors(unsigned announcement, struct pollfd *descriptors, int count,
                                 int64_t nanoseconds)
{
    if (bell < 0 && (bell = local_datagram_bind(&own_sleeper->bell)) < 0)
        report_fatal(
            "cannot make a socket to sleep on: %m. Raise the limit on open files (ulimit -n)");
    bool roused =
        roused_since(announcement, atomic_fetch_or(&own_sleeper->word, ASLEEP_ON_DESCRIPTORS));
    descriptors[count] = (struct pollfd){.fd = bell, .events = POLLIN};
    struct timespec limit = {nanoseconds / SECOND, nanoseconds % SECOND};
    roused = roused || ppoll(descriptors, count + 1, &limit, NULL) > 0;
    atomic_fetch_and(&own_sleeper->word, ~(unsigned)ASLEEP_ON_DESCRIPTORS);

    if (descriptors[count].revents)
        recv(bell, NULL, 0, MSG_DONTWAIT);
    return roused;
}

enum waking sleeper_sleep(unsigned announcement, struct pollfd *descriptors, int count,
                          int64_t nanoseconds)
{
    if (!count || atomic_flag_test_and_set(&descriptors_watched))
        return sleep_on_futex(announcement, nanoseconds) ? WOKEN_BY_WAKER : WOKEN_BY_TIME;
    bool roused = sleep_on_descriptors(announcement, descriptors, count, nanoseconds);
    atomic_flag_clear(&descriptors_watched);
    bool has_waker = roused_since(announcement, atomic_load(&own_sleeper->word));
    if (roused ||
        has_waker) /* this thread may now leave, so another must take the descriptors over */
        sleeper_wake(own_sleeper);
    return has_waker ? WOKEN_BY_WAKER : roused ? WOKEN_BY_DESCRIPTOR : WOKEN_BY_TIME;
}

static void ring_bell(const struct sleeper *sleeper)
{
    int socket = local_datagram_connect(sleeper->bell, SOCK_NONBLOCK);
    if (socket < 0)
        return;
    send(socket, NULL, 0, MSG_NOSIGNAL); /* a full socket is ringing already */
    close(socket);
}

void sleeper_rouse(struct sleeper *sleeper)
{
    unsigned word = atomic_load(&sleeper->word);
    do {
        if (!(word & ASLEEP))
            return;
    } while (!atomic_compare_exchange_weak(&sleeper->word, &word, (word | ASLEEP) + 1));
    if (word & ASLEEP_ON_DESCRIPTORS)
        ring_bell(sleeper);
    futex_wake(&sleeper->word, INT_MAX);
}
