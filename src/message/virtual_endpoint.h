/* Virtual endpoints, by which threads on different communicators keep out of each other's way.
 *
 * While several threads call at once, the short messages of a context go to a peer in a fast box of
 * their own, and a thread that waits for them reads it. Each end has its own lock and credit, so
 * that nothing which other contexts use is written. The context says which endpoint it has.
 *
 * A TURN among the peer's ordinary active messages opens or closes an endpoint, which keeps the
 * order of the two ways. Its records bear the number of turns before them, and none is read early.
 * Any other message of such a context closes it first. */
#pragma once

#include "message/receive.h"

/* False, having sent nothing, if the message must go the ordinary way. Call it with no lock held.
 */
bool virtual_endpoint_send(struct peer *peer, const struct envelope *envelope, const void *bytes,
                           size_t length);

/* These come before a message goes the ordinary way, under the peer's lock. The second is for one
 * that might have gone by the endpoint, and counts towards opening it. */
void virtual_endpoint_close(struct peer *peer, uint64_t context);
void virtual_endpoint_pass_by(struct peer *peer, uint64_t context, bool is_short);

/* Gives a receive a moment to complete by its endpoint. The caller then waits as usual. */
void virtual_endpoint_await(struct receive *receive);

am_handler handle_turn;
void virtual_endpoints_clear(void);
