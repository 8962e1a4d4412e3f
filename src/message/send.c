/* The calls that send, and the path that most short messages take. */
#include "message/send.h"

#include "base/settings.h"
#include "message/matcher.h"
#include "transport/shm/shm.h"

struct pool send_pool;

/* The longest payload whose record is one cache line. */
enum { ONE_LINE_PAYLOAD = CACHE_LINE - RECORD_WORD_BYTES - sizeof(struct envelope) };

ALWAYS_INLINE bool may_send_eagerly(const struct peer *peer, int64_t bytes)
{
    return peer->credit >= bytes + CREDIT_PER_MESSAGE && !peer->backlog[LANE_ORDERED].first;
}

ALWAYS_INLINE void publish_eager(char *content, int64_t bytes, int tag, const struct team *team)
{
    *(struct envelope *)content = (struct envelope){team->context, team->rank, tag};
    record_publish(content, (struct record){.stowage = IN_RECORD,
                                            .handler = HANDLER_EAGER,
                                            .header_length = sizeof(struct envelope),
                                            .length = bytes});
}

/* The peer, if the message is one line that its ring takes with no more ado. The caller is solo. */
ALWAYS_INLINE struct peer *peer_for_one_line(int64_t bytes, const struct datatype *type, int rank,
                                             const struct team *team)
{
    if (UNLIKELY(bytes > ONE_LINE_PAYLOAD || rank < 0 || !type->contiguous))
        return NULL;
    struct peer *peer = peer_if_built(rank_map_index(&team->map, rank));
    return LIKELY(peer && peer->ring.position + CACHE_LINE < peer->ring.easy_limit &&
                  may_send_eagerly(peer, bytes))
               ? peer
               : NULL;
}

ALWAYS_INLINE void send_one_line(struct peer *peer, const char *payload, int64_t bytes, int tag,
                                 const struct team *team)
{
    char *content = ring_content(&peer->ring);
    peer->ring.position += CACHE_LINE;
    peer->credit -= bytes + CREDIT_PER_MESSAGE;
    copy_tiny(content + sizeof(struct envelope), payload, bytes);
    publish_eager(content, bytes, tag, team);
}

static bool send_inline(struct peer *peer, const struct data *data, int tag,
                        const struct team *team)
{
    size_t length = record_bytes(sizeof(struct envelope) + data->bytes);
    char *content = ring_reserve(&peer->ring, length);
    if (!content)
        return false;
    if (data->type)
        datatype_pack(data->type, data->base, 0, content + sizeof(struct envelope), data->bytes);
    else
        copy_bytes(content + sizeof(struct envelope), data->base, data->bytes);
    publish_eager(content, data->bytes, tag, team);
    ring_move_on(&peer->ring, length);
    peer->credit -= data->bytes + CREDIT_PER_MESSAGE;
    sleeper_wake(peer->ring.reader);
    return true;
}

static bool send_whole(struct peer *peer, const struct data *data, int tag, const struct team *team)
{
    struct envelope envelope = {team->context, team->rank, tag};
    struct piece piece = piece_of(data, 0, data->bytes, HANDLER_EAGER, &envelope, sizeof envelope);
    piece.parcel.least = data->bytes;
    if (shm_transport.send(peer, &piece.parcel) != OUTCOME_DONE)
        return false;
    peer->credit -= data->bytes + CREDIT_PER_MESSAGE;
    return true;
}

bool send_at_once(const struct data *data, int rank, int tag, const struct team *team)
{
    if (rank == MPI_PROC_NULL)
        return true;
    if (data->bytes > SHM_WHOLE_PAYLOAD || data->bytes > settings.eager_limit)
        return false;
    struct peer *peer = team_peer(team, rank);
    lock_acquire(&peer->lock);
    bool sent = false;
    if (may_send_eagerly(peer, data->bytes) && peer_transport_locked(peer) == &shm_transport)
        sent = peer->ring.ring && data->bytes <= SHM_INLINE_PAYLOAD
                   ? send_inline(peer, data, tag, team)
                   : send_whole(peer, data, tag, team);
    lock_release(&peer->lock);
    return sent;
}

static int free_send(struct request *request)
{
    pooled_request_free(request, sizeof(struct send), ((struct send *)request)->data.type);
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

static struct send *new_send(const struct request_kind *kind, const struct data *data, int rank,
                             int tag, const struct team *team, unsigned flags)
{
    struct send *send = pool_take(&send_pool, sizeof *send);
    pooled_request_init(&send->request, kind, team, data);
    status_set(&send->request.status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    send->data = *data;
    send->envelope = (struct envelope){team->context, team->rank, tag};
    send->peer = rank == MPI_PROC_NULL ? NULL : team_peer(team, rank);
    send->flags = flags;
    return send;
}

static struct request *start_send(const struct data *data, int rank, int tag,
                                  const struct team *team, unsigned flags)
{
    if ((rank == MPI_PROC_NULL || !(flags & SEND_SYNCHRONOUS)) &&
        send_at_once(data, rank, tag, team))
        return &request_born_complete;
    struct send *send = new_send(&send_kind, data, rank, tag, team, flags);
    send_launch(send);
    return &send->request;
}

static int send_and_wait(const struct data *data, int rank, int tag, const struct team *team,
                         unsigned flags)
{
    struct request *request = start_send(data, rank, tag, team, flags | SEND_ATTENDED);
    if (request == &request_born_complete)
        return MPI_SUCCESS;
    request_await(request);
    return free_send(request);
}

static NEVER_INLINE int rouse(struct sleeper *reader)
{
    sleeper_rouse(reader);
    return MPI_SUCCESS;
}

/* The slow paths have the fast ones' parameters, so that those need no stack frame. */

static NEVER_INLINE int send_slowly(const void *buffer, int64_t count, struct datatype *type,
                                    int rank, int tag, struct team *team)
{
    struct data data = data_of(buffer, count, type);
    return send_and_wait(&data, rank, tag, team, 0);
}

static NEVER_INLINE int start_send_slowly(const void *buffer, int64_t count, struct datatype *type,
                                          int rank, int tag, struct team *team,
                                          struct request **request)
{
    struct data data = data_of(buffer, count, type);
    *request = start_send(&data, rank, tag, team, 0);
    return MPI_SUCCESS;
}

/* Returns the reader to wake, or NULL if nothing was sent. */
ALWAYS_INLINE struct sleeper *try_one_line(const void *buffer, int64_t count,
                                           const struct datatype *type, int rank, int tag,
                                           const struct team *team)
{
    if (UNLIKELY(!solo_try()))
        return NULL;
    int64_t bytes = count * type->size;
    struct peer *peer = peer_for_one_line(bytes, type, rank, team);
    if (UNLIKELY(!peer)) {
        solo_end();
        return NULL;
    }
    send_one_line(peer, datatype_first_byte(type, buffer), bytes, tag, team);
    solo_end();
    if (!peer->ring.reader)
        __builtin_unreachable();
    return peer->ring.reader;
}

int message_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                 struct team *team)
{
    struct sleeper *reader = try_one_line(buffer, count, type, rank, tag, team);
    if (UNLIKELY(!reader))
        return send_slowly(buffer, count, type, rank, tag, team);
    return UNLIKELY(sleeper_is_asleep(reader)) ? rouse(reader) : MPI_SUCCESS;
}

int message_synchronous_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                             int tag, struct team *team)
{
    struct data data = data_of(buffer, count, type);
    return send_and_wait(&data, rank, tag, team, SEND_SYNCHRONOUS);
}

int message_start_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                       struct team *team, struct request **request)
{
    struct sleeper *reader = try_one_line(buffer, count, type, rank, tag, team);
    if (UNLIKELY(!reader))
        return start_send_slowly(buffer, count, type, rank, tag, team, request);
    *request = &request_born_complete;
    return UNLIKELY(sleeper_is_asleep(reader)) ? rouse(reader) : MPI_SUCCESS;
}

int message_start_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                   int rank, int tag, struct team *team, struct request **request)
{
    struct data data = data_of(buffer, count, type);
    *request = start_send(&data, rank, tag, team, SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

struct request *message_start_attended_send(const void *buffer, int64_t count,
                                            struct datatype *type, int rank, int tag,
                                            struct team *team)
{
    struct sleeper *reader = try_one_line(buffer, count, type, rank, tag, team);
    if (!reader) {
        struct data data = data_of(buffer, count, type);
        return start_send(&data, rank, tag, team, SEND_ATTENDED);
    }
    sleeper_wake(reader);
    return &request_born_complete;
}

struct request *message_start_refusable_send(const void *buffer, int64_t count,
                                             struct datatype *type, int rank, int tag,
                                             struct team *team)
{
    struct data data = data_of(buffer, count, type);
    return start_send(&data, rank, tag, team, SEND_SYNCHRONOUS | SEND_REFUSABLE);
}

static int restart_send(struct request *request)
{
    struct send *send = (struct send *)request;
    request->status.cancelled = false;
    if (send->peer)
        send_launch(send);
    else
        request_complete(request);
    return MPI_SUCCESS;
}

static int prepare_send(const struct data *data, int rank, int tag, const struct team *team,
                        unsigned flags, struct request **request)
{
    static const struct request_kind persistent = {.free = free_send,
                                                   .start = restart_send,
                                                   .cancel = send_cancel,
                                                   .need = need_receive,
                                                   .is_send = true};
    *request = &new_send(&persistent, data, rank, tag, team, flags)->request;
    atomic_store_explicit(&(*request)->state, REQUEST_INACTIVE, memory_order_relaxed);
    return MPI_SUCCESS;
}

int message_prepare_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                         int tag, struct team *team, struct request **request)
{
    struct data data = data_of(buffer, count, type);
    return prepare_send(&data, rank, tag, team, 0, request);
}

int message_prepare_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                     int rank, int tag, struct team *team, struct request **request)
{
    struct data data = data_of(buffer, count, type);
    return prepare_send(&data, rank, tag, team, SEND_SYNCHRONOUS, request);
}
