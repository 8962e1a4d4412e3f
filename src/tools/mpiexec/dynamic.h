/* The requests for dynamic processes; see job/dynamic.h. */
#pragma once

#include "tools/mpiexec/server.h"

void dynamic_spawn(struct connection *connection, const char *request);

void dynamic_publish_name(struct connection *connection, const char *request);
void dynamic_unpublish_name(struct connection *connection, const char *request);
void dynamic_lookup_name(struct connection *connection, const char *request);
