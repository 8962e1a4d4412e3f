/* One-sided operations and epochs, on a window from MPI_Win_allocate and on one that MPI_Win_create
 * makes of ordinary memory. Both ranks are origins at once. */
// job: epochs 2
#include "harness.h"

enum { WINDOW_BYTES = 1 << 20 };

static MPI_Win window;
static MPI_Group partner;
static uint64_t *exposed;

static void put_and_get(int bytes)
{
    produce(0, bytes / 8);
    MPI_Put(out, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
    MPI_Get(in, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
    consume(0, bytes / 8, rank, 0);
}

static void accumulate(int bytes)
{
    int words = bytes / 8;
    produce(0, words);
    MPI_Accumulate(out, words, MPI_UINT64_T, peer, 0, words, MPI_UINT64_T, MPI_REPLACE, window);
    MPI_Get_accumulate(out, words, MPI_UINT64_T, in, words, MPI_UINT64_T, peer, 0, words,
                       MPI_UINT64_T, MPI_SUM, window);
    MPI_Win_flush(peer, window);
    consume(0, words, rank, 0);
}

static void lock_and_swap(int unused)
{
    (void)unused;
    static uint64_t latest;
    uint64_t before;
    produce(0, 1);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Fetch_and_op(out, &before, MPI_UINT64_T, peer, 0, MPI_REPLACE, window);
    MPI_Win_unlock(peer, window);
    require(before == latest || gap == 1, running);
    latest = out[0];
}

/* Steps use two cells in turn, so that one is read while the other is written. */
static void exchange(int by_fence)
{
    int cell = (int)(serial % 2) * LINE_WORDS;
    produce(0, 1);
    if (!by_fence) {
        MPI_Win_post(partner, 0, window);
        MPI_Win_start(partner, 0, window);
    }
    MPI_Put(out, 8, MPI_BYTE, peer, cell, 8, MPI_BYTE, window);
    if (by_fence) {
        MPI_Win_fence(0, window);
    } else {
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    }
    require(exposed[cell] == word(peer, 0), running);
}

static void measure_on(const char *kind, const char *operation, void (*step)(int), int argument,
                       int operations)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%s", kind, operation);
    measure(name, step, argument, operations);
}

static void measure_all(const char *kind)
{
    MPI_Win_lock_all(0, window);
    measure_on(kind, "put_get_8B", put_and_get, 8, 2);
    measure_on(kind, "put_get_16KiB", put_and_get, 16 << 10, 2);
    measure_on(kind, "put_get_1MiB", put_and_get, WINDOW_BYTES, 2);
    measure_on(kind, "accumulate_64KiB", accumulate, 64 << 10, 2);
    MPI_Win_unlock_all(window);
    measure_on(kind, "lock_swap", lock_and_swap, 0, 1);
    measure_on(kind, "post_start", exchange, 0, 1);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    measure_on(kind, "fence", exchange, 1, 1);
    MPI_Win_free(&window);
}

int main(void)
{
    begin("epochs", MPI_THREAD_SINGLE);
    require(size == 2, "this job, which takes 2 ranks");
    MPI_Group everyone;
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &peer, &partner);

    MPI_Win_allocate(WINDOW_BYTES, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
    measure_all("allocate");
    exposed = calloc(1, WINDOW_BYTES);
    MPI_Win_create(exposed, WINDOW_BYTES, 8, MPI_INFO_NULL, WORLD, &window);
    measure_all("create");
    free(exposed);

    MPI_Group_free(&partner);
    MPI_Group_free(&everyone);
    return end();
}
