/* The layers below the runtime, which the world model and all sessions share. They open with their
 * first user, are flushed when a user ends, and close when the process does, because a process can
 * publish its address only once and another session may always follow. */
#pragma once

#include "base/compiler.h"

/* Thread-safe. After a success the caller owes one lifetime_release(). */
int lifetime_acquire(int thread_level);

/* Says whether other users remain. */
bool lifetime_release(void);

bool lifetime_has_several_users(void);

/* Waits until everything that was sent has left this process. */
int lifetime_flush(void);

/* For calls that name datatypes and may come before MPI_Init. Thread-safe. */
void lifetime_open_datatypes(void);

/* Whether the settings are in use, and so must not change. */
bool lifetime_has_begun(void);

/* Whether several threads may be inside MPI at once. */
bool lifetime_allows_threads(void);

/* "MPI_THREAD_SINGLE" and so on, or NULL if `level` is none. */
const char *thread_level_name(int level);

/* -1 if `name` is none. */
int thread_level_named(const char *name);

/* Set while the layers open, if the job is checked or profiled. */
INTERNAL bool calls_are_observed;
