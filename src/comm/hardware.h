/* The parts of this host that a process is confined to, by the names that programs give. */
#pragma once

enum { HARDWARE_HOST = 0, HARDWARE_LEVELS = 8 };

/* Levels run from the whole host down to one hardware thread. A name is like "hwloc://Core". */
const char *hardware_level_name(int level);

/* Takes any letter case, with or without "hwloc://". -1 if there is no such level. */
int hardware_level_named(const char *name);

/* A number for the one part at `level` that holds all of this thread's CPUs, unique on this host;
 * MPI_UNDEFINED if they lie in several, or the host has no such level. */
int hardware_part(int level);

/* The same for each level, at the cost of one. */
void hardware_parts(int parts[static HARDWARE_LEVELS]);
