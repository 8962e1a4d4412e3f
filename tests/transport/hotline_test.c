/* Two ends of a hotline in one process, with lists in place of their rings' records. */
#include "random.h"
#include "transport/shm/hotline.h"
#include "unit.h"

enum { MOST_UNREAD = 64 };

struct note {
    uint64_t subject, payload[HOTLINE_WORDS];
    int32_t tag;
    uint8_t length, turn;
};

/* Each is one process's view of the other. */
static struct end {
    struct peer peer;
    struct ring_reader reader;
    struct note sent[MOST_UNREAD];
} * ends[2];
static int copies_read;
static uint64_t seed;

static struct note *note_at(struct end *writer, uint64_t position)
{
    return &writer->sent[position / CACHE_LINE % MOST_UNREAD];
}

/* They start just before the line numbers in stamps come round. */
static int open_ends(void **state)
{
    (void)state;
    static struct end room[2];
    static struct ring first, second;
    struct ring *rings[] = {memset(&first, 0, sizeof first), memset(&second, 0, sizeof second)};
    uint64_t start = ((UINT64_C(1) << (STAMP_TAG_SHIFT - STAMP_LINE_SHIFT)) - 20) * CACHE_LINE;
    for (int i = 0; i < 2; i++) {
        ends[i] = memset(&room[i], 0, sizeof room[i]);
        room[i].reader =
            (struct ring_reader){.ring = rings[i], .position = start, .peer = &room[i].peer};
        room[i].peer.ring = (struct ring_writer){.ring = rings[!i], .position = start};
        room[i].peer.incoming = &room[i].reader;
        room[i].peer.turns = (struct turns){.is_senior = i, .promised = UINT64_MAX};
    }
    copies_read = 0;
    seed = 1;
    return 0;
}

static void say(int who, uint64_t subject, int64_t length)
{
    struct peer *peer = &ends[who]->peer;
    struct note *note = note_at(ends[who], peer->ring.position);
    *note = (struct note){subject,
                          {random_next(&seed), random_next(&seed), random_next(&seed)},
                          (int32_t)random_next(&seed),
                          length,
                          peer->turns.number};
    if (length > HOTLINE_PAYLOAD) {
        hotline_fall_silent(peer);
    } else if (!hotline_is_quiet(peer)) {
        note->turn = hotline_take_turn(peer);
        hotline_pass(peer, subject, note->tag, note->turn, note->payload, note->length);
    }
    peer->ring.position += CACHE_LINE;
}

static int64_t unread(int who)
{
    return (int64_t)(ends[!who]->peer.ring.position - ends[who]->reader.position) / CACHE_LINE;
}

/* Whatever the line offers, for any subject, must be the next record. */
static void hear(int who)
{
    struct ring_reader *reader = &ends[who]->reader;
    const struct note *note = note_at(ends[!who], reader->position);
    for (uint64_t subject = 0; subject < 2; subject++) {
        struct brief brief;
        if (!hotline_will_bring(reader, subject) || !hotline_read(reader, &brief))
            continue;
        assert_true(unread(who));
        assert_int_equal(subject, note->subject);
        assert_int_equal(brief.tag, note->tag);
        assert_int_equal(brief.turn, note->turn);
        assert_int_equal(brief.length, note->length);
        assert_memory_equal(brief.payload, note->payload, brief.length);
        copies_read++;
    }
    if (!unread(who))
        return;
    reader->position += CACHE_LINE;
    hotline_hear(reader, note->subject, note->turn, note->length);
}

static void ranks_that_take_turns_use_it(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++) {
        say(i % 2, 0, i % (HOTLINE_PAYLOAD + 1));
        hear(!(i % 2));
    }
    assert_in_range(copies_read, 90, 100);
}

static void exchanges_and_streams_leave_it_alone(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++) {
        say(0, 0, 8);
        say(1, 0, 8);
        hear(0);
        hear(1);
    }
    for (int i = 0; i < 100; i++) {
        say(i % 4 == 3, 0, 8);
        hear(i % 4 != 3);
    }
    static const struct ring untouched;
    for (int i = 0; i < 2; i++)
        assert_memory_equal(ends[i]->reader.ring, &untouched, sizeof untouched);
}

static void a_copy_is_always_the_next_record(void **state)
{
    (void)state;
    for (int step = 0; step < 200000; step++) {
        bool strays = random_below(&seed, 16) == 0;
        int who = strays ? (int)random_below(&seed, 2) : step / 2 % 2;
        if (strays ? random_below(&seed, 3) : step % 2 == 0) {
            do
                hear(who);
            while (!strays && unread(who));
        } else if (unread(!who) < MOST_UNREAD - 1) {
            say(who, random_below(&seed, 20) == 0, random_below(&seed, HOTLINE_PAYLOAD + 3));
        }
    }
    assert_true(copies_read > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(ranks_that_take_turns_use_it, open_ends),
        cmocka_unit_test_setup(exchanges_and_streams_leave_it_alone, open_ends),
        cmocka_unit_test_setup(a_copy_is_always_the_next_record, open_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
