#include "transport/shm/spool.h"

#include "base/settings.h"
#include "hardware/processor.h"

#include <sys/mman.h>

enum {
    FIRST_CIRCLE = 4,
    CHUNKS_PER_GROWTH = 64, /* these take ten times as long to fill as a new one to touch */
    NO_CHUNK = CHUNK_COUNT,
    WARMED_PAGES = FIRST_CIRCLE * CHUNK_BYTES / PAGE_BYTES, /* and as many of the shuttles */
    BYTES_PER_WARMING = 128 << 10,
    CHUNKS_PER_SAMPLE = 4,
};

/* Nanoseconds to load a line from this core, and from any cache that it shares with others. */
enum { OWN_CACHE_LATENCY = 8, SHARED_CACHE_LATENCY = 75 };

/* Each sample of a peer's distance moves its remoteness, at first 0, one step within these. Up to a
 * third of the samples are wrong, so it takes several to cross over. */
enum { SURELY_NEAR = -4, FAR_FROM = 2, SURELY_FAR = 7 };

static struct {
    struct lock lock;
    unsigned circle, largest_circle, current, chunks_filled, pages_warmed;
    size_t used; /* of the current chunk */
    unsigned lent[CHUNK_COUNT];
    struct shm_link *sole_borrower[CHUNK_COUNT]; /* NULL if there were several */
} spool;

void spool_open(void)
{
    memset(&spool, 0, sizeof spool);
    spool.circle = FIRST_CIRCLE;
    /* Ranks that share a core share its cache too. */
    spool.largest_circle =
        processor.retakes_lines_slowly && !job.crowded ? CHUNK_COUNT : FIRST_CIRCLE;
}

/* Acquire: pairs with the release in spool_give_back(). */
static bool is_free(unsigned chunk)
{
    return atomic_load_explicit(&own_header()->chunks[chunk].returned, memory_order_acquire) ==
           spool.lent[chunk];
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
static unsigned free_chunk_after(unsigned last, const struct shm_link *link, bool is_pipelined,
                                 bool *soon)
{
    unsigned usual = last + 1 < spool.circle ? last + 1 : 0;
    if (is_free(usual))
        return usual;
    *soon = spool.sole_borrower[usual] == link;
    if (*soon && is_pipelined)
        return NO_CHUNK;
    unsigned first = last < spool.circle && spool.circle < CHUNK_COUNT ? spool.circle : last + 1;
    for (unsigned steps = 0; steps < CHUNK_COUNT && !(*soon && steps > 1); steps++) {
        unsigned chunk = (first + steps) % CHUNK_COUNT;
        if (is_free(chunk))
            return chunk;
        *soon |= spool.sole_borrower[chunk] == link;
    }
    return NO_CHUNK;
}

static bool move_to_free_chunk(struct shm_link *link, bool is_pipelined, bool *soon)
{
    unsigned chunk = free_chunk_after(spool.current, link, is_pipelined, soon);
    if (chunk == NO_CHUNK)
        return false;
    spool.current = chunk;
    spool.used = 0;
    spool.circle +=
        ++spool.chunks_filled % CHUNKS_PER_GROWTH == 0 && spool.circle < spool.largest_circle;
    unsigned opposite = (chunk + spool.circle / 2) % spool.circle;
    if (spool.chunks_filled % CHUNKS_PER_SAMPLE == 0 && !job.crowded &&
        processor.distance == DISTANCE_MEASURED && spool.sole_borrower[opposite])
        sample_distance(opposite);
    return true;
}

struct loan spool_borrow(struct shm_link *link, size_t length, bool is_pipelined)
{
    struct loan loan = {0};
    /* In a job that survives, either may die. A reader that had yet to map the spool would then
     * miss a message, and a chunk with several borrowers could not be taken back. */
    if (settings.fault_tolerance && !link->maps_us)
        return loan;
    lock_acquire(&spool.lock);
    bool may_share = !settings.fault_tolerance || spool.sole_borrower[spool.current] == link;
    if ((may_share && spool.used + length <= CHUNK_BYTES) ||
        move_to_free_chunk(link, is_pipelined, &loan.soon)) {
        unsigned chunk = spool.current;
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

bool spool_warm_up(size_t length)
{
    lock_acquire(&spool.lock);
    size_t first = spool.pages_warmed;
    size_t count =
        smaller((int64_t)(length / BYTES_PER_WARMING + 1), (int64_t)(WARMED_PAGES - first));
    spool.pages_warmed += count;
    lock_release(&spool.lock);
    if (!count)
        return false;
    char *pages = (char *)own_header() + first * PAGE_BYTES;
    madvise(pages + spool_offset(), count * PAGE_BYTES, MADV_POPULATE_WRITE);
    madvise(pages + shuttle_offset(0), count * PAGE_BYTES, MADV_POPULATE_WRITE);
    return true;
}

size_t spool_room(struct peer *peer)
{
    const struct shm_link *link = shm_link_of(peer);
    bool soon = false;
    lock_acquire(&spool.lock);
    unsigned next = free_chunk_after(spool.current, link, false, &soon);
    unsigned after = next == NO_CHUNK ? next : free_chunk_after(next, link, false, &soon);
    bool has_plenty = after != NO_CHUNK && after != next;
    lock_release(&spool.lock);
    return has_plenty ? 2 * CHUNK_BYTES : 0;
}

bool spool_may_hold_payloads_for(const struct shm_link *link)
{
    bool holds = false;
    lock_acquire(&spool.lock);
    for (unsigned chunk = 0; chunk < CHUNK_COUNT; chunk++)
        holds |= link->borrowed_chunks >> chunk & 1 && !is_free(chunk);
    lock_release(&spool.lock);
    return holds;
}

void spool_take_back(const struct shm_link *link)
{
    lock_acquire(&spool.lock);
    for (unsigned chunk = 0; chunk < CHUNK_COUNT; chunk++)
        if (spool.sole_borrower[chunk] == link)
            spool.lent[chunk] = own_header()->chunks[chunk].returned;
    lock_release(&spool.lock);
}
