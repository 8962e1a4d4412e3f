/* The life in a pool that sends and receives share. */
#pragma once

#include "base/pool.h"
#include "datatype/buffer.h"
#include "message/message.h"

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
                                       const struct team *team, struct datatype *type)
{
    pooled_request_reset(request, kind, team->owner);
    if (team->owner)
        object_retain(team->owner);
    object_retain(type);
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
