#include "base/report.h"
#include "base/settings.h"
#include "unit.h"

#include <string.h>

static const struct setting *named(const char *name)
{
    const struct setting *setting = setting_table;
    while (strcmp(setting->name, name) != 0)
        setting++;
    return setting;
}

static void values_are_read_as_people_type_them(void **state)
{
    (void)state;
    const char *sizes[] = {"2048", "2k", "2K", " 2048\r\n", "+2K "};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        settings.eager_limit = 0;
        assert_int_equal(setting_assign(named("eager_limit"), sizes[i]), MPI_SUCCESS);
        assert_int_equal(settings.eager_limit, 2048);
    }
    const char *switches[] = {"on", "ON", " On\r", "1"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        settings.single_copy = SETTING_OFF;
        assert_int_equal(setting_assign(named("single_copy"), switches[i]), MPI_SUCCESS);
        assert_int_equal(settings.single_copy, SETTING_ON);
    }
}

static void a_bad_value_names_the_range_and_changes_nothing(void **state)
{
    (void)state;
    const char *sizes[] = {"-1", "17M", "2kb", "1.5K", "K", "99999999999999999G", "0x80"};
    settings.eager_limit = 777;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(setting_assign(named("eager_limit"), sizes[i]), MPI_ERR_ARG);
        const char *message = failure_take_explanation();
        assert_non_null(strstr(message, "WEFT_EAGER_LIMIT"));
        assert_non_null(strstr(message, "from 64 to 16M"));
        assert_int_equal(settings.eager_limit, 777);
    }
    assert_int_equal(setting_assign(named("single_copy"), "only"), MPI_ERR_ARG);
    assert_non_null(strstr(failure_take_explanation(), "off|on|auto"));
}

static void every_default_prints_as_it_can_be_set(void **state)
{
    (void)state;
    assert_true(setting_count < 40);
    for (size_t i = 0; i < setting_count; i++) {
        char text[64];
        char again[64];
        setting_format(&setting_table[i], &setting_defaults, text, sizeof text);
        assert_int_equal(setting_assign(&setting_table[i], text), MPI_SUCCESS);
        setting_format(&setting_table[i], &settings, again, sizeof again);
        assert_string_equal(again, text);
    }
    assert_int_equal(settings.unexpected_limit, setting_defaults.unexpected_limit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(a_bad_value_names_the_range_and_changes_nothing),
        cmocka_unit_test(every_default_prints_as_it_can_be_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
