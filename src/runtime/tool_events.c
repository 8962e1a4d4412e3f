/* MPI_T's events. Callbacks run at once, in the thread that made or freed the communicator. */
#include "base/allocate.h"
#include "base/clock.h"
#include "comm/comm.h"
#include "runtime/lifetime.h"
#include "runtime/tool_parts.h"

#include <stdlib.h>
#include <string.h>

#define ELEMENTS_HELP "The elements are this process's rank, the size, and the remote size or 0"

enum { EVENT_ELEMENTS = 3, SOURCES = 1, SAFETY_LEVELS = 4 };

static const struct {
    const char *name, *help;
} event_types[EVENT_TYPES] = {
    [COMM_CREATED] = {"communicator_created",
                      "A communicator was made, by the program or for a window or a "
                      "file. " ELEMENTS_HELP},
    [COMM_FREED] = {"communicator_freed", "A communicator is being freed. " ELEMENTS_HELP},
};

static const int safety_levels[SAFETY_LEVELS] = {
    MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

struct listener {
    struct callback callback;
    void *data;
};

/* Stays in the list, closed, until the last callback that is running has returned. */
struct event_registration {
    struct link link;
    int type;
    struct listener listeners[SAFETY_LEVELS], farewell;
    struct callback dropped_handler;
    int64_t dropped; /* events that found no listener safe enough */
    int holders;
    bool closed;
};

struct event_instance {
    int64_t time;
    int elements[EVENT_ELEMENTS];
};

static struct list registrations;

int event_source_count(int *count)
{
    return tool_give_count(count, SOURCES);
}

int event_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                          int *ordering, int64_t *ticks_per_second, int64_t *most_ticks,
                          struct info **info)
{
    int error = tool_check_index(index, SOURCES);
    if (error)
        return error;
    tool_give_text(name, name_length, "library");
    tool_give_text(help, help_length, "The library's calls, timed by the clock of MPI_Wtime");
    tool_give(ordering, MPI_T_SOURCE_UNORDERED); /* threads may overtake each other */
    if (ticks_per_second)
        *ticks_per_second = SECOND;
    if (most_ticks)
        *most_ticks = INT64_MAX;
    return info ? info_create(info) : MPI_SUCCESS;
}

int event_source_get_time(int index, int64_t *time)
{
    *time = clock_nanoseconds();
    return tool_check_index(index, SOURCES);
}

int event_count(int *count)
{
    return tool_give_count(count, EVENT_TYPES);
}

int event_get_index(const char *name, int *index)
{
    for (size_t i = 0; name && i < EVENT_TYPES; i++)
        if (strcmp(name, event_types[i].name) == 0)
            return tool_give_count(index, i);
    return tool_check(false, MPI_T_ERR_INVALID_NAME);
}

int event_get_info(int index, char *name, int *name_length, int *verbosity, struct datatype **types,
                   int64_t *displacements, int *elements, const struct setting **choices,
                   struct info **info, char *help, int *help_length, int *bind)
{
    int error = tool_check_index(index, EVENT_TYPES);
    if (error)
        return error;
    tool_give_text(name, name_length, event_types[index].name);
    tool_give_text(help, help_length, event_types[index].help);
    tool_give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tool_give(bind, MPI_T_BIND_NO_OBJECT);
    for (int i = 0; elements && i < *elements && i < EVENT_ELEMENTS; i++) {
        if (types)
            types[i] = datatype_predefined(NUMBER_MPI_INT);
        if (displacements)
            displacements[i] = i * (int64_t)sizeof(int);
    }
    tool_give(elements, EVENT_ELEMENTS);
    if (choices)
        *choices = NULL;
    return info ? info_create(info) : MPI_SUCCESS;
}

static int safety_needed(void)
{
    return lifetime_allows_threads() ? MPI_T_CB_REQUIRE_THREAD_SAFE : MPI_T_CB_REQUIRE_NONE;
}

/* These three are called under the lock, and give it up around each callback. */

static void report_dropped(struct event_registration *registration, void *data)
{
    struct callback handler = registration->dropped_handler;
    int64_t count = registration->dropped;
    registration->dropped = 0;
    if (!count || !handler.function)
        return;
    tool_unlock();
    ((event_dropped_trampoline *)handler.trampoline)(handler.function, count, registration, 0,
                                                     safety_needed(), data);
    tool_lock();
}

static void deliver(struct event_registration *registration, struct event_instance *instance)
{
    int safety = safety_needed();
    for (int level = 0; level < SAFETY_LEVELS; level++) {
        struct listener listener = registration->listeners[level];
        if (safety_levels[level] < safety || !listener.callback.function)
            continue;
        report_dropped(registration, listener.data);
        tool_unlock();
        ((event_trampoline *)listener.callback.trampoline)(listener.callback.function, instance,
                                                           registration, safety, listener.data);
        tool_lock();
        return;
    }
    registration->dropped++;
}

/* Returns the next in the list. */
static struct link *let_go(struct event_registration *registration)
{
    struct listener farewell = registration->farewell;
    if (registration->holders == 1) {
        report_dropped(registration, farewell.data);
        tool_unlock();
        if (farewell.callback.function)
            ((event_free_trampoline *)farewell.callback.trampoline)(
                farewell.callback.function, registration, safety_needed(), farewell.data);
        tool_lock();
    }
    struct link *next = registration->link.next;
    if (--registration->holders == 0) {
        list_remove(&registrations, &registration->link);
        free(registration);
    }
    return next;
}

static void observe(enum comm_event event, const struct comm *comm)
{
    struct event_instance instance = {
        clock_nanoseconds(),
        {comm->team.rank, comm->members.size, comm->inter ? comm->team.map.size : 0}};
    tool_lock();
    for (struct link *each = registrations.first; each;) {
        struct event_registration *registration = (struct event_registration *)each;
        each = each->next;
        if (registration->closed || registration->type != (int)event)
            continue;
        registration->holders++;
        deliver(registration, &instance);
        each = let_go(registration);
    }
    tool_unlock();
}

int event_open(int index, void *object, struct info *info, struct event_registration **registration)
{
    (void)object, (void)info;
    tool_lock();
    int error = tool_check_index(index, EVENT_TYPES);
    if (!error) {
        *registration = allocate(1, sizeof **registration);
        **registration = (struct event_registration){.type = index, .holders = 1};
        list_append(&registrations, &(*registration)->link);
        comm_observer = observe;
    }
    tool_unlock();
    return error;
}

/* Holds the lock after a success. */
static int lock_registration(const struct event_registration *registration)
{
    tool_lock();
    int error = tool_check(tool_list_holds(&registrations, registration) && !registration->closed,
                           MPI_T_ERR_INVALID_HANDLE);
    if (error)
        tool_unlock();
    return error;
}

int event_close(struct event_registration *registration, void *data, struct callback farewell)
{
    int error = lock_registration(registration);
    if (error)
        return error;
    registration->closed = true;
    registration->farewell = (struct listener){farewell, data};
    let_go(registration);
    tool_unlock();
    return MPI_SUCCESS;
}

void event_registrations_clear(void)
{
    comm_observer = NULL;
    tool_list_free(&registrations);
}

static int level_of(int safety)
{
    int level = SAFETY_LEVELS - 1;
    while (level >= 0 && safety_levels[level] != safety)
        level--;
    return level;
}

int event_set_callback(struct event_registration *registration, int safety, struct info *info,
                       void *data, struct callback callback)
{
    (void)info;
    int level = level_of(safety);
    int error = level < 0 ? MPI_T_ERR_INVALID : lock_registration(registration);
    if (error)
        return error;
    registration->listeners[level] = (struct listener){callback, data};
    tool_unlock();
    return MPI_SUCCESS;
}

int event_set_dropped_handler(struct event_registration *registration, struct callback handler)
{
    int error = lock_registration(registration);
    if (error)
        return error;
    registration->dropped_handler = handler;
    tool_unlock();
    return MPI_SUCCESS;
}

/* No hint changes an event, so none is reported as in use. */
int event_set_hints(struct event_registration *registration, struct info *info)
{
    (void)info;
    int error = lock_registration(registration);
    if (!error)
        tool_unlock();
    return error;
}

int event_get_hints(struct event_registration *registration, struct info **info)
{
    int error = event_set_hints(registration, NULL);
    return error ? error : info_create(info);
}

int event_set_callback_hints(struct event_registration *registration, int safety, struct info *info)
{
    return level_of(safety) < 0 ? MPI_T_ERR_INVALID : event_set_hints(registration, info);
}

int event_get_callback_hints(struct event_registration *registration, int safety,
                             struct info **info)
{
    return level_of(safety) < 0 ? MPI_T_ERR_INVALID : event_get_hints(registration, info);
}

static int check_reading(const struct event_instance *instance, const void *output)
{
    return tool_check(instance && output, instance ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE);
}

int event_read(struct event_instance *instance, int element, void *value)
{
    int error = check_reading(instance, value);
    if (error || (error = tool_check_index(element, EVENT_ELEMENTS)))
        return error;
    *(int *)value = instance->elements[element];
    return MPI_SUCCESS;
}

int event_copy(struct event_instance *instance, void *values)
{
    int error = check_reading(instance, values);
    if (!error)
        memcpy(values, instance->elements, sizeof instance->elements);
    return error;
}

int event_get_time(struct event_instance *instance, int64_t *time)
{
    int error = check_reading(instance, time);
    if (!error)
        *time = instance->time;
    return error;
}

int event_get_source(struct event_instance *instance, int *source)
{
    int error = check_reading(instance, source);
    if (!error)
        *source = 0;
    return error;
}
