/* Sending without a copy: the user's pages are lent to a socket through a pipe. The socket reads
 * them for as long as they are in transit, so this suits only bytes that stay unchanged until the
 * peer has them, as a get's do.
 *
 * Pipes count against a quota for each user, so a process has one. A socket keeps it while it holds
 * pages that the socket has not taken, and others copy meanwhile. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

/* Like a send() that does not wait. After a short one, the socket's next bytes must be the rest of
 * these, and come through here. Calls for one socket must not overlap. */
ssize_t lend_or_send(int socket, const uint8_t *bytes, size_t length);

/* Drops what is on its way to a socket that is about to be closed. */
void lending_forget(int socket);
void lending_close(void);
