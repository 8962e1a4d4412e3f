/* The start and end of each checked call, and whether its thread may make it. */
#include "check/call.h"

#include "check/buffers.h"
#include "check/check.h"
#include "check/fault.h"

#include <pthread.h>

static _Thread_local struct {
    const char *name;
    const struct site *site; /* NULL until needed */
    int depth;               /* callbacks make calls inside calls */
} current;

static atomic_int level = -1; /* the highest that was asked for */
static pthread_t main_thread;
static atomic_int threads_inside;
static const char *_Atomic latest_call;

void check_allow_threads(int asked)
{
    if (level < 0)
        main_thread = pthread_self();
    /* Each session may have a thread of its own. */
    bool is_another = !pthread_equal(main_thread, pthread_self());
    level = is_another ? MPI_THREAD_MULTIPLE : (int)larger(level, asked);
}

const struct site *call_site(void)
{
    if (!current.site)
        current.site = site_here(current.name);
    return current.site;
}

static void report(const char *what, const char *verb, const char *object, const char *remedy)
{
    fault_report(
        (struct fault){what, .first = {job.rank, call_site(), verb, object}, .remedy = remedy});
}

static void check_thread(const char *call)
{
    static const char broken[] = "a call breaks the thread level";
    const char *other = atomic_exchange(&latest_call, call);
    bool overlaps = threads_inside++ > 0;
    if (level >= 0 && level < MPI_THREAD_SERIALIZED && !pthread_equal(main_thread, pthread_self()))
        report(broken, "is not on the main thread, under",
               level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED",
               "Call MPI from one thread, or ask MPI_Init_thread for a higher level.");
    else if (overlaps && level == MPI_THREAD_SERIALIZED)
        report(broken, "runs under MPI_THREAD_SERIALIZED while another thread is in",
               other ? other : "MPI",
               "Let one thread call at a time, or ask for MPI_THREAD_MULTIPLE.");
}

void check_enter(const char *call)
{
    if (!settings.check)
        return;
    buffers_release();
    current.name = call;
    current.site = NULL;
    if (current.depth++ == 0)
        check_thread(call);
}

void check_leave(void)
{
    if (!settings.check)
        return;
    buffers_release();
    current.site = NULL;
    if (--current.depth == 0)
        threads_inside--;
}

void call_check_alone(void)
{
    if (threads_inside > 1)
        report("MPI ends while it is in use", "runs while another thread is in a call", "",
               "Let all threads finish their calls first.");
}
