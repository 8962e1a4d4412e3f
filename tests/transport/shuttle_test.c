/* Which shuttles two ends choose while they bounce one message. */
#include "random.h"
#include "transport/shm/shuttle.h"
#include "unit.h"

#include "job/job.h"

#include <stdlib.h>

enum { MOST_PIECES = 6, TURNS_TO_SETTLE = 2, TURNS = 8 };

/* `lengths` holds what each shuttle carried last. Returns how many pieces found one that had
 * carried as many bytes. */
static int pass(struct shm_link *from, struct shm_link *to, size_t bytes, size_t *lengths)
{
    int matched = 0;
    for (size_t length; (length = smaller((int64_t)bytes, SHM_WHOLE_PAYLOAD)); bytes -= length) {
        struct shuttle shuttle;
        struct record record = {.storage = IN_SPOOL, .length = length};
        if (from->shuttles && shuttles_take(from, length, &shuttle)) {
            record.storage = shuttle.is_own ? IN_SENDERS_SHUTTLE : IN_READERS_SHUTTLE;
            record.place = shuttle.number;
            matched += lengths[shuttle.number] == length;
            lengths[shuttle.number] = length;
        }
        shuttles_note_payload(to, record);
    }
    return matched;
}

static void each_piece_settles_in_a_shuttle_of_its_own_length(void **state)
{
    (void)state;
    uint64_t seed = 1;
    job.local_size = 2;
    for (int i = 0; i < 500; i++) {
        size_t whole_pieces = (size_t)random_below(&seed, MOST_PIECES);
        size_t bytes = whole_pieces * SHM_WHOLE_PAYLOAD + SHM_WHOLE_PAYLOAD -
                       (size_t)random_below(&seed, SHM_WHOLE_PAYLOAD - AM_SURE_PAYLOAD);
        struct shm_link ends[2] = {0};
        size_t lengths[SHUTTLE_COUNT] = {0};
        shuttles_open();
        for (int turn = 0; turn < TURNS; turn++) {
            int matched = pass(&ends[turn % 2], &ends[1 - turn % 2], bytes, lengths);
            if (turn >= TURNS_TO_SETTLE)
                assert_int_equal(matched, whole_pieces + 1);
        }
        free(ends[0].shuttles);
        free(ends[1].shuttles);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_piece_settles_in_a_shuttle_of_its_own_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
