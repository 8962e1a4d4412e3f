/* The memory that operations are using. A call lists its buffers; they are released when it ends,
 * unless a request or a window has taken the list. */
#pragma once

#include "check/check.h"

/* A list. NULL is an empty one. */
struct use;

/* Takes the current call's list, and puts it in front of `rest`. If `is_filled`, its results are
 * already in memory, and must not change either. */
struct use *buffers_take(struct use *rest, bool is_filled);

/* Ends the current call's list. */
void buffers_release(void);

/* For a persistent request, whose list starts out of use. */
void uses_begin(struct use *uses);

/* Reports buffers that have changed or gone, and puts the list out of use. */
void uses_end(struct use *uses);

void uses_free(struct use *uses);
