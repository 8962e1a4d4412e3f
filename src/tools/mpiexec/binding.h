/* Which processors each rank gets, of those that mpiexec may use. */
#pragma once

#include "tools/mpiexec/plan.h"

#include <sched.h>

/* Sets `*shares` to a mask for each rank, to be freed, or to NULL if ranks are not to be bound. If
 * it cannot, it explains and returns an exit status. */
int binding_divide(enum binding binding, int size, cpu_set_t **shares);

void binding_report(const char *rank_name, const cpu_set_t *share);

/* In a rank's own process, before exec: keeps it to the processors that the plan gives it. */
void binding_apply(const struct plan *plan, int rank);
