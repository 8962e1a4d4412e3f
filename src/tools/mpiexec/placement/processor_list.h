/* Processors, as launchers' options name them. */
#pragma once

#include "hardware/topology.h"

/* Adds the processors that an item names, or fails with an explanation:
 *   "#0-3,8"             the kernel's numbers
 *   "0-3,8"              `cpus`, which are cores or hardware threads, counted over the topology
 *   "1:0-3", "1:*"       a socket, and cores counted within it; or "1:2:0" for a core's thread
 * with ";" between several of the last two kinds. */
int processor_item_parse(const char *item, const struct topology *topology, enum level cpus,
                         struct processors *mask);
