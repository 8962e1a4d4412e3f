/* Strided copies against one memcpy() for each block. */
#include "datatype/blocks.h"
#include "random.h"
#include "unit.h"

#include <string.h>

enum { LONGEST_BLOCK = 2200, WIDEST_GAP = 100, MOST_BLOCKS = 20 };
enum { ROOM = 2 * (MOST_BLOCKS + 1) * (LONGEST_BLOCK + WIDEST_GAP) };

static int64_t draw_stride(uint64_t *seed, int64_t size)
{
    return (size + random_below(seed, WIDEST_GAP)) * (random_below(seed, 4) ? 1 : -1);
}

static void blocks_move_and_gaps_stay(void **state)
{
    (void)state;
    static char from[ROOM], to[ROOM], expected[ROOM];
    uint64_t seed = 1;
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)random_next(&seed);
    for (int64_t size = 1; size <= LONGEST_BLOCK; size++) {
        int64_t count = random_below(&seed, MOST_BLOCKS + 1);
        int64_t to_stride = draw_stride(&seed, size), from_stride = draw_stride(&seed, size);
        blocks_copy_strided(to + ROOM / 2, to_stride, from + ROOM / 2, from_stride, size, count);
        for (int64_t i = 0; i < count; i++)
            memcpy(expected + ROOM / 2 + i * to_stride, from + ROOM / 2 + i * from_stride,
                   (size_t)size);
        assert_int_equal(memcmp(to, expected, ROOM), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_move_and_gaps_stay)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
