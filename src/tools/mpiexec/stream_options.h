/* Where the ranks' output goes, and in what form. All zeroes asks for nothing special.
 *
 * In a pattern, these stand for something, and all else stands for itself:
 *   %r  the rank                 %R  the same, with zeroes to the width of the world's size
 *   %g  its world: 0, then each spawn     %j  the same from 1
 *   %w  "3", or "1.3" in a spawn %h  the host's name     %p  the host's number, which is 0
 *   %s  "stdout" or "stderr"     %i  the rank's process id
 *   %t  seconds since the start  %T  the date and time, as from ctime()
 *   %%  a percent sign
 * Times are those of a line's first byte, or of a file's creation. */
#pragma once

#include "base/compiler.h"

struct stream_options {
    const char *prefix;   /* a pattern that starts each line; or NULL */
    const char *files[2]; /* patterns that name files for output and for errors; or NULL. Their
                             folders are made, and streams that get one name share the file */
    bool copy;            /* what goes to a file goes to mpiexec's own stream too */
    bool merge;           /* errors go where output does */
};

/* For plan.input_rank. */
enum { INPUT_NONE = -1, INPUT_ALL = -2 };
