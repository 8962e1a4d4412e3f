/* The processors of each rank on one host. */
#pragma once

#include "tools/mpiexec/placement/rules.h"

/* What the rules leave of the host. It is to be freed, also after a failure. */
int shares_usable(const struct rules *rules, const struct topology *host, struct topology *usable);

/* Fills in `count` zeroed masks, in the order of the ranks; that of an unbound rank stays empty.
 * Fails with an explanation. */
int shares_divide(const struct rules *rules, const struct topology *host, int count,
                  struct processors *shares);
