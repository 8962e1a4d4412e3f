/* A send and a receive in one call. */
#include "base/report.h"
#include "base/settings.h"
#include "message/failure.h"
#include "message/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

enum { EAGER_LIMITS_WORTH_DETACHING = 4 };

static int finish_exchange(struct request *send, int receive_error)
{
    int send_error = send == &request_born_complete ? MPI_SUCCESS : request_wait(&send, NULL);
    return receive_error ? receive_error : send_error;
}

int message_exchange(const void *send_buffer, int64_t send_count, struct datatype *send_type,
                     int destination, int send_tag, void *receive_buffer, int64_t receive_count,
                     struct datatype *receive_type, int source, int receive_tag, struct team *team,
                     struct status *status)
{
    struct request *send = message_start_attended_send(send_buffer, send_count, send_type,
                                                       destination, send_tag, team);
    return finish_exchange(send, message_receive(receive_buffer, receive_count, receive_type,
                                                 source, receive_tag, team, status));
}

/* Makes room for what is to be sent from a buffer that the receive will overwrite. */
static int make_copy(int64_t bytes, void **copy)
{
    *copy = malloc(bytes ? bytes : 1);
    return *copy ? MPI_SUCCESS
                 : FAIL(MPI_ERR_NO_MEM,
                        "there is no memory for a copy of the %" PRId64
                        " bytes to send; exchange them "
                        "in smaller parts",
                        bytes);
}

/* Bytes that leave at once need no copy. That counts only where they are much of the message,
 * and a device's bytes are read later. */
static struct request *start_replaced_send(struct buffer buffer, char *copy, int rank, int tag,
                                           struct team *team)
{
    int64_t bytes = buffer_bytes(buffer);
    if (bytes > EAGER_LIMITS_WORTH_DETACHING * settings.eager_limit || buffer.type->original) {
        buffer_read(buffer, 0, copy, bytes, COPY_PLAIN);
        return message_start_attended_send(copy, bytes, datatype_predefined(NUMBER_MPI_BYTE), rank,
                                           tag, team);
    }
    struct request *send = send_start(buffer.address, buffer.count, buffer.type, rank, tag, team,
                                      SEND_ATTENDED | SEND_BY_COPIES);
    if (!request_is_complete(send))
        send_detach((struct send *)send, copy);
    return send;
}

int message_exchange_in_place(void *buffer, int64_t count, struct datatype *type, int destination,
                              int send_tag, int source, int receive_tag, struct team *team,
                              struct status *status)
{
    struct buffer flat = buffer_flat(buffer, count, type);
    struct envelope envelope = {team->context, team->rank, send_tag};
    if (destination == MPI_PROC_NULL ||
        protocol_send_immediate(team_peer(team, destination), &envelope, &flat, SEND_ATTENDED))
        return message_receive(buffer, count, type, source, receive_tag, team, status);
    void *copy = NULL;
    int error = make_copy(buffer_bytes(flat), &copy);
    if (error)
        return error;
    struct request *send = start_replaced_send(flat, copy, destination, send_tag, team);
    error = finish_exchange(
        send, message_receive(buffer, count, type, source, receive_tag, team, status));
    free(copy);
    return error;
}

struct sendrecv {
    struct request request;
    struct request *send, *receive; /* kept until the exchange is freed */
    void *copy;
};

static int free_exchange(struct request *request)
{
    struct sendrecv *exchange = (struct sendrecv *)request;
    exchange->send->kind->free(exchange->send);
    exchange->receive->kind->free(exchange->receive);
    free(exchange->copy);
    return request_destroy(request);
}

static void explain_exchange(struct request *request)
{
    struct request *receive = ((struct sendrecv *)request)->receive;
    receive->kind->explain(receive);
}

static struct need need_of_exchange(const struct request *request)
{
    const struct sendrecv *exchange = (const struct sendrecv *)request;
    return request_need(request_is_complete(exchange->receive) ? exchange->send
                                                               : exchange->receive);
}

static void advance_exchange(struct request *part, void *context)
{
    (void)part;
    struct sendrecv *exchange = context;
    if (request_watch(exchange->send, advance_exchange, exchange) ||
        request_watch(exchange->receive, advance_exchange, exchange))
        return;
    exchange->request.status = exchange->receive->status;
    if (exchange->send->status.error)
        exchange->request.status.error = exchange->send->status.error;
    request_complete(&exchange->request);
}

int message_start_exchange(const void *send_buffer, int64_t send_count, struct datatype *send_type,
                           int destination, int send_tag, void *receive_buffer,
                           int64_t receive_count, struct datatype *receive_type, int source,
                           int receive_tag, struct team *team, struct request **request)
{
    static const struct request_kind kind = {.free = free_exchange,
                                             .explain = explain_exchange,
                                             .need = need_of_exchange,
                                             .is_send = true};
    struct sendrecv *exchange = request_create(sizeof *exchange, &kind, team->owner);
    *request = &exchange->request;
    message_start_send(send_buffer, send_count, send_type, destination, send_tag, team,
                       &exchange->send);
    message_start_receive(receive_buffer, receive_count, receive_type, source, receive_tag, team,
                          &exchange->receive);
    advance_exchange(NULL, exchange);
    return MPI_SUCCESS;
}

int message_start_exchange_in_place(void *buffer, int64_t count, struct datatype *type,
                                    int destination, int send_tag, int source, int receive_tag,
                                    struct team *team, struct request **request)
{
    void *copy = NULL;
    int error = make_copy(count * type->size, &copy);
    if (error)
        return error;
    datatype_pack(type, buffer, 0, copy, count * type->size);
    message_start_exchange(copy, count * type->size, datatype_predefined(NUMBER_MPI_BYTE),
                           destination, send_tag, buffer, count, type, source, receive_tag, team,
                           request);
    ((struct sendrecv *)*request)->copy = copy;
    return MPI_SUCCESS;
}
