/* The commonest sends and receives start here, inline in the bindings, since a call would cost as
 * much as their work. What they cannot do goes the general way. */
#pragma once

#include "message/protocol.h"
#include "message/receive.h"

ALWAYS_INLINE int direct_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                              int tag, struct team *team)
{
    return LIKELY(protocol_send_one_line(buffer, count, type, rank, tag, team))
               ? MPI_SUCCESS
               : send_slowly(buffer, count, type, rank, tag, team);
}

ALWAYS_INLINE int direct_start_send(const void *buffer, int64_t count, struct datatype *type,
                                    int rank, int tag, struct team *team, struct request **request)
{
    *request = LIKELY(protocol_send_one_line(buffer, count, type, rank, tag, team))
                   ? &request_born_complete
                   : send_start_slowly(buffer, count, type, rank, tag, team);
    return MPI_SUCCESS;
}

ALWAYS_INLINE bool is_counted(const struct object *owner)
{
    return owner && owner->destroy;
}

ALWAYS_INLINE bool try_to_post(void *buffer, int64_t count, const struct datatype *type, int rank,
                               int tag, const struct team *team, struct request **request)
{
    struct matcher *matcher = team->matcher;
    struct object *owner = team->owner;
    if (UNLIKELY(!type->contiguous || rank == MPI_PROC_NULL || queue_first(&matcher->messages) ||
                 !receive_pool.shards->free))
        return false;
    struct receive *receive = pool_take_from(receive_pool.shards, sizeof *receive);
    pooled_request_reset(&receive->request, &receive_kind, owner);
    if (is_counted(owner))
        biased_count_add(&owner->references, 1);
    receive->buffer = buffer_of_bytes(datatype_first_byte(type, buffer), count * type->size);
    receive->team = team;
    receive->is_queued = true;
    receive->is_blocking = false;
    receive->entry.source = rank;
    receive->entry.tag = tag;
    queue_append(&matcher->receives, &receive->entry);
    *request = &receive->request;
    return true;
}

ALWAYS_INLINE int direct_start_receive(void *buffer, int64_t count, struct datatype *type, int rank,
                                       int tag, struct team *team, struct request **request)
{
    if (LIKELY(biased_try())) {
        bool posted = try_to_post(buffer, count, type, rank, tag, team, request);
        biased_end();
        if (LIKELY(posted))
            return MPI_SUCCESS;
    }
    *request = receive_start_slowly(buffer, count, type, rank, tag, team);
    return MPI_SUCCESS;
}
