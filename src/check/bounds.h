/* Whether the program has the memory that it names. */
#pragma once

#include "check/site.h"
#include "collective/operation.h"

/* Each reports a fault of the call at `site`, and then returns false. */
bool bounds_check(struct buffer data, const struct site *site);

/* For memory that passed before, when MPI's use of it ends in the current call. */
bool bounds_check_still_there(struct buffer data, const struct site *site);

void bounds_open(void);
