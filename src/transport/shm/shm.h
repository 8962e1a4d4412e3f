/* The shared-memory transport, as the layers above see it. */
#pragma once

#include "transport/peer.h"

INTERNAL struct transport shm_transport;

/* Shorter payloads travel inside their records. Besides those, send takes up to SHM_WHOLE_PAYLOAD
 * as a parcel's `least`, but may then answer RETRY for as long as other peers compute. */
enum { SHM_INLINE_PAYLOAD = PARCEL_SURE_PAYLOAD, SHM_WHOLE_PAYLOAD = 6 << 10 };

bool shm_is_open(void);

/* Connects to a peer that has sent to this process, which takes no address. False otherwise. */
bool shm_connect_back(struct peer *peer);

/* Whether the peer has lately shared no cache with this process, so that long runs of bytes reach
 * it sooner by copy_streaming(). Learnt from the long messages sent to it. */
bool shm_peer_is_far(struct peer *peer);

/* Tells a ring's writer how far it has been read. */
void shm_report(struct ring_reader *reader);
