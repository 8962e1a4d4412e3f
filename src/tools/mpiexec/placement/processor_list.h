/* Sets of processors, written as text. */
#pragma once

#include "tools/mpiexec/placement/topology.h"

/* Reads "N" or "N-M" and steps over it. Neither passes PROCESSOR_LIMIT. */
bool range_take(const char **text, int *first, int *last);

/* Adds the numbers of a list such as "0-3,8" or "0+2". False if it is malformed. */
bool processor_list_parse(const char *text, struct processors *mask);

/* To be freed. */
char *processor_list_format(const struct processors *mask);

/* Adds the processors that an item names, or fails with an explanation:
 *   "#0-3,8"             the kernel's numbers
 *   "0-3,8"              `cpus`, which are cores or hardware threads, counted over the topology
 *   "1:0-3", "1:*"       a socket, and cores counted within it; or "1:2:0" for a core's thread
 * with ";" between several of the last two kinds. */
int processor_item_parse(const char *item, const struct topology *topology, enum level cpus,
                         struct processors *mask);
