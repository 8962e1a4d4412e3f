#include "transport/shm/spool.h"

#include "transport/shm/distance.h"

enum {
    CROWDED_CHUNK_COUNT = 8, /* ranks that share a core share its cache too */
    CHUNKS_PER_SAMPLE = 4,
};

static struct {
    struct lock lock;
    unsigned chunk_count, current;
    size_t used; /* of the current chunk */
    unsigned lent[CHUNK_COUNT];
    struct shm_link *sole_borrower[CHUNK_COUNT]; /* NULL if there were several */
} spool;

void spool_open(void)
{
    memset(&spool, 0, sizeof spool);
    spool.chunk_count = job.crowded ? CROWDED_CHUNK_COUNT : CHUNK_COUNT;
}

/* Acquire: pairs with the release in spool_give_back(). */
static bool is_free(unsigned chunk)
{
    return atomic_load_explicit(&own_header()->chunks[chunk].returned, memory_order_acquire) ==
           spool.lent[chunk];
}

static unsigned chunk_after(unsigned steps)
{
    return (spool.current + steps) % spool.chunk_count;
}

/* The time to load a count that the peer wrote last says whether the two share a cache. */
static void sample_distance(unsigned chunk)
{
    struct shm_link *link = spool.sole_borrower[chunk];
    int64_t latency = load_latency(&own_header()->chunks[chunk], &own_header()->chunks[chunk ^ 8]);
    if (!is_free(chunk) || latency < OWN_CACHE_LATENCY)
        return;
    int remoteness = atomic_load_explicit(&link->remoteness, memory_order_relaxed) +
                     (latency > SHARED_CACHE_LATENCY ? 1 : -1);
    if (remoteness >= SURELY_NEAR && remoteness <= SURELY_FAR)
        atomic_store_explicit(&link->remoteness, remoteness, memory_order_relaxed);
}

/* A sender that has lapped its reader looks no further: each look takes a line from that reader. */
static bool move_to_free_chunk(struct shm_link *link, bool *soon)
{
    for (unsigned steps = 1; steps <= spool.chunk_count && !(*soon && steps > 2); steps++) {
        unsigned chunk = chunk_after(steps);
        if (is_free(chunk)) {
            spool.current = chunk;
            spool.used = 0;
            return true;
        }
        *soon |= spool.sole_borrower[chunk] == link;
    }
    return false;
}

struct loan spool_borrow(struct shm_link *link, size_t length)
{
    struct loan loan = {0};
    lock_acquire(&spool.lock);
    if (spool.used + length <= CHUNK_BYTES || move_to_free_chunk(link, &loan.soon)) {
        unsigned chunk = spool.current;
        if (!spool.used && chunk % CHUNKS_PER_SAMPLE == 0 && distance_matters() &&
            spool.sole_borrower[chunk_after(spool.chunk_count / 2)])
            sample_distance(chunk_after(spool.chunk_count / 2));
        spool.sole_borrower[chunk] =
            !spool.used || spool.sole_borrower[chunk] == link ? link : NULL;
        spool.lent[chunk]++;
        loan.offset = (size_t)chunk * CHUNK_BYTES + spool.used;
        loan.length = length;
        spool.used += round_up(length, CACHE_LINE);
        link->borrowed_chunks |= 1U << chunk;
    }
    lock_release(&spool.lock);
    return loan;
}

size_t spool_room(struct peer *peer)
{
    (void)peer;
    lock_acquire(&spool.lock);
    /* Chunks mostly come back in order, so the next two speak for the rest. */
    bool has_plenty = is_free(chunk_after(1)) && is_free(chunk_after(2));
    lock_release(&spool.lock);
    return has_plenty ? 2 * CHUNK_BYTES : 0;
}

bool spool_may_hold_payloads_for(const struct shm_link *link)
{
    bool holds = false;
    lock_acquire(&spool.lock);
    for (unsigned chunk = 0; chunk < spool.chunk_count; chunk++)
        holds |= link->borrowed_chunks >> chunk & 1 && !is_free(chunk);
    lock_release(&spool.lock);
    return holds;
}
