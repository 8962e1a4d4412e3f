/* Locks, shared counts and pools, while the bias lasts and as it ends. It ends for good, so
 * the tests run in order. */
#include "base/pool.h"
#include "unit.h"

#include <pthread.h>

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

static void threads_that_keep_taking_turns_make_locks_real(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, NULL), 0);
    work(NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_work((int64_t)(THREADS + 1) * ROUNDS);
    assert_true(lock_globals.are_real);
    pool_clear(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pool_items_are_aligned_distinct_and_kept),
        cmocka_unit_test(visits_exclude_the_favoured_thread_and_keep_its_favour),
        cmocka_unit_test(the_favour_passes_to_a_new_thread_and_back),
        cmocka_unit_test(threads_that_keep_taking_turns_make_locks_real),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
