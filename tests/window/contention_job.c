/* Ranks that meet on one word or one lock, however each of them reaches it. */
// run: 1
// run: 2
// run: 5
// run: 3 WEFT_DIRECT_WINDOWS=off
// run: 4 LAST_RANK_APART=1 WEFT_SPIN_MICROSECONDS=0
// run: 3 WEFT_TRANSPORTS=tcp
#include "window/windows.h"

#include <sched.h>
#include <stdatomic.h>

enum { ROUNDS = 150, WORDS = 600, BURST = 40 };

static void compare_and_swap_has_one_winner(struct window *window)
{
    const int64_t open = 0;
    const int64_t claim = (int64_t)(rank + 1) << 40;
    int wins[ROUNDS];
    MPI_Win_lock_all(0, window->handle);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t before = -1;
        MPI_Compare_and_swap(&claim, &open, &before, MPI_INT64_T, 0, window->starts[0] + 8 * round,
                             window->handle);
        MPI_Win_flush(0, window->handle);
        wins[round] = before == open;
    }
    MPI_Win_unlock_all(window->handle);
    MPI_Allreduce(MPI_IN_PLACE, wins, ROUNDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++)
        CHECK_EQUAL(wins[round], 1);
}

/* Odd ranks add to all the words at once, while even ones add to the first alone. */
static void atomics_hold_against_bulk_accumulates(struct window *window)
{
    static double ones[WORDS];
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    int count = rank % 2 ? WORDS : 1;
    MPI_Win_fence(0, window->handle);
    for (int round = 0; round < ROUNDS * BURST; round++)
        MPI_Accumulate(ones, round % BURST && count > 1 ? 2 : count, MPI_DOUBLE, 0,
                       window->starts[0], count, MPI_DOUBLE, MPI_SUM, window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    const double *sums = (double *)window->memory;
    CHECK(rank || sums[0] == (double)size * ROUNDS * BURST);
    CHECK(rank || sums[WORDS - 1] == (double)(size / 2) * ROUNDS);
}

static void fetch_and_add_gives_each_number_once(struct window *window)
{
    const int one = 1;
    int seen[MOST_RANKS * ROUNDS] = {0};
    int last = size - 1;
    for (int round = 0; round < ROUNDS; round++) {
        int number = -1;
        MPI_Win_lock(round % 4 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, last, 0, window->handle);
        MPI_Fetch_and_op(&one, &number, MPI_INT, last, window->starts[last], MPI_SUM,
                         window->handle);
        MPI_Win_unlock(last, window->handle);
        CHECK(number >= 0 && number < size * ROUNDS);
        seen[number]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, size * ROUNDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int number = 0; number < size * ROUNDS; number++)
        CHECK_EQUAL(seen[number], 1);
}

/* Writers keep two words equal, with plain gets and puts. Readers hold every lock at once. */
static void locks_exclude(struct window *window)
{
    MPI_Win handle = window->handle;
    for (int round = 0; round < ROUNDS; round++) {
        int target = round % size;
        bool writes = (round / size + rank) % 3;
        int64_t words[2];
        writes ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, handle) : MPI_Win_lock_all(0, handle);
        MPI_Get(words, 2, MPI_INT64_T, target, window->starts[target], 2, MPI_INT64_T, handle);
        MPI_Win_flush(target, handle);
        CHECK_EQUAL(words[0], words[1]);
        for (int i = 0; writes && i < 2; i++) {
            words[i]++;
            MPI_Put(&words[i], 1, MPI_INT64_T, target, window->starts[target] + 8 * i, 1,
                    MPI_INT64_T, handle);
            MPI_Win_flush(target, handle);
            if (round % 16 == 0)
                sched_yield();
        }
        writes ? MPI_Win_unlock(target, handle) : MPI_Win_unlock_all(handle);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t writes = 0;
    for (int round = rank; round < ROUNDS; round += size)
        for (int writer = 0; writer < size; writer++)
            writes += (round / size + writer) % 3 != 0;
    CHECK_EQUAL(*(int64_t *)window->memory, writes);
}

/* Rank 0 makes no MPI call until every other has locked, updated and unlocked twice. */
static void operations_complete_while_the_target_computes(struct window *window)
{
    static int ones[WORDS];
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    for (int round = 0; rank && round < 2; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->handle);
        MPI_Accumulate(ones, round ? 1 : WORDS, MPI_INT, 0, window->starts[0] + (round ? 0 : 64),
                       round ? 1 : WORDS, MPI_INT, MPI_SUM, window->handle);
        MPI_Win_unlock(0, window->handle);
    }
    while (!rank && atomic_load((atomic_int *)window->memory) < size - 1)
        sched_yield();
    CHECK(rank || ((int *)window->memory)[16 + WORDS - 1] == size - 1);
}

/* Long accumulates cross every stripe and many pieces, with elements that fit neither evenly, while
 * single words open and close the stripes at their borders. */
static void long_accumulates_meet_words_in_every_stripe(enum flavor flavor)
{
    enum { LONGS = 80001, SWEEPS = 6, BORDER = 4096 / 8, WORDS_PER_BORDER = 3, COMPLEXES = 9001 };
    static int64_t ones[LONGS];
    static long double _Complex units[COMPLEXES];
    for (int i = 0; i < LONGS; i++)
        ones[i] = 1, units[i % COMPLEXES] = 1;
    MPI_Aint complexes_at = 8 * (LONGS + 1);
    struct window window = open_window(flavor, complexes_at + (MPI_Aint)sizeof units);
    MPI_Win_lock_all(0, window.handle);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        MPI_Accumulate(ones, LONGS, MPI_INT64_T, 0, 0, LONGS, MPI_INT64_T, MPI_SUM, window.handle);
        MPI_Accumulate(units, COMPLEXES, MPI_C_LONG_DOUBLE_COMPLEX, 0, complexes_at, COMPLEXES,
                       MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, window.handle);
        for (int i = 0; i < LONGS / BORDER * WORDS_PER_BORDER; i++)
            MPI_Accumulate(ones, 1, MPI_INT64_T, 0, 8 * BORDER * (i / WORDS_PER_BORDER), 1,
                           MPI_INT64_T, MPI_SUM, window.handle);
    }
    MPI_Win_unlock_all(window.handle);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; !rank && i < LONGS; i++) {
        bool is_border = i % BORDER == 0 && i / BORDER < LONGS / BORDER;
        CHECK_EQUAL(((int64_t *)window.memory)[i],
                    size * SWEEPS * (1 + is_border * WORDS_PER_BORDER));
    }
    for (int i = 0; !rank && i < COMPLEXES; i++)
        CHECK(((long double _Complex *)(window.memory + complexes_at))[i] == size * SWEEPS);
    close_window(&window);
}

int main(void)
{
    void (*const tests[])(struct window *) = {compare_and_swap_has_one_winner,
                                              atomics_hold_against_bulk_accumulates,
                                              fetch_and_add_gives_each_number_once, locks_exclude,
                                              operations_complete_while_the_target_computes};
    const enum flavor flavors[] = {ALLOCATED, CREATED};
    begin(MPI_THREAD_SINGLE);
    for (size_t i = 0; i < 2 * sizeof tests / sizeof *tests; i++) {
        struct window window = open_window(flavors[i % 2], 8 * WORDS);
        tests[i / 2](&window);
        close_window(&window);
    }
    long_accumulates_meet_words_in_every_stripe(ALLOCATED);
    long_accumulates_meet_words_in_every_stripe(CREATED);
    return MPI_Finalize();
}
