/* The copies against memcpy(), at every kind of length and alignment. */
#include "base/copy.h"
#include "random.h"
#include "unit.h"

enum { LONGEST = 24000, MARGIN = 2 * CACHE_LINE, ROOM = LONGEST + 2 * MARGIN };

static void check(void (*copy)(void *, const void *, size_t), size_t length, uint64_t *seed)
{
    static char from[ROOM], to[ROOM], expected[ROOM];
    for (size_t i = 0; i < length + MARGIN; i++)
        from[i] = (char)random_next(seed);
    int64_t source = random_below(seed, MARGIN), destination = random_below(seed, MARGIN);
    copy(to + destination, from + source, length);
    memcpy(expected + destination, from + source, length);
    assert_int_equal(memcmp(to, expected, ROOM), 0);
}

static void check_lengths(void (*copy)(void *, const void *, size_t))
{
    uint64_t seed = 1;
    copy(NULL, NULL, 0); /* as for an empty parcel; the sanitizer checks this one */
    for (size_t length = 0; length < 4 * CACHE_LINE; length++)
        check(copy, length, &seed);
    for (int i = 0; i < 2000; i++)
        check(copy, (size_t)random_below(&seed, LONGEST), &seed);
}

static void copy_cached(void *to, const void *from, size_t length)
{
    copy_bytes(to, from, length);
}

static void copy_into_short(void *to, const void *from, size_t length)
{
    copy_into_buffer(to, from, length, length);
}

static void copy_reused(void *to, const void *from, size_t length)
{
    if (length) /* an empty parcel is in no shuttle */
        copy_to_reuse(to, from, length);
}

static void copy_uncached(void *to, const void *from, size_t length)
{
    copy_into_buffer(to, from, length, UNCACHED_BYTES);
}

static void copy_into_long(void *to, const void *from, size_t length)
{
    copy_into_buffer(to, from, length, LONG_BUFFER_BYTES);
}

static void copy_from_long(void *to, const void *from, size_t length)
{
    copy_from_buffer(to, from, length, LONG_BUFFER_BYTES);
}

static void cached_copies_move_exactly_their_bytes(void **state)
{
    (void)state;
    check_lengths(copy_cached);
    check_lengths(copy_into_short);
    check_lengths(copy_reused);
}

static void uncached_copies_move_exactly_their_bytes(void **state)
{
    (void)state;
    check_lengths(copy_uncached);
}

static void pieces_of_long_buffers_move_exactly_their_bytes(void **state)
{
    (void)state;
    check_lengths(copy_into_long);
    check_lengths(copy_from_long);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_copies_move_exactly_their_bytes),
        cmocka_unit_test(uncached_copies_move_exactly_their_bytes),
        cmocka_unit_test(pieces_of_long_buffers_move_exactly_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
