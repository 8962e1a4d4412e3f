/* When a waiting rank gives up its core, on a mock clock and scheduler. */
#include "base/clock.h"
#include "base/settings.h"
#include "progress/progress.h"
#include "unit.h"

#include <sched.h>
#include <sys/resource.h>

enum { SPIN = 5 * MILLISECOND, TIME_SLICE = MILLISECOND, SLOW_WAKE_UP = 120 * MICROSECOND };

static int64_t now, yield_length;
static long displacements;
static bool yields_displace;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    now += MICROSECOND;
    *time = (struct timespec){now / SECOND, now % SECOND};
    return 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
    (void)who;
    *usage = (struct rusage){.ru_nivcsw = displacements};
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int sched_yield(void)
{
    now += yield_length;
    displacements += yields_displace;
    return 0;
}

static int64_t time_until_sleep(void)
{
    int64_t start = now;
    for (struct wait wait = {0}; !wait.announcement;)
        progress_wait(&wait);
    return now - start;
}

static void wait_once_with_yields(int64_t length, bool displace)
{
    settings.spin_microseconds = SPIN / MICROSECOND;
    now += SECOND;
    yield_length = length;
    yields_displace = displace;
    time_until_sleep();
}

static void a_rank_with_its_own_core_spins_in_full(void **state)
{
    (void)state;
    wait_once_with_yields(0, false);
    assert_in_range(time_until_sleep(), SPIN, 2 * SPIN);
}

static void so_does_one_whose_virtual_core_is_held_up(void **state)
{
    (void)state;
    wait_once_with_yields(TIME_SLICE, false);
    assert_in_range(time_until_sleep(), SPIN, 10 * SPIN);
}

static void beside_a_busy_program_it_sleeps_soon_but_outlasts_a_wake_up(void **state)
{
    (void)state;
    wait_once_with_yields(TIME_SLICE, true);
    assert_in_range(time_until_sleep(), SLOW_WAKE_UP, TIME_SLICE / 2);
    now += SECOND;
    yield_length = 0;
    assert_in_range(time_until_sleep(), SPIN, 2 * SPIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_with_its_own_core_spins_in_full),
        cmocka_unit_test(so_does_one_whose_virtual_core_is_held_up),
        cmocka_unit_test(beside_a_busy_program_it_sleeps_soon_but_outlasts_a_wake_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
