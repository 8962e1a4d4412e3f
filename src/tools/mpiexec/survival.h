/* The ranks that a job outlives, with --with-ft. */
#pragma once

#include "tools/mpiexec/world.h"

#define NO_SURVIVORS "no rank has survived"

/* Whether a rank that is lost now leaves the others running. */
bool survival_applies(void);

/* "was killed by ...", to be freed. `ending` is from waitpid(). */
char *survival_describe(int ending);

/* Says that the rank is lost, unless that has been said. */
void survival_lose(struct rank *rank, int ending, const char *how);

/* Fails the job if every rank was lost. */
void survival_close(void);
