/* Collectives whose buffers may be on a device, on any of the ranks. */
#pragma once

#include "collective/operation.h"
#include "comm/collectives.h"
#include "device/presence.h"

/* From this size on, ranks ask each other whether any has a buffer on a device. */
enum { DEVICE_VOTE_BYTES = 256 << 10 };

/* Whether to call comm_perform_anywhere(). A type that does not matter here is NULL. */
ALWAYS_INLINE bool may_involve_device(const struct operation *operation)
{
    const struct buffer *data = &operation->send.data;
    return driver_was_found() || (data->type && buffer_bytes(*data) >= DEVICE_VOTE_BYTES);
}

/* Runs or starts an operation that is not empty. */
int comm_perform_anywhere(struct comm *comm, const struct operation *operation, struct form form);
