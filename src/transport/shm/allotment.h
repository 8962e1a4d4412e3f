/* Which senders have a fast box.
 *
 * A sender claims one when it becomes busy, and gives it back when it is idle and others want it.
 * Only that sender can know that it is not in the middle of a record, and it may be computing. So a
 * reader whose inbox is busy lets newcomers claim a spare fast box for each that has fallen idle.
 */
#pragma once

#include "transport/shm/layout.h"

/* How many fast boxes a segment needs, spares included. */
unsigned allotment_fastbox_count(void);

/* The sender's side, under the peer's lock. The second is for regular calls, long apart. */
void allotment_claim_if_busy(struct shm_link *link);
void allotment_leave_if_idle(struct shm_link *link);

/* For transport.add_fastbox. */
int allotment_add(struct peer *peer, struct fastbox_writer *writer);

/* The reader's side. The first is for each record of the inbox. */
void allotment_review(const struct fastbox_reader *readers, unsigned count);
void allotment_free(struct fastbox *box);
