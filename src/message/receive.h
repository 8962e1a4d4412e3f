/* Receives, and messages that have arrived before theirs. */
#pragma once

#include "message/matcher.h"
#include "message/pooled.h"
#include "message/wire.h"

struct receive {
    struct request request;
    struct buffer buffer; /* from buffer_flat() */
    const struct team *team;
    int64_t sent_bytes;
    bool is_queued;   /* under the matcher's lock */
    bool is_blocking; /* its caller does nothing but wait for it */
    struct queue_entry entry;
};

_Static_assert(sizeof(struct receive) + sizeof(struct pool_trailer) <= 4 * CACHE_LINE,
               "deep queues of receives must stay in the cache");

struct message {
    struct object object;
    const struct team *team; /* once a matched probe has claimed it, and retained the owner */
    struct peer *from;
    int64_t bytes;
    struct arrival *arrival; /* NULL if it came whole */
    int pool;                /* that it came from, if any */
    struct queue_entry entry;
    char held[]; /* the bytes that came unasked */
};

INTERNAL struct pool receive_pool;
INTERNAL const struct request_kind receive_kind;

/* Notes whose message the receive has matched. */
ALWAYS_INLINE void receive_note_match(struct receive *receive, int source, int tag, int64_t bytes)
{
    int64_t capacity = buffer_bytes(receive->buffer);
    status_set(&receive->request.status, source, tag, smaller(bytes, capacity));
    if (UNLIKELY(bytes > capacity)) {
        receive->request.status.error = MPI_ERR_TRUNCATE;
        receive->sent_bytes = bytes;
    }
}

/* Bytes past the end of the buffer are dropped. */
ALWAYS_INLINE void receive_write(const struct receive *receive, int64_t offset, const void *packed,
                                 int64_t bytes, enum copy_hint hint)
{
    bytes = smaller(bytes, buffer_bytes(receive->buffer) - offset);
    if (bytes > 0)
        buffer_write(receive->buffer, offset, packed, bytes, hint);
}

/* Takes the receive that a message matches out of the queue, under the matcher's lock. */
ALWAYS_INLINE struct receive *receive_take(struct matcher *matcher, const struct envelope *envelope)
{
    struct queue_entry *entry =
        queue_find_receive(&matcher->receives, envelope->source, envelope->tag);
    if (!entry || UNLIKELY(matcher->has_failed))
        return NULL;
    queue_remove(&matcher->receives, entry);
    struct receive *receive = CONTAINER_OF(entry, struct receive, entry);
    receive->is_queued = false;
    return receive;
}

/* message_start_receive() and message_receive() for any arguments. */
struct request *receive_start_slowly(void *buffer, int64_t count, struct datatype *type, int rank,
                                     int tag, struct team *team);
int receive_slowly(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                   struct team *team, struct status *status);

/* Finishes the first requests for as long as they are plain receives that succeed with little or no
 * waiting, and returns how many. */
int receives_finish_directly(int count, struct request **requests, struct status *statuses);

/* Queues a message that no receive wanted, under the matcher's lock, with room for `held_bytes`. */
struct message *unexpected_add(struct matcher *matcher, struct peer *from,
                               const struct envelope *envelope, int64_t bytes, int64_t held_bytes);
void unexpected_free(struct message *message);
void unexpected_clear_pools(void);

/* Gives a message that has left its queue to a receive, with no lock held, and frees it. */
void unexpected_deliver(struct message *message, struct receive *receive);

/* The same for the part of a message that has an arrival. */
void arrival_adopt(struct message *message, struct receive *receive);
void arrivals_clear(void);
