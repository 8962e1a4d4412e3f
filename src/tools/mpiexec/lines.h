/* Guesses what the end of each write means for its line, and hands it to the stream's sinks. */
#pragma once

#include "tools/mpiexec/output.h"

void lines_put(struct stream *stream, const char *bytes, size_t count);

/* Hands over what has been kept back. */
void lines_flush(struct stream *stream);
