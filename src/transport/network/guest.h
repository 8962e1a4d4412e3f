/* Loading and opening a network's library without letting it change the process: the environment
 * and the handlers of signals end as they began, its descriptors stay off the standard streams, and
 * its threads take no signals.
 */
#pragma once

#include "base/compiler.h"

#include <signal.h>

/* A user's own value stands. */
struct variable_default {
    const char *name, *value;
};

struct guest {
    const struct variable_default *variables;
    uint64_t were_set; /* by position */
    unsigned held_streams;
    sigset_t signals;
    struct sigaction *actions; /* by signal */
};

/* The variables, at most 64, must last until the end. */
struct guest guest_enter(const struct variable_default *variables, size_t count);
void guest_leave(const struct guest *guest);
