#include "message/abandoned.h"

#include "base/allocate.h"
#include "message/message.h"

#include <stdlib.h>

struct abandoned {
    struct link link;
    struct request *request;
};

static struct list pending[2]; /* by kind->is_send; under the polling lock */

static void free_abandoned(struct request *request, void *context)
{
    struct abandoned *abandoned = context;
    if (abandoned)
        list_remove(&pending[request->kind->is_send], &abandoned->link);
    free(abandoned);
    request->kind->free(request);
}

bool request_abandon(struct request *request)
{
    if (request_is_complete(request))
        return false;
    if (!request->owner && !request->kind->is_send) /* nobody will wait for it */
        return request_watch(request, free_abandoned, NULL);
    struct abandoned *abandoned = allocate_bytes(sizeof *abandoned);
    abandoned->request = request;
    progress_hold();
    bool is_watched = request_watch(request, free_abandoned, abandoned);
    if (is_watched)
        list_append(&pending[request->kind->is_send], &abandoned->link);
    progress_release();
    if (!is_watched)
        free(abandoned);
    return is_watched;
}

/* With no `owner`, any will do. */
static bool find_pending(bool is_send, const struct object *owner, struct need *need)
{
    struct request *found = NULL;
    progress_hold();
    for (struct link *link = pending[is_send].first; link && !found; link = link->next) {
        struct request *request = CONTAINER_OF(link, struct abandoned, link)->request;
        found = !owner || request->owner == owner ? request : NULL;
    }
    if (found) {
        *need = request_need(found);
        need->team = owner ? need->team : NULL; /* it may be gone once the request is */
    }
    progress_release();
    return found;
}

int messages_flush(void)
{
    struct need need;
    int error = PROGRESS_UNTIL(!find_pending(true, NULL, &need), &(struct wait){.need = &need});
    while (find_pending(false, NULL, &need) && progress_poll())
        continue;
    return error;
}

int abandoned_await(const struct object *owner)
{
    struct need need;
    return PROGRESS_UNTIL(!find_pending(true, owner, &need) && !find_pending(false, owner, &need),
                          &(struct wait){.need = &need});
}
