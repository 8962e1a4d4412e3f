/* The shared-memory transport. */
#pragma once

#include "transport/peer.h"

INTERNAL struct transport shm_transport;

bool shm_is_open(void);

/* Connects to a peer that has sent to this process, which takes no address. False otherwise. */
bool shm_connect_back(struct peer *peer);
