#include "transport/shm/spool.h"

#include "base/settings.h"
#include "hardware/processor.h"

enum {
    CROWDED_CHUNK_COUNT = 8, /* ranks that share a core share its cache too */
    CHUNKS_PER_SAMPLE = 4,
};

/* Nanoseconds to load a line from this core, and from any cache that it shares with others. */
enum { OWN_CACHE_LATENCY = 8, SHARED_CACHE_LATENCY = 75 };

/* Each sample of a peer's distance moves its remoteness, at first 0, one step within these. Up to a
 * third of the samples are wrong, so it takes several to cross over. */
enum { SURELY_NEAR = -4, FAR_FROM = 2, SURELY_FAR = 7 };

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

/* `neighbour` lies in the same page, and brings that page's translation in. */
static int64_t load_latency(const volatile atomic_uint *line, const volatile atomic_uint *neighbour)
{
    (void)atomic_load_explicit(neighbour, memory_order_relaxed);
    int64_t first = clock_nanoseconds();
    int64_t start = clock_nanoseconds();
    (void)atomic_load_explicit(line, memory_order_relaxed);
    return clock_nanoseconds() - start - (start - first);
}

/* The time to load a count that the peer wrote last says whether the two share a cache. It is
 * measured because a virtual machine hides the layout of the caches, and moves its cores about. */
static void sample_distance(unsigned chunk)
{
    struct shm_link *link = spool.sole_borrower[chunk];
    int64_t latency = load_latency(&own_header()->chunks[chunk].returned,
                                   &own_header()->chunks[chunk ^ 8].returned);
    if (!is_free(chunk) || latency < OWN_CACHE_LATENCY)
        return;
    int remoteness = link->remoteness + (latency > SHARED_CACHE_LATENCY ? 1 : -1);
    if (remoteness >= SURELY_NEAR && remoteness <= SURELY_FAR)
        link->remoteness = remoteness;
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
    /* In a job that survives, either may die. A reader that had yet to map the spool would then
     * miss a message, and a chunk with several borrowers could not be taken back. */
    if (settings.fault_tolerance && !link->maps_us)
        return loan;
    lock_acquire(&spool.lock);
    bool may_share = !settings.fault_tolerance || spool.sole_borrower[spool.current] == link;
    if ((may_share && spool.used + length <= CHUNK_BYTES) || move_to_free_chunk(link, &loan.soon)) {
        unsigned chunk = spool.current;
        if (!spool.used && chunk % CHUNKS_PER_SAMPLE == 0 && !job.crowded &&
            processor.distance == DISTANCE_MEASURED &&
            spool.sole_borrower[chunk_after(spool.chunk_count / 2)])
            sample_distance(chunk_after(spool.chunk_count / 2));
        spool.sole_borrower[chunk] =
            !spool.used || spool.sole_borrower[chunk] == link ? link : NULL;
        spool.lent[chunk]++;
        loan.offset = (size_t)chunk * CHUNK_BYTES + spool.used;
        loan.length = length;
        loan.is_far = link->remoteness >= FAR_FROM || processor.distance == DISTANCE_FAR;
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

void spool_take_back(const struct shm_link *link)
{
    lock_acquire(&spool.lock);
    for (unsigned chunk = 0; chunk < spool.chunk_count; chunk++)
        if (spool.sole_borrower[chunk] == link)
            spool.lent[chunk] = own_header()->chunks[chunk].returned;
    lock_release(&spool.lock);
}
