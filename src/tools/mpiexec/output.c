#include "tools/mpiexec/output.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    QUEUE_LIMIT = 256 << 10, /* past it, ranks wait for the reader */
    HELD_LIMIT = 4 << 20,    /* past it, a stream waits neither for its line's end nor for others */
    DRAIN_READS = 64,        /* more than a pipe holds, but a stray writer cannot keep us here */
    SHOW_UNFINISHED_AFTER = 100 * MILLISECOND,
    INTERRUPT_AFTER = 2000 * MILLISECOND,
};

struct sink {
    int descriptor;
    bool never_blocks, is_terminal, broken;
    struct buffer queue;
    const struct stream *unfinished; /* whose line lacks its end */
};

static struct sink sinks[2];
static struct sink *error_sink;
static struct list holding;
static bool failed;

void output_open(void)
{
    struct stat files[2] = {0};
    for (int i = 0; i < 2; i++) {
        fstat(i + 1, &files[i]);
        sinks[i] = (struct sink){.descriptor = i + 1,
                                 .never_blocks = S_ISREG(files[i].st_mode),
                                 .is_terminal = isatty(i + 1)};
    }
    bool same = files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;
    error_sink = same ? &sinks[0] : &sinks[1];
}

static void end_line(struct sink *sink)
{
    if (sink->unfinished)
        buffer_append(&sink->queue, "\n", 1);
    sink->unfinished = NULL;
}

/* Moves the first `count` held bytes to the sink. */
static void release(struct stream *stream, size_t count)
{
    struct sink *sink = stream->sink;
    if (!count)
        return;
    if (sink->unfinished != stream)
        end_line(sink);
    const char *end = buffer_bytes(&stream->held) + count;
    for (const char *text = buffer_bytes(&stream->held), *stop; text < end; text = stop) {
        const char *newline = *stream->tag ? memchr(text, '\n', (size_t)(end - text)) : NULL;
        stop = newline ? newline + 1 : end;
        if (!sink->unfinished)
            buffer_append(&sink->queue, stream->tag, strlen(stream->tag));
        buffer_append(&sink->queue, text, (size_t)(stop - text));
        sink->unfinished = stop[-1] == '\n' ? NULL : stream;
    }
    buffer_consume(&stream->held, count);
    stream->held_since = clock_nanoseconds();
    if (!stream->held.length)
        list_remove(&holding, &stream->holding);
}

static void release_what_is_due(struct stream *stream)
{
    size_t length = stream->held.length;
    const struct stream *other = stream->sink->unfinished;
    int64_t age = clock_nanoseconds() - stream->held_since;
    bool blocked = other && other->writer != stream->writer &&
                   (other->watch.descriptor >= 0 || other->held.length);
    if (!length || (blocked && age < INTERRUPT_AFTER && length < HELD_LIMIT))
        return;
    const char *text = buffer_bytes(&stream->held);
    const char *newline = memrchr(text, '\n', length);
    if (newline)
        release(stream, (size_t)(newline + 1 - text));
    else if (other == stream || age >= SHOW_UNFINISHED_AFTER || length >= HELD_LIMIT)
        release(stream, length);
}

/* False if there is nothing more for now. */
static bool take_in(struct stream *stream)
{
    static char bytes[READ_BYTES];
    if (stream->watch.descriptor < 0)
        return false;
    /* With no reader left, closing gives the rank SIGPIPE, as it would get with no launcher. */
    ssize_t count = stream->sink->broken ? 0 : read(stream->watch.descriptor, bytes, sizeof bytes);
    if (count > 0) {
        if (!stream->held.length) {
            list_append(&holding, &stream->holding);
            stream->held_since = clock_nanoseconds();
        }
        buffer_append(&stream->held, bytes, (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        if (count < 0 && errno != EIO) { /* which is how a terminal ends */
            output_note("cannot read a rank's output: %m");
            failed = true;
        }
        watch_close(&stream->watch);
    }
    release_what_is_due(stream);
    return count > 0;
}

static void stream_ready(struct watch *watch)
{
    take_in(CONTAINER_OF(watch, struct stream, watch));
}

/* A program that writes to a terminal shows each line at once, so it gets one of its own. */
static bool open_terminal(int model, int ends[static 2])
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
    if (ioctl(model, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

int stream_open(struct stream *stream, int target, const void *writer, const char *tag)
{
    *stream = (struct stream){.watch.descriptor = -1,
                              .sink = target == STDERR_FILENO ? error_sink : &sinks[0],
                              .writer = writer};
    snprintf(stream->tag, sizeof stream->tag, "%s", tag);
    int ends[2];
    bool wants_terminal = target == STDOUT_FILENO && stream->sink->is_terminal;
    if (!(wants_terminal && open_terminal(target, ends)) && pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    watch_open(&stream->watch, EVENTS_OUTPUT, ends[0], stream_ready);
    return ends[1];
}

void stream_drain(struct stream *stream)
{
    for (int i = 0; i < DRAIN_READS && take_in(stream); i++)
        continue;
}

void stream_close(struct stream *stream)
{
    stream_drain(stream);
    watch_close(&stream->watch);
    release(stream, stream->held.length);
}

void output_note(const char *format, ...)
{
    char text[PATH_MAX] = "mpiexec: ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    end_line(error_sink);
    buffer_append(&error_sink->queue, text, strlen(text));
    buffer_append(&error_sink->queue, "\n", 1);
}

/* The descriptor is shared with other processes, so it cannot be made nonblocking. A pipe that
 * polls as writable takes PIPE_BUF bytes at once. */
static void write_queue(struct sink *sink)
{
    struct buffer *queue = &sink->queue;
    while (queue->length && !sink->broken &&
           (sink->never_blocks || poll(&(struct pollfd){sink->descriptor, POLLOUT, 0}, 1, 0) > 0)) {
        size_t count = sink->never_blocks || queue->length < PIPE_BUF ? queue->length : PIPE_BUF;
        /* Stop at a line's end, in case another writer shares the reader. */
        const char *newline = memrchr(buffer_bytes(queue), '\n', count);
        if (newline)
            count = (size_t)(newline + 1 - buffer_bytes(queue));
        ssize_t written = write(sink->descriptor, buffer_bytes(queue), count);
        if (written >= 0) {
            buffer_consume(queue, (size_t)written);
        } else if (errno != EAGAIN && errno != EINTR) {
            sink->broken = true;
            failed |= errno != EPIPE;
            if (errno != EPIPE)
                output_note("cannot write the job's output: %s", strerror(errno));
        }
    }
    if (sink->broken)
        buffer_consume(queue, queue->length);
}

int64_t output_advance(void)
{
    for (struct link *link = holding.first, *next; link; link = next) {
        next = link->next;
        release_what_is_due(CONTAINER_OF(link, struct stream, holding));
    }
    write_queue(&sinks[0]);
    write_queue(&sinks[1]);
    return holding.first ? clock_nanoseconds() + SHOW_UNFINISHED_AFTER / 4 : NEVER;
}

void output_fill_polls(struct pollfd polls[static OUTPUT_POLLS])
{
    for (int i = 0; i < 2; i++)
        polls[i] = (struct pollfd){sinks[i].queue.length ? sinks[i].descriptor : -1, POLLOUT, 0};
    bool has_room = sinks[0].queue.length + sinks[1].queue.length < QUEUE_LIMIT;
    polls[2] = (struct pollfd){has_room ? events_descriptor(EVENTS_OUTPUT) : -1, POLLIN, 0};
}

bool output_is_written(void)
{
    return !sinks[0].queue.length && !sinks[1].queue.length;
}

bool output_failed(void)
{
    return failed;
}
