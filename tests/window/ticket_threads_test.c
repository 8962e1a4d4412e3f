/* The fair reader-writer lock. Each test starts just before both halves of its counts wrap. */
#include "random.h"
#include "unit.h"

#include "window/ticket.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 5, ROUNDS = 400 };
static const uint64_t NEAR_WRAP = UINT64_C(0xfffffff8fffffff8);

static void admits_in_order_like_a_queue(void **state)
{
    (void)state;
    struct ticket_lock lock = {NEAR_WRAP, NEAR_WRAP};
    struct ticket queue[8];
    int length = 0;
    uint64_t seed = 1;
    for (int step = 0; step < 5000; step++) {
        int admitted = length && queue[0].exclusive;
        while (admitted < length && !queue[0].exclusive && !queue[admitted].exclusive)
            admitted++;
        for (int i = 0; i < length; i++)
            assert_int_equal(ticket_is_admitted(&lock, queue[i]), i < admitted);
        bool entered = ticket_try_shared(&lock);
        assert_int_equal(entered, !length || (admitted == length && !queue[0].exclusive));
        if (entered)
            ticket_return(&lock, false);

        if (length < (int)COUNT_OF(queue) && (!length || random_below(&seed, 2))) {
            queue[length++] = ticket_take(&lock, random_below(&seed, 2));
            continue;
        }
        int64_t leaver = random_below(&seed, admitted);
        ticket_return(&lock, queue[leaver].exclusive);
        for (length--; leaver < length; leaver++)
            queue[leaver] = queue[leaver + 1];
    }
}

static struct ticket_lock contended;
static volatile long first, second;

static void *contend(void *unused)
{
    (void)unused;
    intptr_t torn = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct ticket ticket = ticket_take(&contended, round % 2);
        while (!ticket_is_admitted(&contended, ticket))
            sched_yield();
        long seen = ticket.exclusive ? first++ : first;
        torn += seen != (ticket.exclusive ? second++ : second);
        ticket_return(&contended, ticket.exclusive);
    }
    return (void *)torn;
}

static void excludes_among_threads(void **state)
{
    (void)state;
    contended.taken = NEAR_WRAP;
    contended.returned = NEAR_WRAP;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, contend, NULL);
    for (int i = 0; i < THREADS; i++) {
        void *torn = NULL;
        pthread_join(threads[i], &torn);
        assert_null(torn);
    }
    assert_int_equal(first, THREADS * ROUNDS / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(admits_in_order_like_a_queue),
        cmocka_unit_test(excludes_among_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
