#include "transport/shm/allotment.h"

#include "base/counters.h"
#include "base/settings.h"
#include "transport/shm/shuttle.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    RECORDS_BEFORE_FASTBOX = 12, /* more than start-up and a few collectives send */
    RECORDS_PER_REVIEW = 256,    /* more than one from each rank of a large host */
    FASTBOXES_PER_BUSY_SENDER = 4,
};

unsigned allotment_fastbox_count(void)
{
    int64_t with_spares = smaller(FASTBOXES_PER_BUSY_SENDER * settings.shm_rings, FASTBOX_LIMIT);
    return (unsigned)larger(settings.shm_rings, smaller(job.local_size - 1, with_spares));
}

/* Returns the queue's number, or 0. */
static int claim(struct shm_header *header)
{
    uint64_t claimed = atomic_load(&header->fastboxes_claimed);
    int queue = __builtin_ffsll(~(long long)claimed);
    unsigned allowed =
        header->busy_limit + atomic_load_explicit(&header->idle_fastboxes, memory_order_relaxed);
    if (!queue || queue > (int)header->fastbox_count ||
        __builtin_popcountll(claimed) >= (int)allowed)
        return 0;
    uint64_t wanted = claimed | UINT64_C(1) << (queue - 1);
    return atomic_compare_exchange_strong(&header->fastboxes_claimed, &claimed, wanted) ? queue : 0;
}

/* The notice follows this sender's other records in the inbox, which keeps their order. */
void allotment_claim_if_busy(struct shm_link *link)
{
    struct shm_header *header = link->header;
    if (!link->claimed_fastbox && link->inbox_records >= RECORDS_BEFORE_FASTBOX)
        link->claimed_fastbox = claim(header);
    if (!link->claimed_fastbox ||
        !shm_notify(link, HANDLER_MOVED_TO_FASTBOX, link->claimed_fastbox))
        return;
    link->fastbox = fastbox_writer_of(queue_at(header, link->claimed_fastbox), header->queue_bytes,
                                      &header->sleeper);
    link->claimed_fastbox = 0;
    link->written_at_tidying = UINT64_MAX;
    link->peer->fastbox_out = &link->fastbox;
    counter_add(&counters.fastboxes_claimed, 1);
}

void allotment_leave_if_idle(struct shm_link *link)
{
    const struct shm_header *header = link->header;
    bool is_idle = link->fastbox.position == link->written_at_tidying;
    link->written_at_tidying = link->fastbox.position;
    if (!link->fastbox.box || !is_idle ||
        __builtin_popcountll(header->fastboxes_claimed) <= (int)header->busy_limit ||
        !shm_notify(link, HANDLER_LEFT_FASTBOX, shuttles_held_of_peer(link)))
        return;
    shuttles_drop_held(link);
    link->peer->fastbox_out = &fastbox_absent;
    link->fastbox = fastbox_absent;
    link->inbox_records = 0;
    counter_add(&counters.fastboxes_left, 1);
}

int allotment_add(struct peer *peer, struct fastbox_writer *writer)
{
    struct shm_header *header = shm_link_of(peer)->header;
    unsigned added = header->added_fastboxes;
    if (added == ADDED_FASTBOX_LIMIT ||
        !atomic_compare_exchange_strong(&header->added_fastboxes, &added, added + 1))
        return 0;
    unsigned queue = 1 + header->fastbox_count + added;
    *writer = fastbox_writer_of(queue_at(header, queue), header->queue_bytes, &header->sleeper);
    return (int)queue;
}

void allotment_review(const struct fastbox_reader *readers, unsigned count)
{
    static unsigned records;
    if (LIKELY(++records % RECORDS_PER_REVIEW))
        return;
    unsigned idle = 0;
    for (const struct fastbox_reader *reader = readers; reader < readers + count; reader++) {
        struct shm_link *link = shm_link_of(reader->peer);
        idle += reader->position == link->read_at_review;
        link->read_at_review = reader->position;
    }
    atomic_store_explicit(&own_header()->idle_fastboxes, idle, memory_order_relaxed);
}

void allotment_free(struct fastbox *box)
{
    struct shm_header *header = own_header();
    size_t stride = queue_stride(header->queue_bytes);
    size_t number = (size_t)((char *)box - (char *)queue_at(header, 1)) / stride;
    /* The kernel would round up to a larger page, and refuses locked memory. */
    if (getpagesize() != PAGE_BYTES || madvise(box, stride, MADV_REMOVE))
        memset(box, 0, stride);
    if (header->idle_fastboxes)
        header->idle_fastboxes--;
    header->fastboxes_claimed &= ~(UINT64_C(1) << number);
}
