/* Ports: where the leader of one job calls the leader of another.
 *
 * A name is "weft:SOCKET:KEYS", and then ",ADDRESS/NUMBER" for each way in from other hosts. The
 * keys are two secrets. The caller shows the first, and the port answers with the second, so
 * neither tells a stranger anything. The caller then confirms that it has not given up. */
#pragma once

#include "job/dynamic.h"
#include "object/info.h"

/* With `from_other_hosts` it listens on the network too. `info` may ask for that as well. */
int port_open(struct info *info, bool from_other_hosts, char name[static JOB_PORT_BYTES]);
int port_close(const char *name);

/* Each gives a socket to the other leader, to be closed. */
int port_accept(const char *name, int64_t deadline, int *socket);
int port_call(const char *name, int64_t deadline, int *socket);
