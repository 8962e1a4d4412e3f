/* With an auditor, glibc fixes the size of thread-local storage before it has seen a program's
 * libraries. One that needs much, such as ThreadSanitizer's or jemalloc, would then fail to load.
 * So the program is started again with room for it, before any of its code has run. */
#pragma once

#include <link.h>

void thread_storage_begin(char **arguments, char **variables);

/* Counts a library that has just been mapped. It may not return. */
void thread_storage_add(const struct link_map *object);

/* The program's code is about to run. */
void thread_storage_end(void);
