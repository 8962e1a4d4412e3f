/* Each processor's copy for each hint against memcpy(), at every kind of length and alignment. */
#include "base/settings.h"
#include "hardware/copy.h"
#include "hardware/processor.h"
#include "random.h"
#include "unit.h"

enum { LONGEST = 24000, MARGIN = 2 * CACHE_LINE, ROOM = LONGEST + 2 * MARGIN };

static void check(enum copy_hint hint, size_t length, uint64_t *seed)
{
    static char from[ROOM], to[ROOM], expected[ROOM];
    for (size_t i = 0; i < length + MARGIN; i++)
        from[i] = (char)random_next(seed);
    int64_t source = random_below(seed, MARGIN), destination = random_below(seed, MARGIN);
    copy_bytes(to + destination, from + source, length, hint);
    memcpy(expected + destination, from + source, length);
    assert_int_equal(memcmp(to, expected, ROOM), 0);
}

static void check_processor(const char *name)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < setting_count; i++)
        if (!strcmp(setting_table[i].name, "processor"))
            assert_int_equal(setting_assign(&setting_table[i], name), 0);
    processor_open();
    for (enum copy_hint hint = COPY_PLAIN; hint <= COPY_NON_TEMPORAL; hint++) {
        copy_bytes(NULL, NULL, 0,
                   hint); /* as for an empty payload; the sanitizer checks this one */
        for (size_t length = 0; length < 4 * CACHE_LINE; length++)
            check(hint, length, &seed);
        for (int i = 0; i < 800; i++)
            check(hint, (size_t)random_below(&seed, LONGEST), &seed);
    }
}

static void copies_move_exactly_their_bytes(void **state)
{
    (void)state;
    check_processor("plain");
    check_processor("intel");
    check_processor("ice_lake");
    check_processor("amd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(copies_move_exactly_their_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
