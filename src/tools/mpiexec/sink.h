/* Where output ends up: one of mpiexec's own streams, or a file. Pieces from many sources go out in
 * the order in which they came, with one exception. The rest of a line may pass other sources'
 * pieces that came between, if those are whole lines too. They wait for it, but not for long. */
#pragma once

#include "base/list.h"
#include "tools/mpiexec/pattern.h"

#include <poll.h>

/* One stream's way into one sink. It stays where it is. */
struct source {
    struct sink *sink;
    const struct stream_origin *origin;
    const char *prefix; /* a pattern that starts each line; or NULL */
    bool has_no_order;  /* the program cannot have meant its pieces to stand between others' */
    bool is_closed;
    uint64_t line_start; /* its pieces from this serial number on belong to its latest line */
    size_t whole_count;  /* its pieces that wait, and whose lines are whole */
};

enum piece_end {
    PIECE_ENDS_LINE,
    PIECE_GOES_ON, /* the rest of its line may follow at once */
    PIECE_STANDS,  /* the program has stopped in mid-line, or writes no lines */
};

/* For 1 or 2. They are the same sink if they are the same file. */
struct sink *sink_standard(int descriptor);

/* The first call for a file empties it. NULL, with errno set, if it cannot be written. */
struct sink *sink_of_file(const char *path);

bool sink_is_broken(const struct sink *sink);

void sink_put(struct source *source, const char *bytes, size_t count, enum piece_end end);

/* Puts a text on a line of its own, after all that has come. */
void sink_put_line(struct sink *sink, const char *text);

/* Writes what it can without blocking. Returns when to call it next, at the latest. */
int64_t sinks_advance(void);
/* The wait for the end of an unfinished line starts anew. */
void sinks_renew_patience(void);

/* What to wait for before that. Unused entries are -1. */
void sinks_fill_polls(struct pollfd polls[static 2]);

/* The bytes that slow readers have yet to take. */
size_t sinks_backlog(void);
bool sinks_are_written(void);

/* Whether output was lost for some reason other than that its reader had left. */
bool sinks_failed(void);
