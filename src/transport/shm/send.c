/* Writing parcels: a short payload inside its record, a long one in a chunk lent to the reader. */
#include "transport/shm/layout.h"

#include "base/clock.h"

#include <unistd.h>

enum {
    RECORDS_BEFORE_RING = 12, /* more than start-up and a few collectives send */
    RING_INLINE_LIMIT = 8 << 10,
    INBOX_INLINE_LIMIT = PARCEL_SURE_PAYLOAD,
    NO_CHUNK = -1,
};

static struct lock chunks_lock;
static struct shm_link *borrowers[CHUNK_COUNT];
static unsigned next_chunk;

/* Acquire: pairs with the release in deliver(). */
static bool is_lent(unsigned chunk)
{
    return atomic_load_explicit(&own_header()->chunks[chunk].lent, memory_order_acquire);
}

/* Where there is none, `must_wait` says that this peer has one to give back. */
static int lend_chunk(struct shm_link *link, bool *must_wait)
{
    int found = NO_CHUNK;
    lock_acquire(&chunks_lock);
    for (unsigned i = 0; i < CHUNK_COUNT && found == NO_CHUNK; i++) {
        unsigned chunk = (next_chunk + i) % CHUNK_COUNT;
        if (!is_lent(chunk))
            found = (int)chunk;
        else
            *must_wait |= borrowers[chunk] == link;
    }
    if (found != NO_CHUNK) {
        atomic_store_explicit(&own_header()->chunks[found].lent, true, memory_order_relaxed);
        borrowers[found] = link;
        next_chunk = found + 1;
    }
    lock_release(&chunks_lock);
    return found;
}

static void take_chunk_back(int chunk)
{
    atomic_store_explicit(&own_header()->chunks[chunk].lent, false, memory_order_release);
}

size_t shm_room(struct peer *peer)
{
    (void)peer;
    /* Chunks mostly come back in order. Looking at all would pull their lines from the readers. */
    enum { CHUNKS_COUNTED = 4 };
    lock_acquire(&chunks_lock);
    unsigned count = 0;
    while (count < CHUNKS_COUNTED && !is_lent((next_chunk + count) % CHUNK_COUNT))
        count++;
    lock_release(&chunks_lock);
    return count == CHUNKS_COUNTED ? CHUNK_COUNT * CHUNK_BYTES / 2 : count * CHUNK_BYTES;
}

/* Reserves a record in the peer's ring if it has one, else in its inbox. Returns where the parcel's
 * header goes, or NULL. */
static char *reserve(struct peer *peer, struct shm_link *link, size_t content)
{
    if (peer->ring.ring)
        return ring_has_room(&peer->ring, record_bytes(content)) ? ring_content(&peer->ring) : NULL;

    struct origin origin = {{job.id, job.rank}, shm_segment.name};
    if (!inbox_claim(&link->inbox, &link->header->inbox_claims,
                     record_bytes(sizeof origin + content)))
        return NULL;
    link->inbox_records++;
    return (char *)memcpy(ring_content(&link->inbox), &origin, sizeof origin) + sizeof origin;
}

static void publish(struct peer *peer, struct shm_link *link, struct record record, size_t content)
{
    if (peer->ring.ring)
        ring_publish(&peer->ring, record, record_bytes(content));
    else
        inbox_publish(&link->inbox, record);
    sleeper_wake(link->inbox.reader);
}

/* The announcement follows this sender's other records in the inbox, which keeps their order. */
static void move_to_ring_if_busy(struct peer *peer, struct shm_link *link)
{
    struct shm_header *header = link->header;
    if (!link->claimed_ring && link->inbox_records >= RECORDS_BEFORE_RING &&
        atomic_load(&header->rings_claimed) < header->ring_count) {
        unsigned ring = atomic_fetch_add(&header->rings_claimed, 1);
        link->claimed_ring = ring < header->ring_count ? (int)ring + 1 : 0;
    }
    uint64_t queue = link->claimed_ring;
    char *content = queue ? reserve(peer, link, sizeof queue) : NULL;
    if (!content)
        return;
    memcpy(content, &queue, sizeof queue);
    publish(peer, link,
            (struct record){.handler = HANDLER_MOVED_TO_RING, .header_length = sizeof queue},
            sizeof queue);
    peer->ring = (struct ring_writer){.ring = queue_at(header, queue),
                                      .limit = header->queue_bytes,
                                      .mask = header->queue_bytes - 1,
                                      .reader = &header->sleeper};
}

static size_t inline_limit(const struct peer *peer, const struct shm_link *link)
{
    size_t longest_record = (link->inbox.mask + 1) / RECORDS_PER_QUEUE;
    return peer->ring.ring ? smaller(RING_INLINE_LIMIT,
                                     (int64_t)longest_record - PARCEL_HEADER_LIMIT - CACHE_LINE)
                           : INBOX_INLINE_LIMIT;
}

enum outcome shm_send(struct peer *peer, struct parcel *parcel)
{
    struct shm_link *link = shm_link_of(peer);
    if (!peer->ring.ring)
        move_to_ring_if_busy(peer, link);

    /* When other peers hold every chunk, go on without: they may be computing for long. */
    size_t limit = inline_limit(peer, link);
    bool must_wait = false;
    int chunk = parcel->length > limit ? lend_chunk(link, &must_wait) : NO_CHUNK;
    if (chunk == NO_CHUNK && must_wait)
        return OUTCOME_RETRY;
    size_t length =
        smaller((int64_t)parcel->length, chunk == NO_CHUNK ? (int64_t)limit : CHUNK_BYTES);
    size_t content = parcel->header_length + (chunk == NO_CHUNK ? length : 0);

    char *header = reserve(peer, link, content);
    if (!header) {
        if (chunk != NO_CHUNK)
            take_chunk_back(chunk);
        return OUTCOME_RETRY;
    }
    parcel->length = length;
    parcel_copy_payload(parcel, chunk == NO_CHUNK ? header + parcel->header_length
                                                  : (char *)own_header() + chunk_offset(chunk));
    memcpy(header, parcel->header, parcel->header_length);
    publish(peer, link,
            (struct record){.handler = parcel->handler,
                            .header_length = parcel->header_length,
                            .length = length,
                            .chunk = chunk + 1},
            content);
    return OUTCOME_DONE;
}

static bool still_listens(struct shm_link *link)
{
    int descriptor = segment_open(&link->name);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0 && !atomic_load(&link->header->closed);
}

/* A reader that has not mapped this segment yet can do so only while this process lives. */
void shm_await_lent_chunks(void)
{
    for (unsigned chunk = 0; chunk < CHUNK_COUNT; chunk++)
        while (is_lent(chunk) && still_listens(borrowers[chunk]))
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}
