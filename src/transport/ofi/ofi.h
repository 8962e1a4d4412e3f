/* The transport for RDMA networks, through libfabric. */
#pragma once

#include "transport/transport.h"

enum { OFI_NUMBER = 3 };

INTERNAL struct transport ofi_transport;
