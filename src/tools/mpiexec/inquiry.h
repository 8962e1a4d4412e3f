/* mpiexec --report: one mpiexec asks the others of its user what their ranks are doing. */
#pragma once

#include "job/local_socket.h"
#include "tools/mpiexec/server.h"

/* How the names of this user's servers start. */
void inquiry_prefix(char prefix[static LOCAL_SOCKET_NAME_BYTES]);

/* Prints the answers, and returns an exit status. */
int inquiry_ask_all(void);

void inquiry_answer(struct connection *connection);
