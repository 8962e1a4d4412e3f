/* Sessions. Opening and closing one is local. */
#include "base/allocate.h"
#include "base/report.h"
#include "device/kinds.h"
#include "object/attribute.h"
#include "object/name.h"
#include "runtime/lifetime.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

static const char *const set_names[] = {"mpi://WORLD", "mpi://SELF"};

static void destroy_session(struct object *object)
{
    annotated_clear(object);
    free(((struct session *)object)->memory_kinds);
    free(object);
}

int session_init(struct info *info, struct errhandler *errhandler, struct session **session)
{
    /* The parts of a program that open sessions know nothing of each other's threads. */
    const char *asked = info_value(info, "thread_level");
    int level = asked ? thread_level_named(asked) : MPI_THREAD_MULTIPLE;
    if (level < 0)
        return FAIL(MPI_ERR_INFO_VALUE,
                    "thread_level is \"%.40s\"; use MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                    "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                    asked);
    int error = errhandler ? errhandler_check(errhandler, OBJECT_SESSION) : MPI_SUCCESS;
    if (error || (error = lifetime_acquire(level)))
        return error;
    *session = allocate(1, sizeof **session);
    object_init(&(*session)->annotated.object, OBJECT_SESSION, destroy_session);
    (*session)->thread_level = level;
    const char *kinds = info_value(info, KINDS_KEY);
    (*session)->memory_kinds = kinds ? duplicate_text(kinds) : NULL;
    return errhandler_set(*session, errhandler ? errhandler : errhandler_initial());
}

int session_finalize(struct session **session)
{
    if ((*session)->finalized)
        return FAIL(MPI_ERR_SESSION, "the session has already been finalized");
    (*session)->finalized = true;
    send_buffer_close(&(*session)->send_buffer);
    object_release(*session);
    *session = NULL;
    lifetime_release();
    return MPI_SUCCESS;
}

int session_get_info(struct session *session, struct info **info)
{
    *info = info_new();
    info_set(*info, "thread_level", thread_level_name(session->thread_level));
    return kinds_report(*info, session->memory_kinds);
}

int session_count_sets(struct session *session, struct info *info, int *count)
{
    (void)session, (void)info;
    *count = COUNT_OF(set_names);
    return MPI_SUCCESS;
}

int session_get_set(struct session *session, struct info *info, int position, int *capacity,
                    char *name)
{
    (void)session, (void)info;
    if (position < 0 || position >= (int)COUNT_OF(set_names))
        return FAIL(MPI_ERR_ARG, "n is %d, but there are %zu process sets", position,
                    COUNT_OF(set_names));
    if (*capacity < 0 || (*capacity > 0 && !name))
        return FAIL(MPI_ERR_ARG, "pset_len is %d; it must be the size of pset_name, or 0 to ask",
                    *capacity);
    text_copy(name, *capacity, NULL, set_names[position]);
    *capacity = (int)strlen(set_names[position]) + 1;
    return MPI_SUCCESS;
}

static int find_set(const char *name, struct rank_map *map)
{
    if (!name)
        return FAIL(MPI_ERR_ARG, "pset_name is a null pointer");
    if (strcasecmp(name, set_names[0]) == 0)
        *map = (struct rank_map){.size = job.size, .first = 0, .stride = 1};
    else if (strcasecmp(name, set_names[1]) == 0)
        *map = (struct rank_map){.size = 1, .first = job.rank, .stride = 1};
    else
        return FAIL(MPI_ERR_ARG, "there is no process set \"%.80s\"; use %s or %s", name,
                    set_names[0], set_names[1]);
    return MPI_SUCCESS;
}

int session_get_set_info(struct session *session, const char *name, struct info **info)
{
    (void)session;
    struct rank_map map = {0};
    int error = find_set(name, &map);
    if (error)
        return error;
    *info = info_new();
    info_set_number(*info, "mpi_size", map.size);
    return MPI_SUCCESS;
}

int session_get_group(struct session *session, const char *name, struct group **group)
{
    struct rank_map map = {0};
    int error = find_set(name, &map);
    if (!error)
        *group = group_from_map(&map, session);
    return error;
}
