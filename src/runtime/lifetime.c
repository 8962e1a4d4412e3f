#include "runtime/lifetime.h"

#include "base/settings.h"
#include "check/check.h"
#include "collective/agreement.h"
#include "comm/comm.h"
#include "device/device.h"
#include "file/representation.h"
#include "hardware/processor.h"
#include "memory/shareable.h"
#include "object/attribute.h"
#include "object/error.h"
#include "profile/profile.h"
#include "progress/endpoint.h"
#include "runtime/environment.h"
#include "runtime/stall.h"
#include "runtime/survival.h"
#include "transport/observation.h"
#include "transport/selection.h"
#include "window/window.h"

#include <limits.h>
#include <pthread.h>
#include <strings.h>
#include <unistd.h>

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

bool calls_are_observed;

static pthread_mutex_t lifetime_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t opener; /* 0 until the layers are open; tells the rank from a fork of it */
static atomic_int users;
static atomic_bool allows_threads;

const char *thread_level_name(int level)
{
    for (size_t i = 0; i < COUNT_OF(thread_levels); i++)
        if (thread_levels[i].level == level)
            return thread_levels[i].name;
    return NULL;
}

int thread_level_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(thread_levels); i++)
        if (strcasecmp(thread_levels[i].name, name) == 0)
            return thread_levels[i].level;
    return -1;
}

bool lifetime_has_begun(void)
{
    return opener != 0;
}

bool lifetime_has_several_users(void)
{
    return users > 1;
}

bool lifetime_allows_threads(void)
{
    return allows_threads;
}

void lifetime_open_datatypes(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, datatypes_open);
}

static void preset_attributes(void)
{
    attribute_preset(NULL, MPI_TAG_UB, ATTRIBUTE_INTEGER, INT_MAX);
    attribute_preset(NULL, MPI_HOST, ATTRIBUTE_INTEGER, MPI_PROC_NULL);
    attribute_preset(NULL, MPI_IO, ATTRIBUTE_INTEGER, MPI_ANY_SOURCE);
    attribute_preset(NULL, MPI_WTIME_IS_GLOBAL, ATTRIBUTE_INTEGER, false);
    attribute_preset(NULL, MPIX_FT, ATTRIBUTE_INTEGER, settings.fault_tolerance);
    if (job.appnum >= 0)
        attribute_preset(NULL, MPI_APPNUM, ATTRIBUTE_INTEGER, job.appnum);
    if (job.universe_size > 0)
        attribute_preset(NULL, MPI_UNIVERSE_SIZE, ATTRIBUTE_INTEGER, job.universe_size);
    errors_publish_last_code();
}

static int open_layers(void)
{
    int error = job_join();
    if (error)
        return error;
    processor_open();
    lifetime_open_datatypes();
    messages_open();
    survival_prepare();
    endpoint.see_stall = stall_see;
    error = transports_open();
    if (error)
        return error;
    preset_attributes();
    environment_describe(&info_environment, 0, NULL);
    info_set_number(&info_environment, "maxprocs", job.size);
    observation_open();
    if (profile_open())
        calls_are_observed = true;
    if (settings.check) {
        check_open();
        calls_are_observed = true;
    }
    if (calls_are_observed)
        buffers_always_need_attention();
    survival_begin();
    opener = getpid();
    return MPI_SUCCESS;
}

int lifetime_acquire(int thread_level)
{
    pthread_mutex_lock(&lifetime_mutex);
    /* Each user keeps to its own level, so two may call from two threads. */
    if (thread_level == MPI_THREAD_MULTIPLE || users)
        allows_threads = true;
    int error = opener ? MPI_SUCCESS : open_layers();
    if (!error && settings.check)
        check_allow_threads(thread_level);
    endpoint.is_resting = false;
    if (!error && users++ == 0 && settings.progress_thread == SETTING_ON)
        progress_thread_start();
    profile_set_in_use(users > 0);
    pthread_mutex_unlock(&lifetime_mutex);
    return error;
}

int lifetime_flush(void)
{
    int error = messages_flush();
    return error ? error : PROGRESS_UNTIL(!endpoint_has_backlog(), &(struct wait){0});
}

bool lifetime_release(void)
{
    pthread_mutex_lock(&lifetime_mutex);
    bool others_remain = --users > 0;
    if (!others_remain) {
        lifetime_flush();
        if (settings.check)
            check_conclude();
        /* In a job that survives, others count on this rank's news and answers until it ends. */
        if (!settings.fault_tolerance || survival_has_concluded())
            transports_rest();
        if (!settings.fault_tolerance)
            progress_thread_stop();
        devices_rest();
    }
    profile_set_in_use(others_remain);
    pthread_mutex_unlock(&lifetime_mutex);
    return others_remain;
}

/* Runs after the program's own exit handlers, which may still finalize. While there is a user,
 * other threads may be inside the library, so nothing is touched. */
__attribute__((destructor)) static void close_layers(void)
{
    if (users || (opener && opener != getpid()))
        return;
    if (opener) {
        if (settings.fault_tolerance && !survival_has_concluded()) {
            survival_conclude();
            transports_rest();
        }
        profile_close();
        transports_close();
        agreements_close();
        windows_close();
        check_close();
        comms_close();
        collectives_close();
        messages_close();
        shareable_close();
    }
    attributes_close();
    representations_close();
    datatypes_close();
    errors_close();
    info_clear(&info_environment);
    object_numbers_clear();
}
