#include "tools/mpiexec/output.h"

#include "base/report.h"
#include "tools/mpiexec/burst.h"
#include "tools/mpiexec/lines.h"
#include "tools/mpiexec/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,     /* the largest page */
    BACKLOG_LIMIT = 256 << 10, /* past it, ranks wait for the reader */
    WIDE_PIPE_BYTES = 256 << 10,
    BATCH_PACKETS = 2 * WIDE_PIPE_BYTES / PIPE_BUF,
    DRAIN_READS = 256, /* more than the pipes hold, but a busy writer cannot keep a drain going */
    BETWEEN_LOOKS = 200 * MILLISECOND,
};

struct list open_streams;
int open_stream_count;
static bool failed, is_draining;

void output_open(void)
{
    sink_standard(STDOUT_FILENO);
    free(pattern_text("", NULL)); /* starts the clock of time stamps */
}

bool stream_narrow(struct stream *stream)
{
    return stream->is_narrow = fcntl(stream->watch.descriptor, F_SETPIPE_SZ, 1) > 0;
}

bool stream_widen(struct stream *stream)
{
    stream->is_narrow = fcntl(stream->watch.descriptor, F_SETPIPE_SZ, WIDE_PIPE_BYTES) < 0;
    return !stream->is_narrow;
}

void stream_close(struct stream *stream)
{
    if (stream->watch.descriptor < 0)
        return;
    list_remove(&open_streams, &stream->link);
    open_stream_count--;
    watch_close(&stream->watch);
    lines_flush(stream);
    stream->sources[0].is_closed = stream->sources[1].is_closed = true;
    if (stream == burst_stream())
        burst_try_to_end();
}

static bool has_reader(const struct stream *stream)
{
    for (size_t i = 0; i < COUNT_OF(stream->sources); i++)
        if (stream->sources[i].sink && !sink_is_broken(stream->sources[i].sink))
            return true;
    return false;
}

/* A signal can interrupt a write that waits, and stdio then drops the text. So for a program that
 * handles signals as it runs, the order of writes matters less than that they seldom wait. */
static void look_for_handlers(struct stream *stream)
{
    uint64_t routine = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF) |
                       signal_bit(SIGUSR1) | signal_bit(SIGUSR2) | signal_bit(SIGCHLD) |
                       signal_bit(SIGIO) | signal_bit(SIGURG) | signal_bit(SIGWINCH) |
                       ~(signal_bit(SIGRTMIN) - 1);
    if (!stream->program || !is_due(&stream->look_at))
        return;
    stream->look_at = clock_nanoseconds() + BETWEEN_LOOKS;
    if (process_caught_signals(stream->program) & routine)
        stream_widen(stream);
}

/* Returns what the last read() did. The reads come first, so that they outrun the writer. */
static ssize_t take_packets(struct stream *stream, int most, bool ends_burst)
{
    static char bytes[2 * WIDE_PIPE_BYTES + READ_BYTES];
    size_t lengths[BATCH_PACKETS];
    int count = 0;
    ssize_t length = 0;
    for (size_t used = 0; count < most && used + READ_BYTES <= sizeof bytes; used += length) {
        length = TEMP_FAILURE_RETRY(read(stream->watch.descriptor, bytes + used, READ_BYTES));
        if (length <= 0)
            break;
        lengths[count++] = (size_t)length;
    }
    int error = errno;
    if (ends_burst)
        burst_try_to_end();
    const char *packet = bytes;
    for (int i = 0; i < count; packet += lengths[i++])
        if (burst_strip_plug(packet, lengths[i]))
            lines_put(stream, packet, burst_strip_plug(packet, lengths[i]));
    errno = error;
    return length;
}

/* From a narrow pipe it takes one packet: the next one's own edge gives it its place. */
static void take_in(struct stream *stream, bool ends_burst)
{
    struct watch *watch = &stream->watch;
    bool was_narrow = stream->is_narrow;
    int present = INT_MAX;
    if (was_narrow && !watch->has_hung_up)
        ioctl(watch->descriptor, FIONREAD, &present); /* a program may widen its pipe */
    if (!present)
        return;
    /* With no reader left, closing gives the rank SIGPIPE, as it would get with no launcher. */
    ssize_t count =
        has_reader(stream) ? take_packets(stream, was_narrow ? 1 : BATCH_PACKETS, ends_burst) : 0;
    if (count > 0) {
        if (count < present)
            watch_again(watch);
        if (was_narrow)
            look_for_handlers(stream);
        if (stream->is_narrow && !is_draining)
            burst_count(stream);
    } else if (count == 0 || errno != EAGAIN) {
        if (count < 0 && errno != EIO) { /* which is how a terminal ends */
            char *text = text_format("mpiexec: cannot read a rank's output: %m");
            sink_put_line(sink_standard(STDERR_FILENO), text);
            free(text);
            failed = true;
        }
        stream_close(stream);
    }
}

static void stream_ready(struct watch *watch)
{
    struct stream *stream = CONTAINER_OF(watch, struct stream, watch);
    if (!stream->is_plugged)
        take_in(stream, false);
}

/* A program that writes to a terminal shows each line at once, so it gets one of its own. */
static bool open_terminal(int ends[static 2])
{
    enum { FLAGS = O_RDWR | O_NOCTTY | O_CLOEXEC };
    if ((ends[0] = posix_openpt(FLAGS)) < 0)
        return false;
    struct termios modes;
    if (unlockpt(ends[0]) || (ends[1] = ioctl(ends[0], TIOCGPTPEER, FLAGS)) < 0) {
        close(ends[0]);
        return false;
    }
    if (tcgetattr(ends[1], &modes) == 0) {
        cfmakeraw(&modes);
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

static int open_stream(struct stream *stream, bool as_terminal)
{
    int ends[2];
    bool is_pipe = !as_terminal || !open_terminal(ends);
    if (is_pipe && pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    watch_open_edges(&stream->watch, EVENTS_OUTPUT, ends[0], POLLIN, stream_ready);
    if (is_pipe && fcntl(ends[1], F_SETFL, O_DIRECT) == 0)
        stream_narrow(stream);
    list_append(&open_streams, &stream->link);
    open_stream_count++;
    return ends[1];
}

bool streams_open(struct stream streams[static 2], const struct stream_options *options,
                  bool is_alone, int ends[static 2])
{
    for (int i = 0; i < 2; i++) {
        struct stream *stream = &streams[i];
        int target = options->merge ? STDOUT_FILENO : i + 1;
        bool has_file = options->files[target - 1];
        stream->sources[0] = stream->sources[1] = (struct source){
            .origin = &stream->origin, .prefix = options->prefix, .has_no_order = true};
        if (!has_file || options->copy)
            stream->sources[0].sink = sink_standard(target);
        /* A debugger or an interpreter needs the terminal itself. */
        bool is_terminal = !has_file && isatty(target);
        ends[i] = is_terminal && is_alone && !options->prefix
                      ? fcntl(target, F_DUPFD_CLOEXEC, 0)
                      : open_stream(stream, is_terminal && i == 0);
        if (ends[i] < 0)
            return false;
    }
    return true;
}

int streams_add_files(struct stream streams[static 2], const struct stream_options *options)
{
    int error = 0;
    for (int i = 0; i < 2 && !error; i++) {
        int index = options->merge ? 0 : i;
        if (!options->files[index])
            continue;
        char *path = pattern_text(options->files[index], &streams[index].origin);
        if (!(streams[i].sources[1].sink = sink_of_file(path)))
            error = FAIL(1, "cannot write output to \"%.200s\": %m", path);
        free(path);
    }
    return error;
}

void streams_see_program(struct stream streams[static 2], pid_t program, enum printing printing,
                         uint64_t inode)
{
    struct stat pipe;
    output_drain();
    /* Or else a filter or a terminal stands between, and cuts writes where it likes. */
    bool is_own = fstat(streams->watch.descriptor, &pipe) == 0 && pipe.st_ino == inode;
    for (int i = 0; i < 2; i++) {
        struct stream *stream = &streams[i];
        stream->printing = stream->sources->prefix ? PRINTS_BLOCKS
                           : i == 1                ? PRINTS_PIECES
                           : is_own                ? printing
                                                   : PRINTS_BLOCKS;
        stream->sources[0].has_no_order = stream->sources[1].has_no_order =
            stream->printing == PRINTS_BLOCKS;
        if (stream->printing != PRINTS_BLOCKS)
            lines_flush(stream);
        stream->program = program;
    }
}

void output_drain(void)
{
    is_draining = true;
    for (int left = DRAIN_READS; left && burst_stream(); left--)
        take_in(burst_stream(), true);
    for (int left = DRAIN_READS + 3 * open_stream_count, count = 1; left > 0 && count;
         left -= count)
        count = events_dispatch(EVENTS_OUTPUT);
    is_draining = false;
}

static bool has_room(void)
{
    return sinks_backlog() < BACKLOG_LIMIT;
}

int64_t output_advance(void)
{
    if (clock_nanoseconds() >= burst_end_time() && has_room())
        take_in(burst_stream(), true);
    if (!has_room()) /* no rank is read now, so none is late with the rest of its line */
        sinks_renew_patience();
    int64_t until = sinks_advance();
    return has_room() ? smaller(until, burst_end_time()) : until;
}

void output_line(const char *text)
{
    output_drain();
    sink_put_line(sink_standard(STDERR_FILENO), text);
}

void output_note(const char *format, ...)
{
    char text[PATH_MAX] = "mpiexec: ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    output_line(text);
}

void output_fill_polls(struct pollfd polls[static OUTPUT_POLLS])
{
    sinks_fill_polls(polls);
    polls[2] = (struct pollfd){has_room() ? events_descriptor(EVENTS_OUTPUT) : -1, POLLIN, 0};
}

bool output_failed(void)
{
    return failed || sinks_failed();
}
