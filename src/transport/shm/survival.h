/* Shared memory in a job that outlives its ranks.
 *
 * A fast box has one writer, and a record that it leaves unfinished is never seen. In the inbox
 * such a record would hold up all that follow. So there the writers take turns, under a lock that
 * the kernel frees when its holder dies, and a record counts only once the position has moved past
 * it. The next writer simply writes over whatever a dead one has left. */
#pragma once

#include "transport/shm/layout.h"

void shm_survival_open(void);
void shm_survival_close(void);

/* For an inbox that `is_guarded`. A claim that succeeds holds the lock until its commit. */
bool guarded_inbox_claim(struct shm_link *link, size_t bytes);
void guarded_inbox_commit(struct shm_link *link, size_t bytes);

/* fastbox_peek() for this process's own inbox, if that is guarded. */
const void *guarded_inbox_peek(const struct fastbox_reader *inbox, struct record *record);

void shm_watch(struct peer *peer);
void shm_drop(struct peer *peer);
/* Reports the end of a process that is known to be gone. */
void shm_report_end(struct shm_link *link);
