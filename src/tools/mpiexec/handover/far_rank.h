/* A job that is handed over starts each rank as "mpiexec --as-rank PROGRAM...". That takes the
 * rank's processors on its own host, sets up its output and becomes the program. */
#pragma once

#include "tools/mpiexec/placement/placement.h"

#define FAR_RANK_OPTION "--as-rank"
#define FAR_RANK_VARIABLE "WEFT_JOB_PLACEMENT"

/* Sets the variable that tells it how, or fails with an explanation. */
int far_rank_prepare(struct placement *placement, const struct plan *plan, bool by_pmix);

/* It returns only if it fails, with an explanation and an exit status. */
int far_rank_run(char **arguments);
