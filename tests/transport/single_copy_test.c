/* When a message from shareable memory is offered for one copy. */
#include "transport/shm/shm.h"
#include "unit.h"

enum { MIDDLING = 100000, LONG = 1 << 20 };

static char buffer[LONG];

static void a_middling_buffer_is_offered_only_while_it_stays_the_same(void **state)
{
    (void)state;
    for (int contents = 0; contents < 256; contents++) {
        memset(buffer, contents, MIDDLING);
        assert_false(shm_single_copy_pays(buffer, MIDDLING));
        assert_true(shm_single_copy_pays(buffer, MIDDLING));
    }
}

static void contents_do_not_matter_to_short_and_long_buffers(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        memset(buffer, i / 2, LONG);
        assert_false(shm_single_copy_pays(buffer, SHM_WHOLE_PAYLOAD));
        assert_true(shm_single_copy_pays(buffer, LONG));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_middling_buffer_is_offered_only_while_it_stays_the_same),
        cmocka_unit_test(contents_do_not_matter_to_short_and_long_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
