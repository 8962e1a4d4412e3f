/* The beginning and the end of a job that outlives its ranks. */
#pragma once

#include <stdbool.h>

/* Any job calls these, before and after transports_open(). */
void survival_prepare(void);
void survival_begin(void);

/* Returns when every rank of the job has called it, or is lost. Only the first call waits. */
int survival_conclude(void);
bool survival_has_concluded(void);
