/* The progress thread. It sleeps on all transports at once, works while the application computes,
 * and stands back while the application polls for itself. */
#include "progress/endpoint.h"

#include "base/counters.h"
#include "base/futex.h"
#include "base/report.h"
#include "base/settings.h"
#include "base/thread.h"
#include "progress/sleeper.h"

#include <string.h>

enum {
    SHORTEST_STAND_BACK = 250 * MICROSECOND,
    LONGEST_STAND_BACK = 4 * MILLISECOND,
    VISIT_PATIENCE = 20 * MICROSECOND, /* it may be using the application's core */
};

static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static atomic_bool running;
static atomic_uint stopping;

static bool must_leave(void)
{
    return atomic_load(&stopping) || atomic_load(&lock_globals.kept_waiting);
}

/* Polls until nothing has happened for a moment, and returns the announcement made since the last
 * work, or 0 if the application wants the library back. */
static unsigned work_until_idle(bool *worked)
{
    unsigned announcement = 0;
    int64_t idle_since = clock_nanoseconds();
    while (!must_leave()) {
        if (progress_poll()) {
            *worked = true;
            announcement = 0;
            idle_since = clock_nanoseconds();
            continue;
        }
        int64_t idle = clock_nanoseconds() - idle_since;
        if (announcement && idle > VISIT_PATIENCE)
            return announcement;
        if (!announcement && idle > VISIT_PATIENCE / 2)
            announcement = sleeper_announce();
    }
    return 0;
}

/* Returns when the application has been seen to poll. */
static void stand_in_for_application(void)
{
    unsigned previous = 0;
    unsigned sleeps = 0;
    unsigned polls = 0;
    do {
        struct nap nap;
        bool worked = false;
        locks_begin_visit();
        unsigned announcement = work_until_idle(&worked);
        sleeps = announcement == previous ? sleeps + 1 : 0;
        previous = announcement;
        bool idle = announcement && progress_plan_nap(&nap, sleeps);
        polls = endpoint_polls();
        locks_end_visit();

        counter_add(&counters.progress_thread_visits, worked);
        if (!announcement || atomic_load(&stopping))
            return;
        if (idle)
            sleeper_sleep(announcement, nap.descriptors, nap.descriptor_count, nap.nanoseconds);
    } while (polls == endpoint_polls());
}

static void *run(void *unused)
{
    int64_t pause = SHORTEST_STAND_BACK;
    on_progress_thread = true;
    while (!atomic_load(&stopping)) {
        unsigned polls = endpoint_polls();
        futex_wait(&stopping, 0, pause);
        if (polls == endpoint_polls()) {
            stand_in_for_application();
            pause = SHORTEST_STAND_BACK;
        } else {
            pause = smaller(2 * pause, LONGEST_STAND_BACK);
        }
    }
    return unused;
}

static void create_thread(void)
{
    atomic_store(&stopping, 0);
    int error = own_thread_start(&thread, "weft-progress", run, NULL);
    if (error) {
        report_warning("cannot start the progress thread: %s. Transfers will advance only inside "
                       "MPI calls; WEFT_PROGRESS_THREAD=off accepts that",
                       strerror(error));
        settings.progress_thread = SETTING_OFF;
        return;
    }
    atomic_store(&running, true);
}

void progress_thread_start(void)
{
    if (atomic_load_explicit(&running, memory_order_relaxed) ||
        settings.progress_thread == SETTING_OFF)
        return;
    /* Whoever stops the thread may be waiting for a lock that the caller holds. */
    if (pthread_mutex_trylock(&control))
        return;
    if (!atomic_load(&running))
        create_thread();
    pthread_mutex_unlock(&control);
}

void progress_thread_stop(void)
{
    pthread_mutex_lock(&control);
    if (atomic_load(&running)) {
        atomic_store(&stopping, 1);
        futex_wake(&stopping, 1);
        sleeper_rouse(own_sleeper);
        own_thread_join(thread);
        atomic_store(&running, false);
    }
    pthread_mutex_unlock(&control);
}
