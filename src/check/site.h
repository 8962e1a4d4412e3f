/* Where in the program a call was made. */
#pragma once

#include "check/contents.h"

/* In a form that any rank can print. */
struct site {
    char call[47];
    bool is_ignored;   /* it is inside a library that WEFT_CHECK_IGNORE names */
    char callers[464]; /* as many lines of place_export() as fit */
};

/* The call that this thread is in. It lasts until sites_close(). */
const struct site *site_here(const char *call);

/* Whether the call may count on buffering, and on leaving a collective early. That would show as a
 * deadlock, after which there is no going on. */
bool site_may_rely_on_buffering(const struct site *site);

bool site_equals(const struct site *left, const struct site *right);

/* "MPI_Send at heat.c:42". Slow. */
struct phrase site_describe(const struct site *site);

void sites_close(void);
