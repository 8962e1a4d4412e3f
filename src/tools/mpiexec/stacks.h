/* The stacks of many threads, named at one go. */
#pragma once

#include "base/byte_queue.h"
#include "base/words.h"

#include <sys/types.h>

/* All zeroes is none. */
struct stacks {
    struct words traces; /* "" for one that is to be taken */
    struct byte_queue request;
    int taken_count;
};

/* Adds a trace that a process gave; or with NULL, its main thread as it is now. */
void stacks_add(struct stacks *stacks, pid_t process, const char *trace);

/* Adds to `frames` a text for each, with a line for each frame, and frees the stacks. */
void stacks_name(struct stacks *stacks, struct words *frames);

/* Adds at most `most` lines to a picture. The middle of a deeper stack is left out. */
void stacks_draw(struct words *picture, const char *frames, int most);
