#include "message/generalized.h"

#include "base/allocate.h"
#include "base/report.h"
#include "progress/endpoint.h"

struct generalized {
    struct request request;
    struct generalized_functions functions;
    void *state;
};

atomic_int polled_requests;

static struct {
    struct lock lock;
    struct generalized_functions *functions;
    int count;
} classes;

static bool is_polled(const struct generalized_functions *functions)
{
    return functions->poll.function || functions->wait.function;
}

static int blame(const char *callback, int error)
{
    return error ? FAIL(error, "the generalized request's %s returned %d", callback, error)
                 : MPI_SUCCESS;
}

static int call_query(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback query = generalized->functions.query;
    if (!query.function)
        return MPI_SUCCESS;
    generalized_query_trampoline *call = (generalized_query_trampoline *)query.trampoline;
    return blame("query_fn", call(query.function, generalized->state, &request->status));
}

static int call_free(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback release = generalized->functions.release;
    generalized_free_trampoline *call = (generalized_free_trampoline *)release.trampoline;
    int error = release.function ? call(release.function, generalized->state) : MPI_SUCCESS;
    if (is_polled(&generalized->functions))
        atomic_fetch_sub(&polled_requests, 1);
    request_destroy(request);
    return blame("free_fn", error);
}

static int call_cancel(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback cancel = generalized->functions.cancel;
    if (!cancel.function)
        return MPI_SUCCESS;
    generalized_cancel_trampoline *call = (generalized_cancel_trampoline *)cancel.trampoline;
    return blame("cancel_fn",
                 call(cancel.function, generalized->state, request_is_complete(request)));
}

static struct need need_completion(const struct request *request)
{
    (void)request;
    return need_of(NEED_COMPLETION, NULL, 0, 0);
}

static const struct request_kind generalized_kind = {
    .free = call_free,
    .cancel = call_cancel,
    .query = call_query,
    .need = need_completion,
};

int generalized_start_polled(const struct generalized_functions *functions, void *state,
                             struct request **request)
{
    struct generalized *generalized = request_create(sizeof *generalized, &generalized_kind, NULL);
    generalized->functions = *functions;
    generalized->state = state;
    if (is_polled(functions))
        atomic_fetch_add(&polled_requests, 1);
    *request = &generalized->request;
    return MPI_SUCCESS;
}

int generalized_start(struct callback query, struct callback release, struct callback cancel,
                      void *state, struct request **request)
{
    struct generalized_functions functions = {.query = query, .release = release, .cancel = cancel};
    return generalized_start_polled(&functions, state, request);
}

int generalized_add_class(const struct generalized_functions *functions, int *number)
{
    lock_acquire(&classes.lock);
    classes.functions = reallocate(classes.functions, (size_t)classes.count + 1, sizeof *functions);
    classes.functions[classes.count] = *functions;
    *number = ++classes.count;
    lock_release(&classes.lock);
    return MPI_SUCCESS;
}

int generalized_start_in_class(int number, void *state, struct request **request)
{
    struct generalized_functions functions;
    lock_acquire(&classes.lock);
    bool exists = number >= 1 && number <= classes.count;
    if (exists)
        functions = classes.functions[number - 1];
    lock_release(&classes.lock);
    return exists ? generalized_start_polled(&functions, state, request)
                  : FAIL(MPI_ERR_ARG, "greq_class does not come from MPIX_Grequest_class_create");
}

/* `wait` is the last resort, since nothing else advances while it blocks. */
static int advance(struct generalized *generalized, bool may_block)
{
    struct callback poll = generalized->functions.poll, wait = generalized->functions.wait;
    struct status unused = generalized->request.status;
    if (poll.function)
        return blame("poll_fn", ((generalized_query_trampoline *)poll.trampoline)(
                                    poll.function, generalized->state, &unused));
    if (!may_block)
        return MPI_SUCCESS;
    return blame("wait_fn", ((generalized_wait_trampoline *)wait.trampoline)(
                                wait.function, generalized->state, &unused));
}

static bool needs_polling(const struct request *request)
{
    return request && request->kind == &generalized_kind && !request_is_complete(request) &&
           is_polled(&((const struct generalized *)request)->functions);
}

int generalized_poll(enum polling until, int count, struct request **requests)
{
    for (;; progress_poll_politely()) {
        bool any_is_complete = false, any_needs_polling = false;
        for (int i = 0; i < count; i++) {
            int error = needs_polling(requests[i])
                            ? advance((struct generalized *)requests[i], until != POLL_ONCE)
                            : MPI_SUCCESS;
            if (error)
                return error;
            any_needs_polling |= needs_polling(requests[i]);
            any_is_complete |= requests[i] && request_is_complete(requests[i]);
        }
        if (until == POLL_ONCE || !any_needs_polling || (until == UNTIL_ANY && any_is_complete))
            return MPI_SUCCESS;
    }
}

int generalized_complete(struct request *request)
{
    if (request->kind != &generalized_kind)
        return FAIL(MPI_ERR_REQUEST, "request does not come from MPI_Grequest_start");
    enum request_state state = atomic_load(&request->state);
    if (state == REQUEST_COMPLETE)
        return FAIL(MPI_ERR_REQUEST, "request has already been marked complete");
    progress_hold();
    endpoint.fruitful_polls++; /* a thread that waits or tests has not stalled */
    progress_release();
    /* Only MPI_Request_free watches one of these, and the user's free_fn is due in this call. */
    if (state == REQUEST_WATCHED)
        return call_free(request);
    request_complete(request);
    return MPI_SUCCESS;
}
