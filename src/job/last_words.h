/* What a rank says when it crashes or aborts: the cause and its stack. Weft's mpiexec shows those
 * of the first rank. Under other launchers the first rank of each host prints its own. */
#pragma once

#include "base/compiler.h"

/* Sets handlers for the signals of a crash, where the program has none; and for SIGTERM, if a
 * launcher may send it, so that an unfinished line of output is not lost. */
void last_words_prepare(bool has_launcher);

/* For an abort, whose cause has been printed. Stops in a debugger first. */
void last_words_of_abort(int status);
