/* Reading the inbox and the fast boxes. */
#include "base/report.h"
#include "transport/shm/allotment.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"
#include "transport/shm/survival.h"

/* From one queue in one poll: a busy sender must not starve the others. */
enum { RECORD_BUDGET = 256, LONG_PAYLOAD_COST = RECORD_BUDGET / 16 };

static struct fastbox_reader inbox;
static struct fastbox_reader fastboxes[FASTBOX_LIMIT];
static unsigned fastbox_count;

static struct fastbox_reader reader_of(unsigned queue, struct peer *peer)
{
    struct shm_header *header = own_header();
    return (struct fastbox_reader){.box = queue_at(header, queue),
                                   .next_report = header->queue_bytes / RECORDS_PER_QUEUE,
                                   .mask = header->queue_bytes - 1,
                                   .peer = peer};
}

void shm_start_reading(void)
{
    inbox = reader_of(0, NULL);
    fastbox_count = 0;
}

static struct payload stored_payload(struct shm_link *link, struct record record)
{
    char *sender = (char *)shm_map(link);
    if (!sender)
        report_lost_peer(
            "cannot map the segment of rank %d, which has sent a message: %m. It ended "
            "without MPI_Finalize, or a limit was reached (ulimit -a)",
            link->peer->name.rank);
    if (record.storage == IN_SPOOL)
        return (struct payload){sender + spool_offset() + (size_t)record.place * CACHE_LINE,
                                record.length, COPY_ACROSS};
#if defined(__SANITIZE_THREAD__)
    /* A shuttle was last written here under this lock. The peer's acquire and release order that
     * write before this read, but the sanitizer sees only one process. */
    lock_acquire(&link->peer->lock);
    lock_release(&link->peer->lock);
#endif
    char *segment = record.storage == IN_SENDERS_SHUTTLE ? sender : (char *)own_header();
    return (struct payload){segment + shuttle_offset(record.place), record.length, COPY_OWNING};
}

ALWAYS_INLINE void deliver(struct peer *from, struct record record, const char *header)
{
    am_handler *handler = am_handlers[record.handler];
    if (record.storage == PAYLOAD_INLINE) {
        handler(from, header,
                (struct payload){header + record.header_length, record.length, COPY_PLAIN});
        return;
    }
    struct shm_link *link = shm_link_of(from);
    handler(from, header, stored_payload(link, record));
    if (record.storage == IN_SPOOL) {
        spool_give_back(link->header, (size_t)record.place * CACHE_LINE);
        sleeper_wake(link->inbox.reader);
    }
    lock_acquire(&from->lock);
    shuttles_note_payload(link, record);
    lock_release(&from->lock);
}

/* While sends wait, they take turns with long payloads, whose shuttles they can then use. */
static int cost_of(struct record record)
{
    if (record.storage == PAYLOAD_INLINE)
        return 1;
    return endpoint_has_backlog() ? RECORD_BUDGET : LONG_PAYLOAD_COST;
}

static NEVER_INLINE void read_fastbox(struct fastbox_reader *reader)
{
    struct record record;
    const char *header = NULL;
    for (int budget = RECORD_BUDGET; budget > 0 && (header = fastbox_peek(reader, &record));) {
        deliver(reader->peer, record, header);
        fastbox_consume(reader, record_bytes(record_content(record)));
        budget -= cost_of(record);
        if (endpoint.caller_is_served)
            break;
    }
}

void shm_read_fastbox(struct peer *peer, int queue, struct fastbox_reader *reader)
{
    struct shm_header *writer = shm_map(shm_link_of(peer));
    *reader = reader_of(queue, peer);
    reader->writer = writer ? &writer->sleeper : NULL;
}

static void follow_to_fastbox(struct peer *from, uint64_t queue)
{
    from->fastbox_in = &fastboxes[fastbox_count++];
    shm_read_fastbox(from, (int)queue, from->fastbox_in);
}

static void close_fastbox(struct fastbox_reader *reader)
{
    struct peer *peer = reader->peer;
    allotment_free(reader->box);
    *reader = fastboxes[--fastbox_count];
    reader->peer->fastbox_in = reader;
    peer->fastbox_in = NULL;
}

/* All that is in the fast box comes before the sender's later records in the inbox. */
static void follow_to_inbox(struct peer *from, uint64_t returned_shuttles)
{
    while (peer_has_sent(from))
        read_fastbox(from->fastbox_in);
    close_fastbox(from->fastbox_in);
    lock_acquire(&from->lock);
    shuttles_take_back_some(shm_link_of(from), returned_shuttles);
    lock_release(&from->lock);
}

ALWAYS_INLINE const char *peek_inbox(struct record *record)
{
    const char *content = fastbox_peek(&inbox, record);
    return content && own_header()->is_guarded ? guarded_inbox_peek(&inbox, record) : content;
}

static NEVER_INLINE void read_inbox(void)
{
    struct record record;
    const char *content = NULL;
    for (int budget = RECORD_BUDGET; budget > 0 && (content = peek_inbox(&record));) {
        const struct sender_record *origin = (const struct sender_record *)content;
        struct peer *from = peer_at(peer_index_of(origin->name));
        if (!shm_link_of(from))
            shm_link_to(from, &origin->segment);
        atomic_store_explicit(&shm_link_of(from)->maps_us, true, memory_order_relaxed);
        allotment_review(fastboxes, fastbox_count);
        if (record.handler == HANDLER_MOVED_TO_FASTBOX)
            follow_to_fastbox(from, *(const uint64_t *)(origin + 1));
        else if (record.handler == HANDLER_LEFT_FASTBOX)
            follow_to_inbox(from, *(const uint64_t *)(origin + 1));
        else
            deliver(from, record, content + sizeof *origin);
        inbox_advance(&inbox, record_bytes(sizeof *origin + record_content(record)));
        budget -= cost_of(record);
        if (endpoint.caller_is_served)
            break;
    }
}

bool shm_stop_reading(struct peer *peer)
{
    if (inbox.position != own_header()->inbox_claims.position || peer_has_sent(peer))
        return false;
    if (peer->fastbox_in)
        close_fastbox(peer->fastbox_in);
    return true;
}

bool shm_is_quiet(void)
{
    struct record record;
    for (const struct fastbox_reader *reader = fastboxes; reader < fastboxes + fastbox_count;
         reader++)
        if (fastbox_peek(reader, &record))
            return false;
    return !fastbox_peek(&inbox, &record);
}

bool shm_poll(void)
{
    struct record record;
    bool worked = peek_inbox(&record);
    if (worked)
        read_inbox();
    for (struct fastbox_reader *reader = fastboxes; reader < fastboxes + fastbox_count; reader++) {
        if (fastbox_peek(reader, &record)) {
            read_fastbox(reader);
            worked = true;
        }
    }
    return worked;
}
