/* A process's way to itself. It needs no opening or polling: active messages travel as deferred
 * work. */
#pragma once

#include "transport/transport.h"

INTERNAL struct transport self_transport;
