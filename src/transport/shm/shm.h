/* The shared-memory transport, as the layers above see it. */
#pragma once

#include "transport/peer.h"

INTERNAL struct transport shm_transport;

bool shm_is_open(void);

/* Connects to a peer that has sent to this process, which takes no address. False otherwise. */
bool shm_connect_back(struct peer *peer);

/* Tells a ring's writer how far it has been read. */
void shm_report(struct ring_reader *reader);
