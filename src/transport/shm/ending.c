/* The end of this process, and of its peers. */
#include "transport/shm/allotment.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include "base/settings.h"
#include "memory/passing.h"
#include "memory/shareable.h"
#include "transport/loss.h"
#include "transport/shm/survival.h"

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

/* The job's own ranks are few, and a thread may still be about to wake one: those stay mapped. But
 * a job that survives has no boards or mapped windows, which do that. */
static void let_go(struct shm_link *link, struct shm_header *header)
{
    struct peer *peer = link->peer;
    bool unmaps = peer->index >= job.size || settings.fault_tolerance;
    if (settings.fault_tolerance)
        shm_report_end(link);
    if (unmaps && !shm_stop_reading(peer))
        return;
    lock_acquire(&peer->lock);
    link->fate = header->has_left ? PEER_HAS_LEFT : PEER_IS_LOST;
    peer->fastbox_out = &fastbox_absent;
    if (unmaps) {
        spool_take_back(link);
        shuttles_take_back(link);
        link->readable = false;
        link->header = NULL;
    }
    lock_release(&peer->lock);
    if (!unmaps)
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
        lock_acquire(&link->peer->lock);
        allotment_leave_if_idle(link);
        lock_release(&link->peer->lock);
        bool is_foreign = link->peer->index >= job.size;
        bool is_worth_asking = is_foreign ? thoroughly || header->has_left
                                          : header->has_left && endpoint_has_backlog();
        is_worth_asking |= link->peer->is_watched || peer_is_lost(link->peer);
        if (is_worth_asking && segment_is_orphaned(&link->name))
            let_go(link, header);
    }
}
