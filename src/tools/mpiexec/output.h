/* Carries the ranks' output to mpiexec's own, in whole lines.
 *
 * A line that stays unfinished, such as a prompt, is shown after a moment. Other ranks' lines then
 * wait for its end, but not for long: after that they start a new line. */
#pragma once

#include "base/list.h"
#include "tools/mpiexec/buffer.h"
#include "tools/mpiexec/events.h"

#include <poll.h>

/* One rank's standard output or error. */
struct stream {
    struct watch watch;
    struct sink *sink;
    const void *writer; /* the same in a rank's two streams */
    char tag[32];       /* starts each line */
    struct buffer held;
    int64_t held_since;
    struct link holding; /* among the streams that hold something */
};

void output_open(void);

/* Opens a stream to `target`, which is 1 or 2. Returns the descriptor that the rank is to write to,
 * or -1 with errno set. */
int stream_open(struct stream *stream, int target, const void *writer, const char *tag);

/* Takes in all that has been written so far. */
void stream_drain(struct stream *stream);
void stream_close(struct stream *stream);

/* A line of mpiexec's own, on standard error. */
PRINTF_LIKE(1, 2) void output_note(const char *format, ...);

/* Writes what it can without blocking. Returns when to call it next, at the latest. */
int64_t output_advance(void);

/* What to wait for before the next output_advance(). Unused entries are -1. */
enum { OUTPUT_POLLS = 3 };
void output_fill_polls(struct pollfd polls[static OUTPUT_POLLS]);

bool output_is_written(void);

/* Whether output was lost for some reason other than that its reader had left. */
bool output_failed(void);
