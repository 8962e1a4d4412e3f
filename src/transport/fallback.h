/* Telling the user, once for the job, that it does without its RDMA network. */
#pragma once

#include "transport/peer.h"

/* For a rank that has a device or a provider and could not open it, once it has published an
 * address that says so. `reasons` has a line for each transport. */
void fallback_tell_of_host(const char *reasons);

/* For a peer that `used` reaches, and no RDMA network does. */
void fallback_tell_of_peer(struct peer *peer, const struct transport *used, const char *reasons);
