/* What the files behind network.h share. All of it is called under the network's lock. */
#pragma once

#include "transport/network/network.h"

/* Whether there is a peer to wait for. */
static inline bool dialogue_is_live(const struct dialogue *dialogue)
{
    return dialogue->is_linked && !dialogue->is_over &&
           (dialogue->is_chosen || dialogue->has_greeted);
}

/* dialogue.c */

/* Makes the record if there is none. */
struct dialogue *network_dialogue(struct network *network, struct peer_name name);
/* Has the next drive send what the dialogue owes. */
void dialogue_owe(struct dialogue *dialogue);
void network_pay_debts(struct network *network);
void network_hear_notices(struct network *network);
/* Whether the peer has all that it was sent. If that is not known, it asks for a receipt. */
bool dialogue_is_confirmed(struct dialogue *dialogue);
/* Ends it for good. */
void dialogue_cut(struct dialogue *dialogue);
/* Has heartbeats sent, and reports the peers that have long been silent. */
enum { CHECKS_PER_TIMEOUT = 16 };
void network_check(struct network *network);
void network_heed_errors(struct network *network);

/* sending.c */

enum outcome dialogue_tell(struct dialogue *dialogue, struct active_message *am);
/* Says whether none is left. */
bool dialogue_post_unsent(struct dialogue *dialogue);
bool dialogue_post(struct dialogue *dialogue, const void *head, size_t head_length,
                   const void *body, size_t body_length);

/* receiving.c */

/* Runs the handlers of what has arrived or finished, with the lock open meanwhile. */
void network_announce(struct network *network);
void packets_discard(struct list *packets);
