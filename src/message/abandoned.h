/* Requests that the program has freed while they were pending. */
#pragma once

#include "message/request.h"

/* Frees the request once it is complete. False, having done nothing, if it is complete now. */
bool request_abandon(struct request *request);

/* Waits for the sends and receives of one communicator. */
int abandoned_await(const struct object *owner);
