/* Sends of every kind. The commonest have a shorter way in direct.h. */
#include "message/send.h"

#include "base/settings.h"
#include "message/direct.h"
#include "transport/shm/shm.h"

struct pool send_pool;

void publish_in_turn(struct peer *peer, char *content, int64_t bytes)
{
    if (bytes > HOTLINE_PAYLOAD) {
        publish_eager(content, bytes, peer->turns.number);
        hotline_fall_silent(peer);
    } else {
        const struct envelope *envelope = (const struct envelope *)content;
        uint8_t turn = hotline_take_turn(peer);
        hotline_pass(peer, envelope->context, envelope->tag, turn, envelope + 1, bytes);
        publish_eager(content, bytes, turn);
    }
    ring_move_on(&peer->ring, record_bytes(sizeof(struct envelope) + bytes));
}

/* The reader polls the first line, and would take it back between two visits: it is written last.
 */
ALWAYS_INLINE void write_inline(char *payload, const char *source, int64_t bytes)
{
    if (bytes > ONE_LINE_PAYLOAD) {
        copy_bytes(payload + ONE_LINE_PAYLOAD, source + ONE_LINE_PAYLOAD, bytes - ONE_LINE_PAYLOAD);
        memcpy(payload, source, ONE_LINE_PAYLOAD);
    } else {
        copy_tiny(payload, source, bytes);
    }
}

static bool send_inline(struct peer *peer, const struct data *data, int tag,
                        const struct team *team)
{
    char *content = ring_reserve(&peer->ring, record_bytes(sizeof(struct envelope) + data->bytes));
    if (!content)
        return false;
    char packed[SHM_INLINE_PAYLOAD];
    if (data->type)
        datatype_pack(data->type, data->base, 0, packed, data->bytes);
    write_inline(content + sizeof(struct envelope), data->type ? packed : data->base, data->bytes);
    write_envelope(content, tag, team);
    publish_in_turn(peer, content, data->bytes);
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
    if (request == &request_born_complete) {
        progress_breathe();
        return MPI_SUCCESS;
    }
    request_await(request);
    return free_send(request);
}

int send_slowly(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                struct team *team)
{
    struct data data = data_of(buffer, count, type);
    return send_and_wait(&data, rank, tag, team, 0);
}

struct request *send_start_slowly(const void *buffer, int64_t count, struct datatype *type,
                                  int rank, int tag, struct team *team)
{
    struct data data = data_of(buffer, count, type);
    return start_send(&data, rank, tag, team, 0);
}

int message_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                 struct team *team)
{
    return direct_send(buffer, count, type, rank, tag, team);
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
    return direct_start_send(buffer, count, type, rank, tag, team, request);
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
    if (sent_in_one_line(buffer, count, type, rank, tag, team))
        return &request_born_complete;
    struct data data = data_of(buffer, count, type);
    return start_send(&data, rank, tag, team, SEND_ATTENDED);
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
