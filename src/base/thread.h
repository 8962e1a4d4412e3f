/* The library's own threads. They take none of the program's signals. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <stdatomic.h>

/* Returns 0, or an errno. */
int own_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
void own_thread_join(pthread_t thread);

/* Never more than there are. */
INTERNAL atomic_int own_thread_count;
