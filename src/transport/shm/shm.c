/* Opening the segment and mapping those of peers. */
#include "transport/shm/layout.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/settings.h"
#include "transport/progress.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct segment shm_segment;

static struct shm_link *links;
static struct lock links_lock; /* the list, and mapping */

static size_t segment_bytes(size_t queue_bytes, unsigned ring_count)
{
    return queue_offset(queue_bytes, 1 + ring_count);
}

static const char *shm_open_segment(bool asked)
{
    (void)asked;
    size_t queue_bytes = PAGE_BYTES;
    while (queue_bytes < (size_t)settings.shm_queue_size)
        queue_bytes *= 2;
    if (!segment_create(&shm_segment, segment_bytes(queue_bytes, settings.shm_rings), 0))
        return explain_errno("cannot make a segment",
                             "Check the limits on open files and memory (ulimit -a)");

    struct shm_header *header = own_header();
    header->queue_bytes = queue_bytes;
    header->ring_count = settings.shm_rings;
    header->process = getpid();
    header->owner_address = (uintptr_t)header;
    header->token = hash_mix(job.id, shm_segment.name.inode);
    sleeper_move(&header->sleeper);
    shm_start_reading();
    spool_open();
    shuttles_open();
    return NULL;
}

bool shm_is_open(void)
{
    return shm_segment.base;
}

static void shm_close(void)
{
    atomic_store(&own_header()->closed, true);
    for (struct shm_link *link = links; link; link = link->next)
        spool_await_return(link);
    while (links) {
        struct shm_link *link = links;
        struct shm_header *header = link->header;
        links = link->next;
        if (header)
            munmap(header, segment_bytes(header->queue_bytes, header->ring_count));
        free(link->shuttles);
        free(link);
    }
    sleeper_move(NULL);
    segment_destroy(&shm_segment);
}

static size_t shm_address(uint8_t *address, size_t capacity)
{
    struct segment_name name = {(int32_t)htobe32(shm_segment.name.process),
                                (int32_t)htobe32(shm_segment.name.descriptor),
                                htobe64(shm_segment.name.inode)};
    if (capacity < sizeof name)
        return 0;
    memcpy(address, &name, sizeof name);
    return sizeof name;
}

struct shm_link *shm_link_to(struct peer *peer, const struct segment_name *name)
{
    lock_acquire(&links_lock);
    struct shm_link *link = shm_link_of(peer);
    if (!link) {
        link = allocate(1, sizeof *link);
        link->name = *name;
        link->next = links;
        links = link;
        atomic_store_explicit(&peer->shm, link, memory_order_release);
    }
    lock_release(&links_lock);
    return link;
}

/* The peer's settings, and so its segment's size, are nearly always the same as ours. */
static struct shm_header *attach(const struct segment_name *name)
{
    struct shm_header *header = segment_attach(name, 0, shm_segment.size);
    if (!header)
        return NULL;
    size_t size = segment_bytes(header->queue_bytes, header->ring_count);
    if (size == shm_segment.size)
        return header;
    munmap(header, shm_segment.size);
    return segment_attach(name, 0, size);
}

struct shm_header *shm_map(struct shm_link *link)
{
    /* Acquire: pairs with the release below. */
    struct shm_header *header = atomic_load_explicit(&link->header, memory_order_acquire);
    if (LIKELY(header))
        return header;
    lock_acquire(&links_lock);
    header = link->header;
    if (!header && (header = attach(&link->name))) {
        link->inbox = ring_writer_of(queue_at(header, 0), header->queue_bytes, &header->sleeper);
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
    name = (struct segment_name){(int32_t)be32toh(name.process), (int32_t)be32toh(name.descriptor),
                                 be64toh(name.inode)};
    if (!shm_map(shm_link_to(peer, &name)))
        return explain_errno("cannot map its segment through /proc",
                             "It has ended, or runs in another container or as another user, where "
                             "WEFT_TRANSPORTS=tcp works");
    return NULL;
}

bool shm_connect_back(struct peer *peer)
{
    struct shm_link *link = shm_link_of(peer);
    return link && shm_map(link);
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
    if (part && shm_is_open() && !shm_connect(peer, part, length))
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

/* Senders wake this process through its sleeper, so there is nothing to watch. */
static bool shm_prepare_to_sleep(struct sleep_plan *plan)
{
    (void)plan;
    return true;
}

struct transport shm_transport = {
    .name = "shm",
    .number = 1,
    .exclusivity = 1000,
    .latency_nanoseconds = 100,
    .megabytes_per_second = 20000,
    .get_threshold = SHM_WHOLE_PAYLOAD + 1,
    .gets_at_once = true,
    .registration_step = INT64_MAX,
    .open = shm_open_segment,
    .close = shm_close,
    .address = shm_address,
    .connect = shm_connect,
    .send = shm_send,
    .poll = shm_poll,
    .prepare_to_sleep = shm_prepare_to_sleep,
    .room = spool_room,
    .register_memory = shm_register,
    .deregister_memory = shm_deregister,
    .get_pays = shm_get_pays,
    .get = shm_get,
};
