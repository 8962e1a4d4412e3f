/* Opening the segment and mapping those of peers. */
#include "transport/shm/layout.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/settings.h"
#include "hardware/processor.h"
#include "transport/loss.h"
#include "transport/selection.h"
#include "transport/shm/allotment.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"
#include "transport/shm/survival.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A shorter buffer would stay in the cache of a peer that got it. Its owner, who writes it again,
 * would then pay more to take the lines back than for a second copy. Where cores may be far apart,
 * that holds for whatever fits the owner's L3. */
enum { LONGEST_KEPT_BY_READER = 512 << 10, LONGEST_KEPT_BY_OWNER = 16 << 20 };

struct segment shm_segment;

struct shm_link *_Atomic shm_links;
static struct lock links_lock; /* the list, and mapping */

static const char *shm_open_segment(bool asked)
{
    (void)asked;
    size_t queue_bytes = PAGE_BYTES;
    while (queue_bytes < (size_t)settings.shm_queue_size)
        queue_bytes *= 2;
    unsigned fastbox_count = allotment_fastbox_count();
    if (!segment_create(&shm_segment, segment_bytes(queue_bytes, fastbox_count), 0))
        return explain_errno("cannot make a segment",
                             "Check the limits on open files and memory (ulimit -a)");

    struct shm_header *header = own_header();
    header->queue_bytes = queue_bytes;
    header->fastbox_count = fastbox_count;
    header->busy_limit = settings.shm_rings;
    header->process = getpid();
    header->owner_address = (uintptr_t)header;
    header->token = hash_mix(job.id, shm_segment.name.inode);
    size_t longest_copied =
        processor.distance == DISTANCE_NEAR ? LONGEST_KEPT_BY_READER : LONGEST_KEPT_BY_OWNER;
    shm_transport.get_threshold = 1 + longest_copied;
    sleeper_move(&header->sleeper);
    shm_start_reading();
    spool_open();
    shuttles_open();
    shm_survival_open();
    return NULL;
}

bool shm_is_open(void)
{
    return shm_segment.base;
}

static void shm_close(void)
{
    shm_survival_close();
    while (!shm_take_leave())
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    while (shm_links) {
        struct shm_link *link = shm_links;
        struct shm_header *header = link->header;
        shm_links = link->next;
        if (header)
            munmap(header, segment_bytes(header->queue_bytes, header->fastbox_count));
        free(link->shuttles);
        free(link);
    }
    sleeper_move(NULL);
    segment_destroy(&shm_segment);
}

static size_t shm_address(uint8_t *address, size_t capacity)
{
    /* Only this host reads it, so its byte order will do. */
    if (capacity < sizeof shm_segment.name)
        return 0;
    memcpy(address, &shm_segment.name, sizeof shm_segment.name);
    return sizeof shm_segment.name;
}

struct shm_link *shm_link_to(struct peer *peer, const struct segment_name *name)
{
    lock_acquire(&links_lock);
    struct shm_link *link = shm_link_of(peer);
    if (!link) {
        link = allocate(1, sizeof *link);
        link->name = *name;
        link->peer = peer;
        link->next = shm_links;
        shm_links = link;
        atomic_store_explicit(&peer->local_link, link, memory_order_release);
    }
    lock_release(&links_lock);
    return link;
}

struct shm_header *shm_map(struct shm_link *link)
{
    /* Acquire: pairs with the release below. */
    struct shm_header *header = atomic_load_explicit(&link->header, memory_order_acquire);
    if (LIKELY(header))
        return header;
    lock_acquire(&links_lock);
    header = link->header;
    if (!header && (header = segment_attach_whole(&link->name, &(size_t){0}))) {
        link->inbox = fastbox_writer_of(queue_at(header, 0), header->queue_bytes, &header->sleeper);
        link->readable = shm_probe_reading(header);
        atomic_store_explicit(&link->header, header, memory_order_release);
    }
    int error = errno;
    lock_release(&links_lock);
    errno = error;
    return header;
}

static const char *shm_connect(struct peer *peer, const uint8_t *address, size_t length)
{
    struct segment_name name;
    if (!peer_is_local(peer->index))
        return "it is on another host";
    if (length != sizeof name)
        return "its address is damaged";
    memcpy(&name, address, sizeof name);
    if (shm_map(shm_link_to(peer, &name)))
        return NULL;
    const char *reason = explain_errno(
        "cannot map its segment", "It has ended, or runs in a container with a network of its own");
    /* With a network open, that can tell which it is. */
    if (!settings.fault_tolerance || open_transports[1] || !segment_is_orphaned(&name))
        return reason;
    shm_link_of(peer)->fate = PEER_IS_LOST;
    return NULL;
}

bool shm_connect_back(struct peer *peer)
{
    struct shm_link *link = shm_link_of(peer);
    if (!link || !link->maps_us)
        return false;
    if (!shm_map(link) && segment_is_orphaned(&link->name))
        link->fate = PEER_IS_LOST;
    return link->header || link->fate != PEER_LIVES;
}

/* The peer may have seen the caller's store by itself, and ended: then there is nobody to wake. */
static COLD void attach_and_wake(struct peer *peer)
{
    if (peer->index == job.rank) {
        progress_wake();
        return;
    }
    struct address address;
    size_t length = 0;
    peer_fetch_address(peer->index, &address);
    const uint8_t *part = address_part(&address, shm_transport.number, &length);
    if (part && shm_is_open() && !shm_connect(peer, part, length) && shm_link_of(peer)->header)
        sleeper_wake(&shm_link_of(peer)->header->sleeper);
}

void peer_wake(struct peer *peer)
{
    struct shm_link *link = shm_link_of(peer);
    struct shm_header *header = link ? link->header : NULL;
    if (LIKELY(header))
        sleeper_wake(&header->sleeper);
    else
        attach_and_wake(peer);
}

struct transport shm_transport = {
    .name = "shm",
    .number = 1,
    .exclusivity = 1000,
    .whole_payload = SHM_WHOLE_PAYLOAD,
    .gets_at_once = true,
    .registration_step = INT64_MAX,
    .open = shm_open_segment,
    .close = shm_close,
    .address = shm_address,
    .connect = shm_connect,
    .send = shm_send,
    .poller = {.poll = shm_poll, .is_quiet = shm_is_quiet},
    .take_leave = shm_take_leave,
    .drop = shm_drop,
    .watch = shm_watch,
    .tidy = shm_tidy,
    .prefers_get = shm_prefers_get,
    .add_fastbox = allotment_add,
    .read_fastbox = shm_read_fastbox,
    .room = spool_room,
    .register_memory = shm_register,
    .deregister_memory = shm_deregister,
    .get = shm_get,
    .describe = shm_describe,
};
