/* A send and a receive in one call. */
#include "base/report.h"
#include "message/failure.h"
#include "message/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

int message_exchange(const void *send_buffer, int64_t send_count, struct datatype *send_type,
                     int destination, int send_tag, void *receive_buffer, int64_t receive_count,
                     struct datatype *receive_type, int source, int receive_tag, struct team *team,
                     struct status *status)
{
    struct request *send = message_start_attended_send(send_buffer, send_count, send_type,
                                                       destination, send_tag, team);
    int error = message_receive(receive_buffer, receive_count, receive_type, source, receive_tag,
                                team, status);
    int send_error = send == &request_born_complete ? MPI_SUCCESS : request_wait(&send, NULL);
    return error ? error : send_error;
}

/* Sets aside what is to be sent from a buffer that the receive will overwrite. */
static int copy_out(const void *buffer, int64_t bytes, struct datatype *type, void **copy)
{
    *copy = malloc(bytes ? bytes : 1);
    if (!*copy)
        return FAIL(MPI_ERR_NO_MEM,
                    "there is no memory for a copy of the %" PRId64 " bytes to send; exchange them "
                    "in smaller parts",
                    bytes);
    datatype_pack(type, buffer, 0, *copy, bytes);
    return MPI_SUCCESS;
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
    int error = copy_out(buffer, buffer_bytes(flat), type, &copy);
    if (!error)
        error = message_exchange(copy, buffer_bytes(flat), datatype_predefined(NUMBER_MPI_BYTE),
                                 destination, send_tag, buffer, count, type, source, receive_tag,
                                 team, status);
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
    int error = copy_out(buffer, count * type->size, type, &copy);
    if (error)
        return error;
    message_start_exchange(copy, count * type->size, datatype_predefined(NUMBER_MPI_BYTE),
                           destination, send_tag, buffer, count, type, source, receive_tag, team,
                           request);
    ((struct sendrecv *)*request)->copy = copy;
    return MPI_SUCCESS;
}
