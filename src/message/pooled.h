/* What sends and receives share: their data's description, and their life in a pool. */
#pragma once

#include "base/copy.h"
#include "base/pool.h"
#include "message/message.h"

/* A user's buffer, seen as packed bytes. */
struct data {
    char *base;
    struct datatype *type; /* NULL if the bytes lie in one run at `base` */
    int64_t bytes;
};

ALWAYS_INLINE struct data data_of(const void *buffer, int64_t count, struct datatype *type)
{
    int64_t bytes = count * type->size;
    if (LIKELY(type->contiguous) || bytes == 0)
        return (struct data){datatype_first_byte(type, buffer), NULL, bytes};
    return (struct data){(char *)buffer, type, bytes};
}

/* Bytes past the end of the buffer are dropped. */
ALWAYS_INLINE void data_write(const struct data *data, int64_t offset, const void *packed,
                              int64_t bytes)
{
    bytes = smaller(bytes, data->bytes - offset);
    if (bytes <= 0)
        return;
    if (LIKELY(!data->type))
        copy_into_buffer(data->base + offset, packed, bytes, bytes);
    else
        datatype_unpack(data->type, data->base, offset, packed, bytes);
}

/* A pooled request keeps its handle number from one use to the next. */
ALWAYS_INLINE void pooled_request_reset(struct request *request, const struct request_kind *kind,
                                        struct object *owner)
{
    request->object.kind = OBJECT_REQUEST;
    atomic_store_explicit(&request->state, REQUEST_PENDING, memory_order_relaxed);
    request->kind = kind;
    request->owner = owner;
    request->status.error = MPI_SUCCESS;
}

ALWAYS_INLINE void pooled_request_init(struct request *request, const struct request_kind *kind,
                                       const struct team *team, const struct data *data)
{
    pooled_request_reset(request, kind, team->owner);
    if (team->owner)
        object_retain(team->owner);
    if (data->type)
        object_retain(data->type);
}

ALWAYS_INLINE void pooled_request_free(struct request *request, size_t size, struct datatype *type)
{
    struct object *owner = request->owner;
    request->object.kind = OBJECT_FREED;
    pool_give_back(request, size);
    object_release(owner);
    object_release(type);
}

/* request_complete(), inlined. */
ALWAYS_INLINE void pooled_request_complete(struct request *request)
{
    if (LIKELY(!locks_have_company() &&
               atomic_load_explicit(&request->state, memory_order_relaxed) == REQUEST_PENDING))
        atomic_store_explicit(&request->state, REQUEST_COMPLETE, memory_order_relaxed);
    else
        request_complete(request);
}

ALWAYS_INLINE void request_await(const struct request *request)
{
    if (request_is_complete(request))
        return;
    struct wait wait = {.request = request};
    do
        progress_wait(&wait);
    while (!request_is_complete(request));
}
