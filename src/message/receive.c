/* Receives of every kind. The commonest have a shorter way in direct.c. */
#include "message/receive.h"

#include "base/report.h"
#include "message/failure.h"
#include "message/virtual_endpoint.h"
#include "transport/loss.h"

#include <inttypes.h>

struct pool receive_pool;

void handle_eager(struct peer *from, const void *header, struct payload payload)
{
    const struct envelope *envelope = header;
    if (UNLIKELY(peer_is_lost(from))) /* the receive that it was meant for may have failed */
        return;
    struct matcher *matcher = matcher_of(envelope->context);
    int64_t bytes = payload.length;
    lock_acquire(&matcher->lock);
    struct receive *receive = receive_take(matcher, envelope);
    if (!receive)
        copy_bytes(unexpected_add(matcher, from, envelope, bytes, bytes)->held, payload.bytes,
                   bytes, COPY_PLAIN);
    /* What follows the last one is for receives yet to be posted, and is best left where it is. */
    bool was_last = !queue_first(&matcher->receives);
    lock_release(&matcher->lock);
    if (!receive)
        return;
    receive_write(receive, 0, payload.bytes, bytes, payload.hint);
    receive_note_match(receive, envelope->source, envelope->tag, bytes);
    endpoint.caller_is_served |= receive->is_blocking || was_last;
    pooled_request_complete(&receive->request);
    credit_return(from, bytes);
}

static int free_receive(struct request *request)
{
    pooled_request_free(request, sizeof(struct receive), ((struct receive *)request)->buffer.type);
    return MPI_SUCCESS;
}

static int cancel_receive(struct request *request)
{
    struct receive *receive = (struct receive *)request;
    struct matcher *matcher = receive->team->matcher;
    lock_acquire(&matcher->lock);
    bool was_queued = receive->is_queued;
    if (was_queued)
        queue_remove(&matcher->receives, &receive->entry);
    receive->is_queued = false;
    lock_release(&matcher->lock);
    if (was_queued) {
        status_set(&request->status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        request->status.cancelled = true;
        request_complete(request);
    }
    return MPI_SUCCESS;
}

static void explain_truncation(struct request *request)
{
    const struct receive *receive = (struct receive *)request;
    failure_explain(
        "the message from rank %d with tag %d has %" PRId64 " bytes, but the buffer has "
        "room for %" PRId64 "; receive with a larger count, or learn the size first "
        "with MPI_Probe",
        request->status.source, request->status.tag, receive->sent_bytes, request->status.bytes);
}

static struct need need_message(const struct request *request)
{
    const struct receive *receive = (const struct receive *)request;
    return receive->is_queued
               ? need_of(NEED_MESSAGE, receive->team, receive->entry.source, receive->entry.tag)
               : need_of(NEED_MESSAGE, receive->team, request->status.source, request->status.tag);
}

const struct request_kind receive_kind = {.free = free_receive,
                                          .cancel = cancel_receive,
                                          .explain = explain_truncation,
                                          .need = need_message};

ALWAYS_INLINE struct receive *new_receive(const struct request_kind *kind, struct buffer buffer,
                                          int rank, int tag, const struct team *team,
                                          bool is_blocking)
{
    struct receive *receive = pool_take(&receive_pool, sizeof *receive);
    pooled_request_init(&receive->request, kind, team, buffer.type);
    receive->buffer = buffer;
    receive->team = team;
    receive->is_blocking = is_blocking;
    receive->entry.source = rank;
    receive->entry.tag = tag;
    return receive;
}

static NEVER_INLINE void receive_nothing(struct receive *receive)
{
    receive->is_queued = false;
    status_set(&receive->request.status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    request_complete(&receive->request);
}

ALWAYS_INLINE void post(struct receive *receive, struct matcher *matcher, int rank, int tag)
{
    if (UNLIKELY(rank == MPI_PROC_NULL)) {
        receive_nothing(receive);
        return;
    }
    lock_acquire(&matcher->lock);
    struct queue_entry *message = matcher_find_message(matcher, rank, tag);
    receive->is_queued = !message;
    if (LIKELY(!message))
        queue_append(&matcher->receives, &receive->entry);
    else
        queue_remove(&matcher->messages, message);
    lock_release(&matcher->lock);
    if (message)
        unexpected_deliver(CONTAINER_OF(message, struct message, entry), receive);
}

ALWAYS_INLINE struct request *start(struct buffer buffer, int rank, int tag, struct team *team,
                                    bool is_blocking)
{
    struct receive *receive = new_receive(&receive_kind, buffer, rank, tag, team, is_blocking);
    post(receive, team->matcher, rank, tag);
    return &receive->request;
}

struct request *receive_start_slowly(void *buffer, int64_t count, struct datatype *type, int rank,
                                     int tag, struct team *team)
{
    return start(buffer_flat(buffer, count, type), rank, tag, team, false);
}

/* A blocking receive cannot stay pending. It may have been matched just now, though. */
static COLD int abandon_if_stranded(struct request *request, int error)
{
    if (error != MPIX_ERR_PROC_FAILED_PENDING)
        return error;
    object_release(request_take_failed_owner());
    cancel_receive(request);
    error = PROGRESS_UNTIL(request_is_complete(request), &(struct wait){0});
    if (!error && request->status.cancelled)
        request->status.error = MPIX_ERR_PROC_FAILED;
    return error;
}

int receive_slowly(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                   struct team *team, struct status *status)
{
    struct request *request = start(buffer_flat(buffer, count, type), rank, tag, team, true);
    if (UNLIKELY(locks_are_real()))
        virtual_endpoint_await((struct receive *)request);
    progress_breathe();
    int error = request_await(request);
    if (UNLIKELY(error) && (error = abandon_if_stranded(request, error)))
        return error;
    if (UNLIKELY(error = request->status.error) && error == MPI_ERR_TRUNCATE)
        explain_truncation(request);
    status_set(status, request->status.source, request->status.tag, request->status.bytes);
    free_receive(request);
    return error;
}

static int restart_receive(struct request *request)
{
    struct receive *receive = (struct receive *)request;
    request->status.error = MPI_SUCCESS;
    post(receive, receive->team->matcher, receive->entry.source, receive->entry.tag);
    return MPI_SUCCESS;
}

int message_prepare_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                            struct team *team, struct request **request)
{
    static const struct request_kind persistent = {.free = free_receive,
                                                   .start = restart_receive,
                                                   .cancel = cancel_receive,
                                                   .explain = explain_truncation,
                                                   .need = need_message};
    *request = &new_receive(&persistent, buffer_flat(buffer, count, type), rank, tag, team, false)
                    ->request;
    atomic_store_explicit(&(*request)->state, REQUEST_INACTIVE, memory_order_relaxed);
    return MPI_SUCCESS;
}

int message_start_receive_claimed(void *buffer, int64_t count, struct datatype *type,
                                  struct message **message, struct request **request)
{
    struct message *claimed = *message;
    const struct team *team = claimed->team;
    struct receive *receive =
        new_receive(&receive_kind, buffer_flat(buffer, count, type), 0, 0, team, false);
    receive->is_queued = false;
    *request = &receive->request;
    *message = NULL;
    if (object_is_predefined(&claimed->object))
        receive_nothing(receive);
    else
        unexpected_deliver(claimed, receive);
    object_release(team->owner);
    return MPI_SUCCESS;
}

int message_receive_claimed(void *buffer, int64_t count, struct datatype *type,
                            struct message **message, struct status *status)
{
    struct request *request = NULL;
    message_start_receive_claimed(buffer, count, type, message, &request);
    return request_wait(&request, status);
}
