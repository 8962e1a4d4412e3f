/* The end of this process, and of its peers. */
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include "memory/passing.h"
#include "memory/shareable.h"

#include <sys/mman.h>

/* Payloads lie in this segment, which a reader that has not yet looked could not map later. */
bool shm_take_leave(void)
{
    bool is_free = true;
    own_header()->has_left = true;
    for (struct shm_link *link = shm_links; link; link = link->next) {
        if (!link->maps_us && spool_may_hold_payloads_for(link)) {
            link->maps_us = passing_bequeath(&shm_segment.name, &link->name);
            is_free &= link->maps_us;
        }
    }
    return is_free;
}

/* The job's own ranks are few, and a thread may still be about to wake one: those stay mapped. */
static void let_go(struct shm_link *link, struct shm_header *header)
{
    struct peer *peer = link->peer;
    bool is_foreign = peer->index >= job.size;
    if (is_foreign && !shm_stop_reading(peer))
        return;
    lock_acquire(&peer->lock);
    link->fate = header->has_left ? PEER_HAS_LEFT : PEER_IS_LOST;
    peer->fastbox_out = &fastbox_absent;
    if (is_foreign) {
        shuttles_take_back(link);
        link->readable = false;
        link->header = NULL;
    }
    lock_release(&peer->lock);
    if (!is_foreign)
        return;
    size_t size = segment_bytes(header->queue_bytes, header->fastbox_count);
    munmap(header, size);
    if ((header = passing_inherit(&link->name, &size)))
        munmap(header, size);
    shareable_forget_owner(&link->name);
}

void shm_tidy(bool thoroughly)
{
    for (struct shm_link *link = shm_links; link; link = link->next) {
        struct shm_header *header = link->header;
        if (!header || link->fate != PEER_LIVES)
            continue;
        bool is_foreign = link->peer->index >= job.size;
        bool is_worth_asking = is_foreign ? thoroughly || header->has_left
                                          : header->has_left && endpoint_has_backlog();
        if (is_worth_asking && segment_is_orphaned(&link->name))
            let_go(link, header);
    }
}
