/* The call that this thread is in, between check_enter() and check_leave(). */
#pragma once

#include "check/site.h"

const struct site *call_site(void);

/* For MPI_Finalize: no other thread may be in a call. */
void call_check_alone(void);
