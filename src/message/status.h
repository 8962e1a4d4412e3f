/* What a finished operation reports. The layout is the standard ABI's MPI_Status. Wherever the core
 * takes a status, NULL means that it is ignored. `error` is set only by calls that finish several
 * requests, and only when they answer MPI_ERR_IN_STATUS. */
#pragma once

#include "base/compiler.h"
#include "standard.h"

struct __attribute__((packed, aligned(4))) status {
    int source, tag, error;
    int cancelled;
    int64_t bytes;
    int64_t unused;
};

static inline void status_set(struct status *status, int source, int tag, int64_t bytes)
{
    if (!status)
        return;
    status->source = source;
    status->tag = tag;
    status->cancelled = false;
    status->bytes = bytes;
}
