/* How this process was started, as MPI_INFO_ENV tells it. */
#pragma once

#include "object/info.h"

/* With no `argv`, the command line comes from the kernel. */
void environment_describe(struct info *info, int argc, char **argv);
