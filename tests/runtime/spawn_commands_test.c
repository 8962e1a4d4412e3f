/* The key `soft`, against a walk through every number that it lists. */
#include "base/report.h"
#include "random.h"
#include "runtime/spawn_commands.h"
#include "unit.h"

#include <stdio.h>

/* The count that would start, or an error class, negated. */
static int count_for(const char *soft, int most)
{
    struct info *info = info_new();
    info_set(info, "soft", soft);
    struct spawn_arguments order = {1, (char *[]){"program"}, NULL, &most, &info};
    struct job_command *commands = NULL;
    int error = spawn_commands_make(&order, &commands);
    info_free(&info);
    if (error)
        return -error;
    int count = commands->count;
    spawn_commands_free(commands, 1);
    return count;
}

static void the_largest_allowed_count_starts(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char soft[100];
        int most = 1 + (int)random_below(&seed, 20), best = 0, length = 0;
        for (int left = (int)random_below(&seed, 3); left >= 0; left--) {
            int first = (int)random_below(&seed, 40) - 10, last = (int)random_below(&seed, 40) - 10;
            int step = (1 + (int)random_below(&seed, 6)) * (last < first ? -1 : 1);
            length += snprintf(soft + length, sizeof soft - (size_t)length, "%d:%d:%d%s", first,
                               last, step, left ? "," : "");
            for (int each = first; step > 0 ? each <= last : each >= last; each += step)
                best = each <= most && each > best ? each : best;
        }
        assert_int_equal(count_for(soft, most), best ? best : -MPI_ERR_SPAWN);
    }
}

static void short_forms_and_blanks_are_read(void **state)
{
    (void)state;
    assert_int_equal(count_for("3", 8), 3);
    assert_int_equal(count_for(" 1 : 4 , 16 ", 8), 4);
    assert_int_equal(count_for("2:10:2,7", 7), 7);
    assert_int_equal(count_for("-2147483648:2147483647", 9), 9);
}

static void other_texts_are_refused(void **state)
{
    (void)state;
    const char *texts[] = {"many",  "1:",  ":4",     "1,",      "1 2",
                           "1:4:0", "4:1", "1:4:-1", "1:4:1:1", "1:99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(count_for(texts[i], 8), -MPI_ERR_INFO_VALUE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_largest_allowed_count_starts),
                                       cmocka_unit_test(short_forms_and_blanks_are_read),
                                       cmocka_unit_test(other_texts_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
