/* The calls that send. */
#include "message/direct.h"

#include "base/settings.h"

struct pool send_pool;

static int free_send(struct request *request)
{
    pooled_request_free(request, sizeof(struct send), ((struct send *)request)->buffer.type);
    return MPI_SUCCESS;
}

static struct need need_receive(const struct request *request)
{
    const struct send *send = (const struct send *)request;
    return (struct need){.kind = NEED_RECEIVE,
                         .team = matcher_of(send->envelope.context)->team,
                         .peer = send->peer ? send->peer->index : ANY_PEER,
                         .tag = send->envelope.tag};
}

static const struct request_kind send_kind = {
    .free = free_send, .cancel = send_cancel, .need = need_receive, .is_send = true};

static struct send *new_send(const struct request_kind *kind, struct buffer buffer, int rank,
                             int tag, const struct team *team, unsigned flags)
{
    struct send *send = pool_take(&send_pool, sizeof *send);
    pooled_request_init(&send->request, kind, team, buffer.type);
    status_set(&send->request.status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    send->buffer = buffer;
    send->envelope = (struct envelope){team->context, team->rank, tag};
    send->peer = rank == MPI_PROC_NULL ? NULL : team_peer(team, rank);
    send->team = team;
    send->flags = flags;
    return send;
}

static bool awaits_messages(const struct team *team)
{
    if (!team->matcher) /* one that only sends */
        return false;
    lock_acquire(&team->matcher->lock);
    bool awaits = queue_first(&team->matcher->receives);
    lock_release(&team->matcher->lock);
    return awaits;
}

struct request *send_start(const void *address, int64_t count, struct datatype *type, int rank,
                           int tag, const struct team *team, unsigned flags)
{
    struct buffer buffer = buffer_flat(address, count, type);
    struct envelope envelope = {team->context, team->rank, tag};
    if (rank == MPI_PROC_NULL ||
        protocol_send_immediate(team_peer(team, rank), &envelope, &buffer, flags))
        return &request_born_complete;
    struct send *send = new_send(&send_kind, buffer, rank, tag, team, flags);
    send->flags |= awaits_messages(team) ? SEND_EXCHANGING : 0;
    send_launch(send);
    return &send->request;
}

static int finish_send(struct request *request)
{
    if (request == &request_born_complete) {
        progress_breathe();
        return MPI_SUCCESS;
    }
    int error = request_await(request);
    if (error)
        return error;
    error = request->status.error;
    free_send(request);
    return error;
}

/* Short messages for a network skip the general way's descriptions of buffers and fragments. */
ALWAYS_INLINE bool network_took(const void *address, int64_t count, const struct datatype *type,
                                int rank, int tag, const struct team *team, bool more_may_follow)
{
    int64_t bytes = count * type->size;
    if (!endpoint.has_short_sends || (uint64_t)bytes > SHORT_PAYLOAD ||
        bytes > settings.eager_limit || rank < 0 || !type->contiguous || !biased_try())
        return false;
    struct peer *peer = peer_if_built(rank_map_index(&team->map, rank));
    const struct transport *transport =
        peer ? atomic_load_explicit(&peer->transport, memory_order_relaxed) : NULL;
    union {
        struct envelope envelope;
        struct short_header header;
    } both = {{team->context, team->rank, tag}};
    _Static_assert(sizeof both == sizeof both.header, "an envelope fits");
    bool is_sent = transport && transport->send_short && may_send_eagerly(peer, bytes) &&
                   transport->send_short(peer, both.header, datatype_first_byte(type, address),
                                         bytes, more_may_follow);
    if (is_sent)
        note_immediate(peer, bytes);
    biased_end();
    return is_sent;
}

int send_slowly(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                struct team *team)
{
    return finish_send(network_took(buffer, count, type, rank, tag, team, false)
                           ? &request_born_complete
                           : send_start(buffer, count, type, rank, tag, team, SEND_ATTENDED));
}

struct request *send_start_slowly(const void *buffer, int64_t count, struct datatype *type,
                                  int rank, int tag, struct team *team)
{
    return network_took(buffer, count, type, rank, tag, team, true)
               ? &request_born_complete
               : send_start(buffer, count, type, rank, tag, team, 0);
}

int message_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                 struct team *team)
{
    return direct_send(buffer, count, type, rank, tag, team);
}

int message_synchronous_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                             int tag, struct team *team)
{
    return finish_send(
        send_start(buffer, count, type, rank, tag, team, SEND_SYNCHRONOUS | SEND_ATTENDED));
}

int message_start_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                       struct team *team, struct request **request)
{
    return direct_start_send(buffer, count, type, rank, tag, team, request);
}

int message_start_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                   int rank, int tag, struct team *team, struct request **request)
{
    *request = send_start(buffer, count, type, rank, tag, team, SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

struct request *message_start_attended_send(const void *buffer, int64_t count,
                                            struct datatype *type, int rank, int tag,
                                            struct team *team)
{
    return protocol_send_one_line(buffer, count, type, rank, tag, team)
               ? &request_born_complete
               : send_start(buffer, count, type, rank, tag, team, SEND_ATTENDED | SEND_EXCHANGING);
}

struct request *message_start_refusable_send(const void *buffer, int64_t count,
                                             struct datatype *type, int rank, int tag,
                                             struct team *team)
{
    return send_start(buffer, count, type, rank, tag, team, SEND_SYNCHRONOUS | SEND_REFUSABLE);
}

static int restart_send(struct request *request)
{
    struct send *send = (struct send *)request;
    request->status.cancelled = false;
    request->status.error = team_failure(send->team);
    if (request->status.error || !send->peer ||
        protocol_send_immediate(send->peer, &send->envelope, &send->buffer, send->flags))
        pooled_request_complete(request);
    else
        send_launch(send);
    return MPI_SUCCESS;
}

static int prepare_send(struct buffer buffer, int rank, int tag, const struct team *team,
                        unsigned flags, struct request **request)
{
    static const struct request_kind persistent = {.free = free_send,
                                                   .start = restart_send,
                                                   .cancel = send_cancel,
                                                   .need = need_receive,
                                                   .is_send = true};
    *request = &new_send(&persistent, buffer, rank, tag, team, flags)->request;
    atomic_store_explicit(&(*request)->state, REQUEST_INACTIVE, memory_order_relaxed);
    return MPI_SUCCESS;
}

int message_prepare_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                         int tag, struct team *team, struct request **request)
{
    return prepare_send(buffer_flat(buffer, count, type), rank, tag, team, 0, request);
}

int message_prepare_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                     int rank, int tag, struct team *team, struct request **request)
{
    return prepare_send(buffer_flat(buffer, count, type), rank, tag, team, SEND_SYNCHRONOUS,
                        request);
}
