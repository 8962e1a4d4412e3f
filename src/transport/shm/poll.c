/* Reading the inbox and the rings. */
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"

#include "base/copy.h"
#include "base/report.h"
#include "transport/engine.h"

#include <errno.h>

/* From one queue in one poll: a busy sender must not starve the others. */
enum { RECORD_BUDGET = 256, LONG_PAYLOAD_COST = RECORD_BUDGET / 16 };

static struct ring_reader inbox;
static struct ring_reader rings[RING_LIMIT];
static unsigned ring_count;

static struct ring_reader reader_of(unsigned queue, struct peer *peer)
{
    struct shm_header *header = own_header();
    return (struct ring_reader){.ring = queue_at(header, queue),
                                .next_report = header->queue_bytes / RECORDS_PER_QUEUE,
                                .mask = header->queue_bytes - 1,
                                .peer = peer};
}

void shm_start_reading(void)
{
    inbox = reader_of(0, NULL);
    ring_count = 0;
}

void shm_report(struct ring_reader *reader)
{
    ring_report(reader);
    struct shm_header *writer = shm_map(shm_link_of(reader->peer));
    if (writer)
        sleeper_wake(&writer->sleeper);
}

const char *shm_payload(struct peer *from, struct record record)
{
    struct shm_header *sender = shm_map(shm_link_of(from));
    if (!sender)
        report_lost_peer(
            "cannot map the segment of rank %d, which has sent a message: %s. It ended "
            "without MPI_Finalize, or a limit was reached (ulimit -a)",
            from->name.rank, strerror(errno));
    if (record.stowage == IN_SPOOL)
        return spool_of(sender) + (size_t)record.place * CACHE_LINE;
    return (char *)(record.stowage == IN_SENDERS_SHUTTLE ? sender : own_header()) +
           shuttle_offset(record.place);
}

static bool is_among_shuttles(const struct shm_header *header, const void *payload)
{
    uintptr_t offset = (uintptr_t)payload - (uintptr_t)header;
    return header && offset >= shuttle_offset(0) && offset < shuttle_offset(SHUTTLE_COUNT);
}

void shm_copy_whole(struct peer *from, void *destination, const void *payload, size_t length)
{
    struct shm_link *link = shm_link_of(from);
    if (link &&
        (is_among_shuttles(own_header(), payload) || is_among_shuttles(link->header, payload)))
        copy_to_reuse(destination, payload, length);
    else
        copy_into_buffer(destination, payload, length, length);
}

void shm_payload_read(struct peer *from, struct record record)
{
    struct shm_link *link = shm_link_of(from);
    if (record.stowage == IN_SPOOL) {
        spool_give_back(link->header, (size_t)record.place * CACHE_LINE);
        sleeper_wake(link->inbox.reader);
    }
    lock_acquire(&from->lock);
    shuttles_note_payload(link, record);
    lock_release(&from->lock);
}

/* Returns the length of the record's content. */
ALWAYS_INLINE size_t deliver(struct peer *from, struct record record, const char *header)
{
    parcel_handler *handler = parcel_handlers[record.handler];
    if (record.stowage == IN_RECORD) {
        handler(from, header, header + record.header_length, record.length);
        return record.header_length + record.length;
    }
#if defined(__SANITIZE_THREAD__)
    /* A shuttle was last written here under this lock. The peer's acquire and release order that
     * write before this read, but the sanitizer sees only one process. */
    lock_acquire(&from->lock);
    lock_release(&from->lock);
#endif
    handler(from, header, shm_payload(from, record), record.length);
    shm_payload_read(from, record);
    return record.header_length;
}

static NEVER_INLINE void read_ring(struct ring_reader *reader)
{
    struct record record;
    const char *header = NULL;
    for (int budget = RECORD_BUDGET; budget > 0 && (header = ring_peek(reader, &record));) {
        if (ring_advance(reader, record_bytes(deliver(reader->peer, record, header))))
            shm_report(reader);
        budget -= record.stowage == IN_RECORD ? 1 : LONG_PAYLOAD_COST;
        if (engine.caller_is_served)
            break;
    }
}

static size_t follow_to_ring(struct peer *from, const char *header)
{
    uint64_t queue = 0;
    memcpy(&queue, header, sizeof queue);
    from->incoming = &rings[ring_count++];
    *from->incoming = reader_of(queue, from);
    return sizeof queue;
}

static NEVER_INLINE void read_inbox(void)
{
    struct record record;
    const char *content = NULL;
    for (int budget = RECORD_BUDGET; budget > 0 && (content = ring_peek(&inbox, &record));) {
        const struct origin *origin = (const struct origin *)content;
        struct peer *from = peer_at(peer_index_of(origin->name));
        if (!shm_link_of(from))
            shm_link_to(from, &origin->segment);
        atomic_store_explicit(&shm_link_of(from)->maps_us, true, memory_order_relaxed);
        size_t length = record.handler == HANDLER_MOVED_TO_RING
                            ? follow_to_ring(from, content + sizeof *origin)
                            : deliver(from, record, content + sizeof *origin);
        inbox_advance(&inbox, record_bytes(sizeof *origin + length));
        budget -= record.stowage == IN_RECORD ? 1 : LONG_PAYLOAD_COST;
        if (engine.caller_is_served)
            break;
    }
}

bool shm_stop_reading(struct peer *peer)
{
    struct shm_header *header = own_header();
    struct ring_reader *reader = peer->incoming;
    if (inbox.position != header->inbox_claims.position ||
        (reader && ring_peek(reader, &(struct record){0})))
        return false;
    if (!reader)
        return true;
    size_t stride = queue_stride(header->queue_bytes);
    size_t ring = (size_t)((char *)reader->ring - (char *)queue_at(header, 1)) / stride;
    memset(reader->ring, 0, stride);
    header->rings_claimed &= ~(UINT64_C(1) << ring);
    *reader = rings[--ring_count];
    reader->peer->incoming = reader;
    peer->incoming = NULL;
    return true;
}

bool shm_poll(void)
{
    struct record record;
    bool worked = ring_peek(&inbox, &record);
    if (worked)
        read_inbox();
    for (struct ring_reader *reader = rings; reader < rings + ring_count; reader++) {
        if (ring_peek(reader, &record)) {
            read_ring(reader);
            worked = true;
        }
    }
    return worked;
}
