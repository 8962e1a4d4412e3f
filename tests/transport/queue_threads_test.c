/* The shared-memory queues, hammered by threads, which ThreadSanitizer can follow, and by
 * processes that map them at different addresses. */
#include "random.h"
#include "transport/shm/layout.h"
#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUEUE_BYTES = 8192, RECORDS = 20000, WRITERS = 3, LONGEST = 1200, RING_AT = PAGE_BYTES };

struct writer {
    char *memory;
    int number;
    bool shares_queue;
};

static struct fastbox *box_in(char *memory)
{
    return (struct fastbox *)(memory + RING_AT);
}

/* Each word would pass for a record if it were still there on the next lap. */
static uint64_t forged_word(uint64_t position, size_t word)
{
    return (union record_word){
        {.storage = PAYLOAD_INLINE, .handler = 99, .length = position + word}}
        .bits;
}

static size_t next_length(uint64_t *seed)
{
    return random_below(seed, 2) ? 8 : 8 * random_below(seed, LONGEST / 8);
}

static void *write_records(void *argument)
{
    const struct writer *self = argument;
    struct fastbox_writer writer =
        fastbox_writer_of(box_in(self->memory), QUEUE_BYTES, &(struct sleeper){0});
    uint64_t seed = self->number;
    for (int i = 0; i < RECORDS; i++) {
        size_t length = next_length(&seed);
        size_t bytes = record_bytes(length);
        while (self->shares_queue ? !inbox_claim(&writer, (void *)self->memory, bytes)
                                  : !fastbox_reserve(&writer, bytes))
            sched_yield();
        uint64_t *words = (uint64_t *)fastbox_content(&writer);
        for (size_t word = 0; word < length / 8; word++)
            words[word] = forged_word(writer.position, word);
        struct record record = {
            .storage = PAYLOAD_INLINE, .handler = self->number, .place = i, .length = length};
        if (self->shares_queue)
            record_publish((char *)words, record);
        else
            fastbox_commit(&writer, (char *)words, record);
    }
    return NULL;
}

static void read_records(char *memory, int writers, bool shared)
{
    struct fastbox_reader reader = {.box = box_in(memory), .mask = QUEUE_BYTES - 1};
    uint64_t seeds[WRITERS] = {0, 1, 2};
    int counts[WRITERS] = {0};
    struct record record;
    for (int i = 0; i < writers * RECORDS; i++) {
        const uint64_t *words = NULL;
        while (!(words = fastbox_peek(&reader, &record)))
            sched_yield();
        assert_in_range(record.handler, 0, writers - 1);
        assert_int_equal(record.place, counts[record.handler]++);
        assert_int_equal(record.length, next_length(&seeds[record.handler]));
        for (size_t word = 0; word < record.length / 8U; word++)
            if (words[word] != forged_word(reader.position, word))
                fail_msg("record %d is damaged", i);
        if (shared)
            inbox_advance(&reader, record_bytes(record.length));
        else
            fastbox_consume(&reader, record_bytes(record.length));
    }
    assert_null(fastbox_peek(&reader, &record));
}

static void hammer(int writers, bool shared, bool as_processes)
{
    struct segment segment;
    struct writer arguments[WRITERS];
    pthread_t threads[WRITERS];
    pid_t children[WRITERS];
    assert_true(segment_create(&segment, RING_AT + queue_stride(QUEUE_BYTES), 0));
    for (int i = 0; i < writers; i++) {
        arguments[i] = (struct writer){segment.base, i, shared};
        if (!as_processes) {
            assert_int_equal(pthread_create(&threads[i], NULL, write_records, &arguments[i]), 0);
        } else if ((children[i] = fork()) == 0) {
            alarm(60); /* in case the reader fails */
            arguments[i].memory = segment_attach(&segment.name, 0, segment.size);
            write_records(&arguments[i]);
            _exit(0);
        }
    }
    read_records(segment.base, writers, shared);
    for (int i = 0; i < writers; i++) {
        int status = 0;
        if (as_processes)
            waitpid(children[i], &status, 0);
        else
            pthread_join(threads[i], NULL);
        assert_int_equal(status, 0);
    }
    segment_destroy(&segment);
}

static void a_fast_box_never_takes_old_payload_for_a_record(void **state)
{
    (void)state;
    hammer(1, false, false);
    hammer(1, false, true);
}

static void an_inbox_keeps_the_order_of_each_writer(void **state)
{
    (void)state;
    hammer(WRITERS, true, false);
    hammer(WRITERS, true, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_box_never_takes_old_payload_for_a_record),
        cmocka_unit_test(an_inbox_keeps_the_order_of_each_writer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
