/* Open MPI's rank files: "rank 0=HOST slot=1:0-3" on each line. */
#pragma once

#include "tools/mpiexec/hosts.h"

/* These add a host of one slot for each rank, in order, with its processors as the list. They fail
 * with an explanation. With `physical`, a slot is the kernel's number of a processor. */
int rank_file_parse(struct hosts *hosts, const char *text, size_t length, const char *source,
                    bool physical);
int rank_file_read(struct hosts *hosts, const char *path, bool physical);
