/* Functions and source lines, from symbol tables and DWARF. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

/* A line for each function that the address is in, inlined ones first. The text is kept. `process`
 * is the one that gave the path, or 0. */
const char *names_at(pid_t process, const char *path, uint64_t offset);

/* Opens a file as the process sees it, which may be in a container. */
int open_as(pid_t process, const char *path);
