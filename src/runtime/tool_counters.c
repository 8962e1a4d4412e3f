/* MPI_T's performance variables. The counters always run; a handle keeps its own account. */
#include "base/allocate.h"
#include "base/counters.h"
#include "base/list.h"
#include "runtime/tool_parts.h"

#include <stdlib.h>
#include <string.h>

struct pvar_session {
    struct link link;
    struct list handles;
};

struct pvar_handle {
    struct link link;
    const struct counter *counter;
    int64_t banked, since; /* the value when last settled, and the counter's then */
    bool running;
};

enum counter_action { START, STOP, RESET, READ, READ_AND_RESET, WRITE, CLOSE };

static struct list sessions;

/* These rise and fall, so they can only be read. */
static bool is_level(const struct counter *counter)
{
    return counter->value == &counters.shareable_bytes ||
           counter->value == &counters.huge_page_bytes;
}

static int class_of(const struct counter *counter)
{
    return is_level(counter) ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_COUNTER;
}

int pvar_count(int *count)
{
    return tool_give_count(count, counter_count);
}

int pvar_get_index(const char *name, int pvar_class, int *index)
{
    for (size_t i = 0; name && i < counter_count; i++)
        if (strcmp(name, counter_table[i].name) == 0 && class_of(&counter_table[i]) == pvar_class)
            return tool_give_count(index, i);
    return tool_check(false, MPI_T_ERR_INVALID_NAME);
}

int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *pvar_class,
                  struct datatype **type, const struct setting **choices, char *help,
                  int *help_length, int *bind, int *read_only, int *continuous, int *atomic)
{
    int error = tool_check_index(index, counter_count);
    if (error)
        return error;
    const struct counter *counter = &counter_table[index];
    tool_give_text(name, name_length, counter->name);
    tool_give_text(help, help_length, counter->help);
    tool_give(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    tool_give(pvar_class, class_of(counter));
    tool_give(bind, MPI_T_BIND_NO_OBJECT);
    tool_give(read_only, is_level(counter));
    tool_give(continuous, is_level(counter));
    tool_give(atomic, !is_level(counter));
    if (type)
        *type = datatype_predefined(NUMBER_MPI_UNSIGNED_LONG_LONG);
    if (choices)
        *choices = NULL;
    return MPI_SUCCESS;
}

int pvar_session_create(struct pvar_session **session)
{
    tool_lock();
    int error = tool_check(true, MPI_SUCCESS);
    if (!error) {
        *session = allocate(1, sizeof **session);
        list_append(&sessions, &(*session)->link);
    }
    tool_unlock();
    return error;
}

static int check_session(const struct pvar_session *session)
{
    return tool_check(tool_list_holds(&sessions, session), MPI_T_ERR_INVALID_SESSION);
}

static void destroy_session(struct pvar_session *session)
{
    tool_list_free(&session->handles);
    list_remove(&sessions, &session->link);
    free(session);
}

int pvar_session_free(struct pvar_session **session)
{
    tool_lock();
    int error = check_session(*session);
    if (!error) {
        destroy_session(*session);
        *session = NULL;
    }
    tool_unlock();
    return error;
}

void pvar_sessions_clear(void)
{
    LIST_FOR_EACH (each, &sessions)
        tool_list_free(&((struct pvar_session *)each)->handles);
    tool_list_free(&sessions);
}

int pvar_open(struct pvar_session *session, int index, void *object, struct pvar_handle **handle,
              int *count)
{
    (void)object;
    tool_lock();
    int error = check_session(session);
    if (!error && !(error = tool_check_index(index, counter_count))) {
        *handle = allocate(1, sizeof **handle);
        (*handle)->counter = &counter_table[index];
        (*handle)->running = is_level(&counter_table[index]);
        list_append(&session->handles, &(*handle)->link);
        *count = 1;
    }
    tool_unlock();
    return error;
}

static int act_on_handle(struct pvar_handle *handle, enum counter_action action,
                         unsigned long long *value)
{
    if (is_level(handle->counter) && action != READ)
        return action == START || action == STOP ? MPI_T_ERR_PVAR_NO_STARTSTOP
                                                 : MPI_T_ERR_PVAR_NO_WRITE;
    int64_t now = atomic_load_explicit(handle->counter->value, memory_order_relaxed);
    handle->banked += handle->running ? now - handle->since : 0;
    handle->since = now;
    if (action == READ || action == READ_AND_RESET)
        *value = (unsigned long long)handle->banked;
    if (action == RESET || action == READ_AND_RESET || action == WRITE)
        handle->banked = action == WRITE ? (int64_t)*value : 0;
    if (action == START || action == STOP)
        handle->running = action == START;
    return MPI_SUCCESS;
}

static int act_in_session(struct pvar_session *session, struct pvar_handle *handle,
                          enum counter_action action, unsigned long long *value)
{
    if (handle == PVAR_ALL_HANDLES && action <= RESET) {
        LIST_FOR_EACH (each, &session->handles)
            act_on_handle((struct pvar_handle *)each, action, value);
        return MPI_SUCCESS;
    }
    if (!tool_list_holds(&session->handles, handle))
        return MPI_T_ERR_INVALID_HANDLE;
    if (action != CLOSE)
        return act_on_handle(handle, action, value);
    list_remove(&session->handles, &handle->link);
    free(handle);
    return MPI_SUCCESS;
}

static int act(struct pvar_session *session, struct pvar_handle *handle, enum counter_action action,
               void *value)
{
    if (!value && action >= READ && action <= WRITE)
        return MPI_T_ERR_INVALID;
    tool_lock();
    int error = check_session(session);
    if (!error)
        error = act_in_session(session, handle, action, value);
    tool_unlock();
    return error;
}

int pvar_close(struct pvar_session *session, struct pvar_handle **handle)
{
    int error = act(session, *handle, CLOSE, NULL);
    if (!error)
        *handle = NULL;
    return error;
}

int pvar_start(struct pvar_session *session, struct pvar_handle *handle)
{
    return act(session, handle, START, NULL);
}

int pvar_stop(struct pvar_session *session, struct pvar_handle *handle)
{
    return act(session, handle, STOP, NULL);
}

int pvar_reset(struct pvar_session *session, struct pvar_handle *handle)
{
    return act(session, handle, RESET, NULL);
}

int pvar_read(struct pvar_session *session, struct pvar_handle *handle, void *value)
{
    return act(session, handle, READ, value);
}

int pvar_read_and_reset(struct pvar_session *session, struct pvar_handle *handle, void *value)
{
    return act(session, handle, READ_AND_RESET, value);
}

int pvar_write(struct pvar_session *session, struct pvar_handle *handle, const void *value)
{
    return act(session, handle, WRITE, (void *)value);
}
