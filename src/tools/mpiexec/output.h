/* Carries the ranks' output to its sinks, in the order in which it was written.
 *
 * A stream is a pipe that holds one packet, so a rank's second write waits until its first has been
 * read. The order in which pipes become readable is then the order of all writes, and a barrier
 * between two ranks' writes shows in the result at no cost to the barrier. */
#pragma once

#include "job/printing.h"
#include "tools/mpiexec/events.h"
#include "tools/mpiexec/sink.h"
#include "tools/mpiexec/stream_options.h"

/* One rank's standard output or error. */
struct stream {
    struct watch watch;
    struct stream_origin origin;
    struct source sources[2]; /* into mpiexec's own stream and into a file, where each has a sink */
    enum printing printing;
    bool is_narrow;  /* it holds one packet */
    bool is_plugged; /* see burst.h */
    pid_t program;   /* the MPI program that writes to it, or 0 */
    int64_t look_at; /* that program's handlers */
    struct link link;
    struct byte_queue tail; /* of a block that was cut in mid-line */
};

/* Those to which some process may still write. */
INTERNAL struct list open_streams;
INTERNAL int open_stream_count;

void output_open(void);

/* Opens a rank's two streams, whose origins are filled in, and gives the descriptors that it is to
 * write to. A rank that is alone may have mpiexec's terminal. False, with errno set, if it
 * cannot. */
bool streams_open(struct stream streams[static 2], const struct stream_options *options,
                  bool is_alone, int ends[static 2]);

/* Adds the files that the options name. Fails with an explanation. */
int streams_add_files(struct stream streams[static 2], const struct stream_options *options);

/* Takes what a rank's MPI program says of its standard output, which is the file `inode`. */
void streams_see_program(struct stream streams[static 2], pid_t program, enum printing printing,
                         uint64_t inode);

/* Takes in all that has been written so far. */
void output_drain(void);

/* Each is false if the pipe stays as it was. */
bool stream_narrow(struct stream *stream);
bool stream_widen(struct stream *stream);

void stream_close(struct stream *stream);

/* A line on standard error, after all that has been written; and one that is mpiexec's own. */
void output_line(const char *text);
PRINTF_LIKE(1, 2) void output_note(const char *format, ...);

/* Writes what it can without blocking. Returns when to call it next, at the latest. */
int64_t output_advance(void);

/* What to wait for before that. The last entry is for EVENTS_OUTPUT. */
enum { OUTPUT_POLLS = 3 };
void output_fill_polls(struct pollfd polls[static OUTPUT_POLLS]);

/* Whether output was lost for some reason other than that its reader had left. */
bool output_failed(void);
