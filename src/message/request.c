/* The life of one request. */
#include "message/pooled.h"

#include "base/allocate.h"
#include "base/report.h"
#include "message/abandoned.h"
#include "message/failure.h"

#include <stdlib.h>

static _Thread_local struct object *failed_owner;

static void destroy(struct object *object)
{
    object_release(((struct request *)object)->owner);
    free(object);
}

void *request_create(size_t size, const struct request_kind *kind, void *owner)
{
    struct request *request = allocate(1, size);
    object_init(&request->object, OBJECT_REQUEST, destroy);
    atomic_init(&request->state, kind->start ? REQUEST_INACTIVE : REQUEST_PENDING);
    request->kind = kind;
    request->owner = owner;
    if (owner)
        object_retain(owner);
    status_set(&request->status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    return request;
}

int request_destroy(struct request *request)
{
    object_release(request);
    return MPI_SUCCESS;
}

static enum request_state state_of(const struct request *request)
{
    return atomic_load_explicit(&request->state, memory_order_acquire);
}

static void set_state(struct request *request, enum request_state state)
{
    atomic_store_explicit(&request->state, state, memory_order_relaxed);
}

static void call_watcher(struct deferred *deferred)
{
    struct request *request = CONTAINER_OF(deferred, struct request, deferred);
    request->watcher(request, request->watcher_context);
}

void request_complete(struct request *request)
{
    enum request_state before = REQUEST_PENDING;
    bool has_bias = section_begin();
    if (LIKELY(has_bias)) {
        before = state_of(request);
        atomic_store_explicit(&request->state, REQUEST_COMPLETE, memory_order_release);
    } else {
        before = atomic_exchange(&request->state, REQUEST_COMPLETE);
    }
    section_end(has_bias);
    if (atomic_load_explicit(&lock_globals.have_several_callers, memory_order_relaxed))
        progress_wake(); /* its waiter may be another thread */
    if (before == REQUEST_WATCHED) {
        request->deferred.run = call_watcher;
        progress_defer(&request->deferred);
    }
}

bool request_watch(struct request *request, request_watcher *watcher, void *context)
{
    if (request_is_complete(request))
        return false;
    request->watcher = watcher;
    request->watcher_context = context;
    enum request_state pending = REQUEST_PENDING;
    bool has_bias = section_begin();
    bool is_pending =
        has_bias ? state_of(request) == pending
                 : atomic_compare_exchange_strong(&request->state, &pending, REQUEST_WATCHED);
    if (has_bias && is_pending)
        set_state(request, REQUEST_WATCHED);
    section_end(has_bias);
    return is_pending;
}

struct object *request_take_failed_owner(void)
{
    struct object *owner = failed_owner;
    failed_owner = NULL;
    return owner;
}

static COLD int blame(struct object *owner, int error)
{
    if (on_progress_thread) /* which raises no error */
        return error;
    if (owner)
        object_retain(owner);
    object_release(failed_owner);
    failed_owner = owner;
    return error;
}

int request_report_stranded(const struct request *request)
{
    return blame(request->owner, MPIX_ERR_PROC_FAILED_PENDING);
}

int request_read_status(struct request *request, struct status *status)
{
    const struct request_kind *kind = request->kind;
    int error = kind->query ? kind->query(request) : request->status.error;
    if (status) {
        status_set(status, request->status.source, request->status.tag, request->status.bytes);
        status->cancelled = request->status.cancelled;
    }
    if (LIKELY(!error))
        return MPI_SUCCESS;
    if (kind->explain && !error_is_failure(error))
        kind->explain(request);
    return blame(request->owner, error);
}

int request_finish(struct request **slot, struct status *status)
{
    struct request *request = *slot;
    const struct request_kind *kind = request->kind;
    int error = MPI_SUCCESS;
    if (status || kind->query || request->status.error)
        error = request_read_status(request, status);
    if (kind->start) {
        set_state(request, REQUEST_INACTIVE);
        return error;
    }
    *slot = NULL;
    int freeing_error = kind->free(request);
    return error ? error : freeing_error;
}

int request_start(struct request *request)
{
    if (!request)
        return FAIL(MPI_ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    if (!request->kind->start)
        return blame(request->owner,
                     FAIL(MPI_ERR_REQUEST, "the request is not persistent; start only those "
                                           "from calls whose names end in _init"));
    if (state_of(request) != REQUEST_INACTIVE)
        return blame(request->owner, FAIL(MPI_ERR_REQUEST, "the request is still active; wait for "
                                                           "it before starting it again"));
    set_state(request, REQUEST_PENDING);
    int error = request->kind->start(request);
    return error ? blame(request->owner, error) : MPI_SUCCESS;
}

int request_start_all(int count, struct request **requests)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error; i++)
        error = request_start(requests[i]);
    return error;
}

static int refuse_to_drop(struct request *request, const char *what)
{
    return blame(
        request->owner,
        FAIL(MPI_ERR_REQUEST, "an active request of this kind cannot be %s; wait for it", what));
}

int request_cancel(struct request *request)
{
    if (!request)
        return FAIL(MPI_ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    if (state_of(request) == REQUEST_INACTIVE)
        return blame(request->owner, FAIL(MPI_ERR_REQUEST, "the request has not been started, so "
                                                           "there is nothing to cancel"));
    if (request->kind->must_finish)
        return refuse_to_drop(request, "cancelled");
    int error = request->kind->cancel ? request->kind->cancel(request) : MPI_SUCCESS;
    return error ? blame(request->owner, error) : MPI_SUCCESS;
}

int request_free(struct request **slot)
{
    struct request *request = *slot;
    if (!request)
        return FAIL(MPI_ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    bool is_active = state_of(request) != REQUEST_INACTIVE;
    if (is_active && request->kind->must_finish && !request_is_complete(request))
        return refuse_to_drop(request, "freed");
    *slot = NULL;
    int error = is_active && request_abandon(request) ? MPI_SUCCESS : request->kind->free(request);
    progress_breathe();
    return error;
}

struct need request_need(const struct request *request)
{
    return request->kind->need ? request->kind->need(request) : need_of(NEED_UNKNOWN, NULL, 0, 0);
}
