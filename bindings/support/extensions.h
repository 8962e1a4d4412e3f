/* What MPICH and Open MPI add to the standard or let pass, for the table's expressions. */
#pragma once

#include "support/binding.h"

int gpu_query_support(int gpu_type, int *is_supported);

/* comm_split_type(), with the ABI's own kinds of locality. */
int split_by_type(struct comm *comm, int type, int key, struct info *info, struct comm **result);

/* Open MPI lets a program cancel a persistent request that it has not started. */
static inline int cancel_leniently(struct request *request)
{
    bool is_idle = IS_OPENMPI_ABI && atomic_load(&request->state) == REQUEST_INACTIVE;
    return is_idle ? MPI_SUCCESS : request_cancel(request);
}

/* It also reduces a buffer with itself. */
static inline int reduce_local_leniently(const void *in, void *inout, int64_t count,
                                         struct datatype *type, struct op *op)
{
    if (!IS_OPENMPI_ABI || in != inout || op_check(op, type))
        return op_reduce_local(in, inout, count, type, op);
    op_apply(op, type, in, inout, inout, count);
    return MPI_SUCCESS;
}

/* Starts a call that tests or waits: MPICH's extended generalized requests advance only there. */
#define AFTER_POLLING(until, count, requests, call)                                          \
    ((IS_MPICH_ABI && UNLIKELY(atomic_load_explicit(&polled_requests, memory_order_relaxed)) \
          ? generalized_poll(until, count, requests)                                         \
          : MPI_SUCCESS)                                                                     \
         ?: (call))
#define POLLING_ONE(until, function, request, ...) \
    AFTER_POLLING(until, 1, request, function(request, __VA_ARGS__))
#define POLLING(until, function, count, requests, ...) \
    AFTER_POLLING(until, count, requests, function(count, requests, __VA_ARGS__))
