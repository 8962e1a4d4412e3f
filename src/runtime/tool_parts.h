/* What the files of MPI_T share. */
#pragma once

#include "base/list.h"
#include "base/report.h"
#include "runtime/tool.h"

enum { EVENT_TYPES = 2 };

/* Guards all sessions, handles and registrations. The library's own locks may be off while a tool
 * has threads. */
void tool_lock(void);
void tool_unlock(void);

INTERNAL atomic_int tool_users;

/* These answer MPI_T_ERR_NOT_INITIALIZED before anything else. */
static inline int tool_check(bool condition, int otherwise)
{
    if (!tool_users)
        return MPI_T_ERR_NOT_INITIALIZED;
    return condition ? MPI_SUCCESS : otherwise;
}

int tool_check_index(int index, size_t count);
int tool_give_count(int *output, size_t count);

void tool_give_text(char *text, int *length, const char *source);

static inline void tool_give(int *output, int value)
{
    if (output)
        *output = value;
}

/* For lists of allocated items that start with their link. A tool's handle is looked up before it
 * is followed. */
bool tool_list_holds(const struct list *list, const void *item);
void tool_list_free(struct list *list);

/* For the last MPI_T_finalize, under the lock. */
void pvar_sessions_clear(void);
void event_registrations_clear(void);
