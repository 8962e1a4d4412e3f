/* Sockets between the processes of one user on one host. They are abstract, so no file names them.
 */
#pragma once

#include "base/compiler.h"

#include <sys/socket.h>

enum { LOCAL_SOCKET_NAME_BYTES = 32 };

/* What the kernel's name for each has before the name that is used here. */
#define LOCAL_SOCKET_PREFIX "weft-"

/* Each returns a descriptor that closes on exec, or -1 with errno set. */

/* Listens under a new name that starts with `prefix`. Accepting never blocks. */
int local_socket_listen(const char *prefix, char name[static LOCAL_SOCKET_NAME_BYTES]);

/* Both fail with EACCES if the other end is another user's. */
int local_socket_connect(const char *name);
int local_socket_accept(int listener, pid_t *process);

/* The same for callers that prove themselves in another way. */
int local_socket_connect_any(const char *name);
int local_socket_accept_any(int listener, struct ucred *other);

/* As send() and a recv() that does not wait, with one descriptor beside the bytes. If none came, it
 * is -1. */
ssize_t local_socket_send(int socket, const void *bytes, size_t length, int descriptor);
ssize_t local_socket_receive(int socket, void *bytes, size_t capacity, int *descriptor);

/* Bytes that nobody can guess. */
void random_fill(void *bytes, size_t length);
