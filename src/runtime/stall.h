/* Tells of waits that last: to Weft's mpiexec, which looks for deadlock, or else to the user. */
#pragma once

#include "message/need.h"
#include "transport/progress.h"

/* For engine.see_stall. */
void stall_see(const struct wait *wait);
