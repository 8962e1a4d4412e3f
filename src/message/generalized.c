#include "message/generalized.h"

#include "base/report.h"

struct generalized {
    struct request request;
    struct callback query, release, cancel;
    void *state;
};

static int blame(const char *callback, int error)
{
    return error ? FAIL(error, "the generalized request's %s returned %d", callback, error)
                 : MPI_SUCCESS;
}

static int call_query(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback query = generalized->query;
    if (!query.function)
        return MPI_SUCCESS;
    generalized_query_trampoline *call = (generalized_query_trampoline *)query.trampoline;
    return blame("query_fn", call(query.function, generalized->state, &request->status));
}

static int call_free(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback release = generalized->release;
    generalized_free_trampoline *call = (generalized_free_trampoline *)release.trampoline;
    int error = release.function ? call(release.function, generalized->state) : MPI_SUCCESS;
    request_destroy(request);
    return blame("free_fn", error);
}

static int call_cancel(struct request *request)
{
    struct generalized *generalized = (struct generalized *)request;
    struct callback cancel = generalized->cancel;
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

int generalized_start(struct callback query, struct callback release, struct callback cancel,
                      void *state, struct request **request)
{
    struct generalized *generalized = request_create(sizeof *generalized, &generalized_kind, NULL);
    generalized->query = query;
    generalized->release = release;
    generalized->cancel = cancel;
    generalized->state = state;
    *request = &generalized->request;
    return MPI_SUCCESS;
}

int generalized_complete(struct request *request)
{
    if (request->kind != &generalized_kind)
        return FAIL(MPI_ERR_REQUEST, "request does not come from MPI_Grequest_start");
    enum request_state state = atomic_load(&request->state);
    if (state == REQUEST_COMPLETE)
        return FAIL(MPI_ERR_REQUEST, "request has already been marked complete");
    /* Only MPI_Request_free watches one of these, and the user's free_fn is due in this call. */
    if (state == REQUEST_WATCHED)
        return call_free(request);
    request_complete(request);
    return MPI_SUCCESS;
}
