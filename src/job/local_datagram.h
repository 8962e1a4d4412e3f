/* Datagram sockets between the processes of a host. They are abstract, and a number names each.
 * Any user can send to one. */
#pragma once

#include "base/compiler.h"

/* Each returns a descriptor that closes on exec, or -1 with errno set. */

/* Binds to a new number, which is never 0. */
int local_datagram_bind(uint32_t *number);

/* Fails with ECONNREFUSED if nobody has the number. `flags` may be SOCK_NONBLOCK. */
int local_datagram_connect(uint32_t number, int flags);
