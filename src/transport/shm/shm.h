/* The shared-memory transport, as the layers above see it. */
#pragma once

#include "transport/peer.h"

INTERNAL struct transport shm_transport;

/* Short payloads travel inside their records. Send accepts a `least` of up to SHM_WHOLE_PAYLOAD,
 * but may then answer RETRY for as long as other peers compute. */
enum { SHM_INLINE_PAYLOAD = PARCEL_SURE_PAYLOAD, SHM_WHOLE_PAYLOAD = 32 << 10 };

/* Whether one copy from this shareable memory, about to be sent, beats two through shared buffers.
 */
bool shm_single_copy_pays(const void *base, size_t length);

bool shm_is_open(void);

/* Connects to a peer that has sent to this process, which takes no address. False otherwise. */
bool shm_connect_back(struct peer *peer);

/* Bracket the reading of a payload that is not inside its record. */
const char *shm_payload(struct peer *from, struct record record);
void shm_payload_read(struct peer *from, struct record record);

/* Copies out a message that came in one parcel, by any transport. If that lies in a shuttle, an
 * answer is then quick to write there. Longer answers are written while they are read, and would
 * gain nothing. */
void shm_copy_whole(struct peer *from, void *destination, const void *payload, size_t length);

/* Tells a ring's writer how far it has been read. */
void shm_report(struct ring_reader *reader);
