/* Networks with the Portals 4 interface, such as BXI. */
#pragma once

#include "transport/transport.h"

enum { PORTALS4_NUMBER = 5 };

INTERNAL struct transport portals4_transport;
