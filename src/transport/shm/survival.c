#include "transport/shm/survival.h"

#include "base/descriptor.h"
#include "base/settings.h"
#include "progress/progress.h"
#include "transport/loss.h"
#include "transport/network/service_thread.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POLLS_TO_DRAIN = 16384 /* one for each record of the largest queue */ };

/* A thread sleeps until a watched process ends, and then has the next poll look. Where the kernel
 * cannot say, the look that is taken now and then anyway finds out. */
static struct service_thread watcher;
static int exits = -1; /* the thread's bell, and a descriptor for each watched process */
static atomic_bool one_has_exited;

bool guarded_inbox_claim(struct shm_link *link, size_t bytes)
{
    struct inbox_claims *claims = &link->header->inbox_claims;
    int error = pthread_mutex_trylock(&claims->turn);
    if (error == EOWNERDEAD)
        error = pthread_mutex_consistent(&claims->turn);
    if (error)
        return false;
    link->inbox.position = atomic_load_explicit(&claims->position, memory_order_relaxed);
    if (fastbox_is_free_until(&link->inbox, link->inbox.position + bytes))
        return true;
    pthread_mutex_unlock(&claims->turn);
    return false;
}

/* Release: pairs with the acquire below. */
void guarded_inbox_commit(struct shm_link *link, size_t bytes)
{
    struct inbox_claims *claims = &link->header->inbox_claims;
    atomic_store_explicit(&claims->position,
                          position_after(link->inbox.position, bytes, link->inbox.mask),
                          memory_order_release);
    pthread_mutex_unlock(&claims->turn);
}

const void *guarded_inbox_peek(const struct fastbox_reader *inbox, struct record *record)
{
    uint64_t end = atomic_load_explicit(&own_header()->inbox_claims.position, memory_order_acquire);
    return inbox->position == end ? NULL : fastbox_peek(inbox, record);
}

static void *await_exits(void *unused)
{
    struct epoll_event event;
    while (!watcher.stopping) {
        if (epoll_wait(exits, &event, 1, -1) <= 0)
            continue;
        one_has_exited = true;
        progress_wake();
    }
    return unused;
}

void shm_watch(struct peer *peer)
{
    struct shm_link *link = shm_link_of(peer);
    if (!link->header)
        return;
    if (exits < 0) {
        exits = bells_create();
        service_thread_start(&watcher, await_exits);
        bells_add(exits, watcher.bell);
    }
    int process = descriptor_keep((int)syscall(SYS_pidfd_open, link->header->process, 0));
    link->process_descriptor = process + 1;
    if (process < 0 || epoll_ctl(exits, EPOLL_CTL_ADD, process,
                                 &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT}))
        one_has_exited = true;
}

static void stop_watching(struct shm_link *link)
{
    if (link->process_descriptor)
        close(link->process_descriptor - 1);
    link->process_descriptor = 0;
}

void shm_report_end(struct shm_link *link)
{
    stop_watching(link);
    if (peer_is_gone(link->peer))
        return;
    if (link->header->has_left)
        peer_ended(link->peer->name);
    else
        peer_lost(link->peer->name, LOSS_BY_DEATH, "rank %d has died", link->peer->name.rank);
}

static bool poll_and_look(void)
{
    bool must_look = one_has_exited && atomic_exchange(&one_has_exited, false);
    bool worked = shm_poll();
    if (must_look)
        shm_tidy(false);
    return worked;
}

void shm_drop(struct peer *peer)
{
    if (!shm_link_of(peer))
        return;
    bool caller_was_served = endpoint.caller_is_served;
    for (int polls = 0; polls < POLLS_TO_DRAIN; polls++) {
        endpoint.caller_is_served = false;
        if (!shm_poll())
            break;
    }
    endpoint.caller_is_served = caller_was_served;
    one_has_exited = true;
}

void shm_survival_open(void)
{
    if (!settings.fault_tolerance)
        return;
    struct inbox_claims *claims = &own_header()->inbox_claims;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&claims->turn, &kind);
    pthread_mutexattr_destroy(&kind);
    own_header()->is_guarded = true;
    shm_transport.poller = (struct poller){.poll = poll_and_look};
}

void shm_survival_close(void)
{
    if (exits < 0)
        return;
    service_thread_stop(&watcher);
    close(exits);
    exits = -1;
    for (struct shm_link *link = shm_links; link; link = link->next)
        stop_watching(link);
}
