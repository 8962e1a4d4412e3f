#include "window/failure.h"

#include "base/settings.h"
#include "message/failure.h"
#include "window/locks.h"
#include "window/window.h"
#include <stdlib.h>

/* Under the polling lock. */
static struct list unanswered, retired;

int window_refuse_epoch(const struct window *window, const char *explanation)
{
    int failure = team_failure(&window->team);
    return failure ? failure : FAIL(MPI_ERR_RMA_SYNC, "%s", explanation);
}

static void end_unanswered(void)
{
    for (struct link *link = unanswered.first, *next; link; link = next) {
        struct rma_operation *operation = CONTAINER_OF(link, struct rma_operation, unanswered);
        int failure = team_failure(&operation->remote->window->team);
        next = link->next;
        if (!failure)
            continue;
        list_remove(&unanswered, link);
        operation_end_piece(operation, failure);
    }
}

void answer_expect(struct rma_operation *operation)
{
    if (!settings.fault_tolerance)
        return;
    progress_hold();
    failure_observers[SEEN_BY_WINDOWS] = end_unanswered;
    list_append(&unanswered, &operation->unanswered);
    if (team_failure(&operation->remote->window->team))
        end_unanswered();
    progress_release();
}

void answer_has_come(struct rma_operation *operation)
{
    if (settings.fault_tolerance)
        list_remove(&unanswered, &operation->unanswered);
}

static bool is_quiet(struct window *window)
{
    progress_hold();
    bool is_busy = window->answers_leaving;
    for (const struct remote *remote = window->remotes; remote; remote = remote->next)
        is_busy |= remote->unfinished || remote->orders.first;
    progress_release();
    return !is_busy;
}

int window_retire(struct window *window)
{
    int error = PROGRESS_UNTIL(is_quiet(window), &(struct wait){0});
    if (error)
        return error;
    if (window->started)
        free(window->started_ranks);
    if (window->posted)
        free(window->posted_ranks);
    if (window->flavor == MPI_WIN_FLAVOR_SHARED)
        window->allocation = NULL; /* others may go on storing to it, so it is never used again */
    object_retain(window);
    progress_hold();
    proxies_forget(window);
    list_append(&retired, &window->among_retired);
    progress_release();
    return MPI_SUCCESS;
}

void windows_close(void)
{
    for (struct link *link = NULL; (link = retired.first);) {
        list_remove(&retired, link);
        object_release(CONTAINER_OF(link, struct window, among_retired));
    }
}
