/* InfiniBand and RoCE, through UCX's UCP interface. */
#pragma once

#include "transport/transport.h"

enum { UCX_NUMBER = 4 };

INTERNAL struct transport ucx_transport;

/* The longest of UCX's packed keys that a remote key holds. A peer asks for any other. Tests lower
 * it. */
INTERNAL size_t ucx_carried_key_limit;
