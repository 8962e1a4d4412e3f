/* Puts a wait into words. */
#pragma once

#include "job/stall.h"
#include "progress/progress.h"

/* For the calling thread's wait; or with NULL, for its loop of tests. `doubt` is left NULL unless
 * the wait itself is a cause for it. */
void account_of_wait(const struct wait *wait, struct account *account);
