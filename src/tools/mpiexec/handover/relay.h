/* Prefixes and files for the output of ranks that another launcher starts. */
#pragma once

#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/stream_options.h"

/* In mpiexec, before the hand-over. A file that all ranks share becomes the launcher's own stream,
 * and is taken out of the options. Those of each host's ranks are emptied. */
int relay_prepare(struct stream_options *streams, const struct hosts *hosts);

/* In a rank, before exec. If lines must be changed or copied, only a child returns, and this
 * process stays to do that and to end as the child does.
 *
 * Both fail with an explanation and an exit status. */
int relay_start(const struct stream_options *streams, int rank, int size);
