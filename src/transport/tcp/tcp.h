/* The transport for any IP network. */
#pragma once

#include "transport/transport.h"

INTERNAL struct transport tcp_transport;
