/* Point-to-point messages within a team. Arguments are already checked: a rank is in the team, or
 * MPI_PROC_NULL, or in a receive MPI_ANY_SOURCE. The core's own callers may use any tag but
 * MPI_ANY_TAG. A request keeps its datatype and the team's owner alive. */
#pragma once

#include "datatype/datatype.h"
#include "message/request.h"
#include "message/team.h"

/* Registers the handlers. Call it before transports_open(). */
void messages_open(void);

/* Waits until every send that was freed while pending has left. Such receives get what has come. */
int messages_flush(void);

/* Frees the pools, after transports_close(). */
void messages_close(void);

int message_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                 struct team *team);
int message_synchronous_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                             int tag, struct team *team);
int message_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                    struct team *team, struct status *status);

/* These may be called from deferred work. */
int message_start_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                       struct team *team, struct request **request);
int message_start_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                   int rank, int tag, struct team *team, struct request **request);
int message_start_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                          struct team *team, struct request **request);

/* Persistent requests, which are inactive until request_start(). */
int message_prepare_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                         int tag, struct team *team, struct request **request);
int message_prepare_synchronous_send(const void *buffer, int64_t count, struct datatype *type,
                                     int rank, int tag, struct team *team,
                                     struct request **request);
int message_prepare_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                            struct team *team, struct request **request);

/* For the core's own callers that will poll until the send ends, as a blocking collective does: it
 * makes no provision for a sender that goes off to compute, and so costs less. */
struct request *message_start_attended_send(const void *buffer, int64_t count,
                                            struct datatype *type, int rank, int tag,
                                            struct team *team);

/* A synchronous send that ends as cancelled if it is unmatched while its receiver refuses. */
struct request *message_start_refusable_send(const void *buffer, int64_t count,
                                             struct datatype *type, int rank, int tag,
                                             struct team *team);

/* Begins or ends refusing. No other thread may receive meanwhile. */
void messages_refuse(bool refuses);

int message_exchange(const void *send_buffer, int64_t send_count, struct datatype *send_type,
                     int destination, int send_tag, void *receive_buffer, int64_t receive_count,
                     struct datatype *receive_type, int source, int receive_tag, struct team *team,
                     struct status *status);

int message_exchange_in_place(void *buffer, int64_t count, struct datatype *type, int destination,
                              int send_tag, int source, int receive_tag, struct team *team,
                              struct status *status);
int message_start_exchange(const void *send_buffer, int64_t send_count, struct datatype *send_type,
                           int destination, int send_tag, void *receive_buffer,
                           int64_t receive_count, struct datatype *receive_type, int source,
                           int receive_tag, struct team *team, struct request **request);
int message_start_exchange_in_place(void *buffer, int64_t count, struct datatype *type,
                                    int destination, int send_tag, int source, int receive_tag,
                                    struct team *team, struct request **request);

/* A message that a matched probe took out of its queue. It starts with an object. */
struct message;

int message_probe(int rank, int tag, struct team *team, struct status *status);
int message_try_probe(int rank, int tag, struct team *team, int *flag, struct status *status);
int message_claim(int rank, int tag, struct team *team, struct message **message,
                  struct status *status);
int message_try_claim(int rank, int tag, struct team *team, int *flag, struct message **message,
                      struct status *status);
int message_receive_claimed(void *buffer, int64_t count, struct datatype *type,
                            struct message **message, struct status *status);
int message_start_receive_claimed(void *buffer, int64_t count, struct datatype *type,
                                  struct message **message, struct request **request);
