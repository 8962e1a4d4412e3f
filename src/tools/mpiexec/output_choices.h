/* Turns the spellings of Open MPI, MPICH and Intel MPI into options for the ranks' streams. */
#pragma once

#include "tools/mpiexec/choices.h"
#include "tools/mpiexec/stream_options.h"

/* The patterns point into `choices` and `texts`. Fails with an explanation. */
int output_choices_read(struct stream_options *streams, const struct choices *choices,
                        struct words *texts);
