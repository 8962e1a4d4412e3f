/* The patterns of stream_options.h, which give prefixes and the names of files. */
#pragma once

#include "base/byte_queue.h"

#include <sys/types.h>

/* The stream that a pattern speaks of. */
struct stream_origin {
    int world, rank, size;
    int stream; /* STDOUT_FILENO or STDERR_FILENO */
    pid_t process;
};

/* Appends what the pattern stands for at a time on clock_nanoseconds(). %t counts from the first
 * call. */
void pattern_expand(struct byte_queue *text, const char *pattern,
                    const struct stream_origin *origin, int64_t time);

/* The same for the present, to be freed. */
char *pattern_text(const char *pattern, const struct stream_origin *origin);

/* Makes the file's folders, and opens it for appending. -1, with errno set, if it cannot. */
int pattern_open_file(const char *path, bool empties);
