/* The loss of any member ends a window: a lock's holder may have died amid its epoch, or left it to
 * recover. Every wait on it then returns, its active messages are ignored, and each rank frees it
 * alone. In a job that survives no other rank reaches its memory but by such messages. */
#pragma once

#include "window/remote.h"

static inline int window_failure(const struct window *window)
{
    int failure = team_failure(&window->team);
    return failure ? failure : endpoint_failure();
}

/* For a call that needs an epoch which is not open, as it may not be because the window failed. */
COLD int window_refuse_epoch(const struct window *window, const char *explanation);

/* These two bracket an operation's wait for its answer, which a failure ends. */
void answer_expect(struct rma_operation *operation);
void answer_has_come(struct rma_operation *operation);

/* Waits until nothing of a failed window's is under way. Its object then stays until the process
 * ends, so that its number means no other window to a late order. */
int window_retire(struct window *window);
