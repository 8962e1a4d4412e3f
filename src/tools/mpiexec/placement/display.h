/* Shows a placement to a person. */
#pragma once

#include "tools/mpiexec/placement/placement.h"

/* Prints a table on standard output, or fails with an explanation. */
int display_map(struct placement *placement, const struct plan *plan);

/* Prints a line on standard error. `host` is NULL in a job of one host; `share`, or empty. */
void display_binding(int rank, const char *host, const struct processors *share);
