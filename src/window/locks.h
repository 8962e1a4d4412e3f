/* The lock on each target. A process that has the target's control mapped takes its own ticket; for
 * any other the target takes one as a proxy, from the same lock, so all are served in order. */
#pragma once

#include "window/remote.h"

void target_lock(struct window *window, int rank, bool exclusive);

/* Returns once the target has let go; the operations must be complete, or be orders to a proxy. */
void target_unlock(struct window *window, int rank, bool exclusive);

/* Shared locks on every target. */
void targets_lock_all(struct window *window);
void targets_unlock_all(struct window *window);

/* The target's side, under the polling lock. */
void proxy_lock(struct remote *remote, const struct rma_header *order);
void proxy_unlock(struct remote *remote);
void proxies_admit(void);
void proxies_forget(const struct window *window);
