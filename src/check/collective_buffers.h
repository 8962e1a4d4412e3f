#pragma once

#include "collective/operation.h"
#include "comm/comm.h"

/* Calls check_buffer() for each buffer that matters on this rank. */
void collective_list_buffers(const struct comm *comm, const struct operation *operation,
                             bool is_persistent);
