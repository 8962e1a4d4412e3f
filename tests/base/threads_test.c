/* Locks, shared counts and pools, while the bias lasts, as it ends and as it comes back.
 * The tests run in order. */
#include "base/pool.h"
#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 25000, VISITS = 200, ITEM_BYTES = 40 };

static struct lock outer, inner;
static int64_t guarded, twin;
static atomic_int counted, violations;
static struct pool pool;

static void work_once(void)
{
    lock_acquire(&outer);
    if (guarded++ != twin)
        violations++;
    lock_acquire(&inner);
    twin++;
    lock_release(&inner);
    lock_release(&outer);
    shared_count_add(&counted, 1);

    void **item = pool_take(&pool, ITEM_BYTES);
    if (*item)
        violations++;
    *item = &item;
    atomic_signal_fence(memory_order_seq_cst);
    *item = NULL;
    pool_give_back(item, ITEM_BYTES);
}

static void expect_work(int64_t total)
{
    assert_int_equal(violations, 0);
    assert_int_equal(guarded, total);
    assert_int_equal(counted, total);
    guarded = twin = 0;
    counted = 0;
}

static void pool_items_are_aligned_distinct_and_kept(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    struct pool own = {0};
    int64_t *items[COUNT];
    for (int i = 0; i < COUNT; i++) {
        items[i] = pool_take(&own, ITEM_BYTES);
        assert_int_equal((uintptr_t)items[i] % CACHE_LINE, 0);
        assert_int_equal(items[i][0] | items[i][4], 0);
        items[i][0] = items[i][4] = i;
    }
    for (int i = 0; i < COUNT; i++)
        pool_give_back(items[i], ITEM_BYTES);
    for (int i = COUNT - 1; i >= 0; i--) {
        int64_t *item = pool_take(&own, ITEM_BYTES);
        assert_int_equal(item[0], i);
        assert_int_equal(item[4], i);
    }
    pool_clear(&own);
}

static void *visit(void *done)
{
    for (int i = 0; i < VISITS; i++) {
        locks_begin_visit();
        work_once();
        locks_end_visit();
    }
    *(atomic_bool *)done = true;
    return NULL;
}

static void visits_exclude_the_favoured_thread_and_keep_its_favour(void **state)
{
    (void)state;
    atomic_bool done = false;
    pthread_t visitor;
    assert_int_equal(pthread_create(&visitor, NULL, visit, &done), 0);
    int64_t rounds = 0;
    for (; !atomic_load(&done); rounds++)
        work_once();
    pthread_join(visitor, NULL);
    expect_work(rounds + VISITS);
    assert_true(lock_thread.favoured);
}

static void *work(void *unused)
{
    for (int i = 0; i < ROUNDS; i++)
        work_once();
    return unused;
}

static void the_favour_passes_to_a_new_thread_and_back(void **state)
{
    (void)state;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work, NULL), 0);
    pthread_join(thread, NULL);
    assert_false(lock_thread.favoured);
    work(NULL);
    assert_true(lock_thread.favoured);
    expect_work(2 * (int64_t)ROUNDS);
}

/* Pauses let the bias come back, so that every change of mode meets threads at work. */
static void *work_in_bursts(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        work_once();
        if (i % (ROUNDS / 5) == 0)
            usleep(300);
    }
    return unused;
}

static void threads_exclude_each_other_as_the_bias_comes_and_goes(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work_in_bursts, NULL), 0);
    work(NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_work((int64_t)(THREADS + 1) * ROUNDS);
}

static atomic_int turn, stopped_clock;

/* While this stands still, handovers are frequent however loaded the machine is. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    static struct timespec last;
    if (!stopped_clock)
        syscall(SYS_clock_gettime, clock, &last);
    *time = last;
    return 0;
}

/* Until locks are real. Each turn is a handover. */
static void *take_turns(void *own)
{
    while (!lock_globals.are_real) {
        if (turn % 2 == (own != NULL)) {
            work_once();
            turn++;
        }
        sched_yield();
    }
    return NULL;
}

static void frequent_handovers_make_locks_real_until_one_thread_is_alone(void **state)
{
    (void)state;
    pthread_t thread;
    stopped_clock = 1;
    assert_int_equal(pthread_create(&thread, NULL, take_turns, &turn), 0);
    take_turns(NULL);
    pthread_join(thread, NULL);
    assert_false(lock_thread.favoured);
    stopped_clock = 0;
    usleep(1000);
    work(NULL);
    assert_true(lock_thread.favoured);
    assert_false(lock_globals.are_real);
    expect_work(turn + ROUNDS);
    pool_clear(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pool_items_are_aligned_distinct_and_kept),
        cmocka_unit_test(visits_exclude_the_favoured_thread_and_keep_its_favour),
        cmocka_unit_test(the_favour_passes_to_a_new_thread_and_back),
        cmocka_unit_test(threads_exclude_each_other_as_the_bias_comes_and_goes),
        cmocka_unit_test(frequent_handovers_make_locks_real_until_one_thread_is_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
