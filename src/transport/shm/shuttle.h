/* Shuttles: buffers that two processes hand back and forth while they exchange long payloads.
 *
 * A core owns the lines that it has just read from another, so it can write them without asking
 * (see COPY_OWNING). So whoever reads a shuttle keeps it, for its own next payload to the same
 * peer. Shuttles enter a conversation only in answer to payloads that came by the spool, and are
 * given back only with the fast box: traffic in one direction, and any beyond a peer's share, stays
 * with the spool.
 *
 * All of this is under the peer's lock. */
#pragma once

#include "transport/shm/layout.h"

/* While a longer message passes, the shuttles drop out of the caches. */
enum { LONGEST_BY_SHUTTLES = 2 * SHUTTLE_COUNT * SHM_WHOLE_PAYLOAD };

struct shuttle {
    uint8_t number;
    bool is_own;   /* lies in this process's segment, not in the peer's */
    uint16_t warm; /* bytes that were last read here */
};

void shuttles_open(void);
void shuttles_note_payload(struct shm_link *link, struct record record);

/* False if the spool is the better way. The link must have noted a payload. */
bool shuttles_take(struct shm_link *link, size_t length, struct shuttle *shuttle);

/* A process that leaves a peer's fast box sends it the set of those, and then drops all. */
uint64_t shuttles_held_of_peer(const struct shm_link *link);
void shuttles_drop_held(struct shm_link *link);
void shuttles_take_back_some(struct shm_link *link, uint64_t returned);

/* For a peer that has ended. */
void shuttles_take_back(struct shm_link *link);
