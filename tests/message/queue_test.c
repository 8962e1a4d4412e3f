/* The matching queues against a plain array that is searched from its start. */
#include "message/queue.h"
#include "random.h"
#include "unit.h"

#include <string.h>

enum { CAPACITY = 3000, STEPS = 60000 };

static struct queue_entry storage[CAPACITY];

static int pick(uint64_t *seed, int values, int wildcard, bool may_be_wild)
{
    return may_be_wild && random_below(seed, 8) == 0 ? wildcard : (int)random_below(seed, values);
}

static int model_find(struct queue_entry **model, int length, bool holds_receives, int source,
                      int tag)
{
    for (int i = 0; i < length; i++)
        if (holds_receives ? receive_accepts(model[i]->source, model[i]->tag, source, tag)
                           : receive_accepts(source, tag, model[i]->source, model[i]->tag))
            return i;
    return -1;
}

/* The queue swells and drains several times, so that indices are built, outgrown and left stale. */
static void compare_with_model(bool holds_receives, int values, uint64_t seed)
{
    struct queue queue = {0};
    struct queue_entry *model[CAPACITY]; /* the queue, then the spare entries */
    int length = 0;
    int found = 0;
    for (int i = 0; i < CAPACITY; i++)
        model[i] = &storage[i];
    for (int step = 0; step < STEPS; step++) {
        bool swelling = step / 5000 % 2 == 0;
        if (length < CAPACITY && random_below(&seed, 10) < (swelling ? 6 : 1)) {
            struct queue_entry *entry = model[length++];
            entry->source = pick(&seed, values, MPI_ANY_SOURCE, holds_receives);
            entry->tag = pick(&seed, values, MPI_ANY_TAG, holds_receives);
            queue_append(&queue, entry);
            continue;
        }
        int source = pick(&seed, values, MPI_ANY_SOURCE, !holds_receives);
        int tag = pick(&seed, values, MPI_ANY_TAG, !holds_receives);
        int at = model_find(model, length, holds_receives, source, tag);
        assert_ptr_equal(holds_receives ? queue_find_receive(&queue, source, tag)
                                        : queue_find_message(&queue, source, tag),
                         at < 0 ? NULL : model[at]);
        found += at >= 0;
        if (at < 0 && length && !swelling) /* as a cancel would */
            at = (int)random_below(&seed, length);
        if (at >= 0) {
            struct queue_entry *entry = model[at];
            queue_remove(&queue, entry);
            memmove(&model[at], &model[at + 1], (--length - at) * sizeof(struct queue_entry *));
            model[length] = entry;
        }
    }
    assert_true(found > STEPS / 50);
    queue_free(&queue);
}

static void a_message_finds_the_earliest_receive(void **state)
{
    (void)state;
    compare_with_model(true, 3, 1);
    compare_with_model(true, 60, 2);
}

static void a_receive_finds_the_earliest_message(void **state)
{
    (void)state;
    compare_with_model(false, 3, 3);
    compare_with_model(false, 60, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_finds_the_earliest_receive),
        cmocka_unit_test(a_receive_finds_the_earliest_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
