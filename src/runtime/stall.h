/* Tells of waits that last: to Weft's mpiexec, which looks for deadlock, or else to the user. */
#pragma once

#include "message/need.h"
#include "progress/progress.h"

/* For endpoint.see_stall. `wait` is NULL for a test that found nothing. Returns after how many more
 * of those to call it: many if they come fast, since it reads the clock. */
unsigned stall_see(const struct wait *wait);
