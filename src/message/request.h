/* Operations in progress. A module that has its own kind of request embeds `struct request` first
 * in a struct of its own, and gives it a `struct request_kind`. */
#pragma once

#include "message/need.h"
#include "message/status.h"
#include "object/object.h"
#include "progress/progress.h"

struct request;

struct request_kind {
    /* Frees the request, with object_release() of its object if nothing better. Never called while
     * it is pending. May return an error only from a user's callback. */
    int (*free)(struct request *request);
    /* Only a persistent request has this. The request is already pending when it is called. */
    int (*start)(struct request *request);
    /* Optional. Without it, cancelling has no effect. */
    int (*cancel)(struct request *request);
    /* Optional. Runs in the user's thread whenever a complete request's status is read, and may
     * change `status`. Returns the operation's error in place of status.error. */
    int (*query)(struct request *request);
    /* Optional. Calls failure_explain() for a request that ended with status.error set. */
    void (*explain)(struct request *request);
    /* Optional. What a pending one waits for. */
    struct need (*need)(const struct request *request);
    /* MPI_Request_free and MPI_Cancel on an active one are errors, as for a collective. */
    bool must_finish;
    /* If it is freed while pending, MPI_Finalize waits for it. */
    bool is_send;
};

enum request_state {
    REQUEST_PENDING,
    REQUEST_WATCHED, /* pending, with a function to call at the end */
    REQUEST_COMPLETE,
    REQUEST_INACTIVE, /* persistent, and not started */
};

typedef void request_watcher(struct request *request, void *context);

struct request {
    struct object object;
    _Atomic enum request_state state;
    const struct request_kind *kind;
    struct object *owner; /* whose error handler hears of a failure; retained; may be NULL */
    struct status status;
    request_watcher *watcher;
    void *watcher_context;
    struct deferred deferred;
};

_Static_assert(sizeof(struct request) <= 2 * CACHE_LINE, "every operation starts with one");

/* Stands for every operation that finished inside the call that started it, with an empty status.
 * It may be waited for, watched and freed any number of times. */
INTERNAL struct request request_born_complete;

/* Zeroed memory of `size` bytes that starts with a request: pending, or inactive if the kind is
 * persistent, with an empty status. Its kind's `free` ends with request_destroy(). */
void *request_create(size_t size, const struct request_kind *kind, void *owner);
int request_destroy(struct request *request);

/* Ends a pending request, whose status has been filled in. From any thread, under any lock. The
 * request may be gone when this returns. */
void request_complete(struct request *request);

/* Acquire: pairs with the release in request_complete(). */
static inline bool request_is_complete(const struct request *request)
{
    return atomic_load_explicit(&request->state, memory_order_acquire) == REQUEST_COMPLETE;
}

ALWAYS_INLINE int request_await(const struct request *request)
{
    if (request_is_complete(request))
        return MPI_SUCCESS;
    return PROGRESS_UNTIL(request_is_complete(request), &(struct wait){.request = request});
}

/* Hands the request over to `watcher`, which is called as deferred work once it is complete, and
 * usually ends with request_finish(). Returns false, and calls nothing, if it is complete now. */
bool request_watch(struct request *request, request_watcher *watcher, void *context);

/* Reads a complete request's status, and returns its error. */
int request_read_status(struct request *request, struct status *status);

/* Reads a complete request's status, frees it or makes it inactive, and returns its error. */
int request_finish(struct request **slot, struct status *status);

/* The object whose error handler should hear of this thread's latest failed request, or NULL. The
 * caller takes over a reference. */
struct object *request_take_failed_owner(void);

/* MPI's calls on requests. NULL entries are null requests; finished ones become NULL. */
int request_wait(struct request **request, struct status *status);
int request_test(struct request **request, int *flag, struct status *status);
int request_wait_all(int count, struct request **requests, struct status *statuses);
int request_test_all(int count, struct request **requests, int *flag, struct status *statuses);
int request_wait_any(int count, struct request **requests, int *index, struct status *status);
int request_test_any(int count, struct request **requests, int *index, int *flag,
                     struct status *status);
int request_wait_some(int count, struct request **requests, int *finished, int *indices,
                      struct status *statuses);
int request_test_some(int count, struct request **requests, int *finished, int *indices,
                      struct status *statuses);
int request_get_status(struct request *request, int *flag, struct status *status);
int request_get_status_all(int count, struct request **requests, int *flag,
                           struct status *statuses);
int request_get_status_any(int count, struct request **requests, int *index, int *flag,
                           struct status *status);
int request_get_status_some(int count, struct request **requests, int *finished, int *indices,
                            struct status *statuses);
int request_start(struct request *request);
int request_start_all(int count, struct request **requests);
int request_cancel(struct request *request);
int request_free(struct request **slot);
