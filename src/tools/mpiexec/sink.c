#include "tools/mpiexec/sink.h"

#include "base/clock.h"
#include "tools/mpiexec/events.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past either, pieces wait no longer for the end of another source's line. */
enum { WAITING_BYTES = 64 << 20, PATIENCE = 2000 * MILLISECOND };

struct output_piece {
    struct link link;
    struct source *source;
    uint64_t serial;
    int64_t time;
    enum piece_end end;
    bool is_whole; /* the end of its line has come */
    size_t length;
    char bytes[];
};

struct sink {
    int descriptor;
    dev_t device;
    ino_t inode;
    bool never_blocks, is_broken, is_busy;
    struct link all, busy;
    struct list waiting;
    size_t waiting_bytes;
    struct byte_queue queue;         /* in its final order */
    const struct source *unfinished; /* whose line lacks its end */
    bool expects_more;               /* of that line */
};

static struct list all_sinks, busy_sinks;
static struct sink *standard[2];
static bool failed;
static int64_t patient_since;

static struct sink *find(const struct stat *file)
{
    LIST_FOR_EACH (link, &all_sinks) {
        struct sink *sink = CONTAINER_OF(link, struct sink, all);
        if (sink->device == file->st_dev && sink->inode == file->st_ino)
            return sink;
    }
    return NULL;
}

static struct sink *sink_of(int descriptor)
{
    struct stat file = {.st_ino = (ino_t)descriptor};
    fstat(descriptor, &file);
    struct sink *sink = find(&file);
    if (sink)
        return sink;
    sink = allocate(1, sizeof *sink);
    *sink = (struct sink){descriptor, file.st_dev, file.st_ino,
                          .never_blocks = S_ISREG(file.st_mode) ||
                                          (S_ISCHR(file.st_mode) && !isatty(descriptor))};
    list_append(&all_sinks, &sink->all);
    return sink;
}

struct sink *sink_standard(int descriptor)
{
    if (!standard[0]) {
        standard[0] = sink_of(STDOUT_FILENO);
        standard[1] = sink_of(STDERR_FILENO);
    }
    return standard[descriptor - 1];
}

struct sink *sink_of_file(const char *path)
{
    struct stat file;
    struct sink *known = stat(path, &file) ? NULL : find(&file);
    int descriptor = known ? -1 : pattern_open_file(path, true);
    return descriptor < 0 ? known : sink_of(descriptor);
}

bool sink_is_broken(const struct sink *sink)
{
    return sink->is_broken;
}

static void make_busy(struct sink *sink)
{
    if (!sink->is_busy)
        list_append(&busy_sinks, &sink->busy);
    sink->is_busy = true;
}

static struct output_piece *piece_at(struct link *link)
{
    return CONTAINER_OF(link, struct output_piece, link);
}

static void start_line(struct sink *sink)
{
    if (sink->unfinished)
        byte_queue_append(&sink->queue, "\n", 1);
    sink->unfinished = NULL;
}

static void pass_on(struct sink *sink, struct output_piece *piece)
{
    struct source *source = piece->source;
    if (source->prefix && sink->unfinished != source)
        start_line(sink);
    const char *end = piece->bytes + piece->length;
    for (const char *text = piece->bytes, *stop; text < end; text = stop) {
        const char *newline = source->prefix ? memchr(text, '\n', (size_t)(end - text)) : NULL;
        stop = newline ? newline + 1 : end;
        if (source->prefix && !sink->unfinished)
            pattern_expand(&sink->queue, source->prefix, source->origin, piece->time);
        byte_queue_append(&sink->queue, text, (size_t)(stop - text));
        sink->unfinished = stop[-1] == '\n' ? NULL : source;
    }
    sink->expects_more = sink->unfinished && piece->end == PIECE_GOES_ON;
    source->whole_count -= piece->is_whole;
    sink->waiting_bytes -= sizeof *piece + piece->length;
    list_remove(&sink->waiting, &piece->link);
    free(piece);
}

/* The next piece of the unfinished line, if it may pass those before it. */
static struct output_piece *rest_of_line(const struct sink *sink)
{
    if (!sink->unfinished->whole_count)
        return NULL;
    LIST_FOR_EACH (link, &sink->waiting) {
        struct output_piece *piece = piece_at(link);
        if (!piece->is_whole && !piece->source->has_no_order)
            break;
        if (piece->source == sink->unfinished)
            return piece;
    }
    return NULL;
}

static bool are_of_one_rank(const struct source *first, const struct source *second)
{
    return first->origin->world == second->origin->world &&
           first->origin->rank == second->origin->rank;
}

/* Returns until when the first of the remaining pieces waits. */
static int64_t pass_on_what_is_due(struct sink *sink, bool is_patient)
{
    while (sink->waiting.first) {
        struct output_piece *piece = piece_at(sink->waiting.first);
        if (sink->expects_more && !are_of_one_rank(sink->unfinished, piece->source)) {
            struct output_piece *rest = rest_of_line(sink);
            int64_t due = larger(piece->time, patient_since) + PATIENCE;
            if (!rest && is_patient && sink->waiting_bytes < WAITING_BYTES &&
                (!sink->unfinished->is_closed || sink->unfinished->whole_count) &&
                clock_nanoseconds() < due)
                return due;
            piece = rest ? rest : piece;
        }
        pass_on(sink, piece);
    }
    return NEVER;
}

void sink_put(struct source *source, const char *bytes, size_t count, enum piece_end end)
{
    static uint64_t serial;
    struct sink *sink = source->sink;
    if (!count)
        return;
    struct output_piece *piece = allocate_bytes(sizeof *piece + count);
    *piece = (struct output_piece){.source = source,
                                   .serial = ++serial,
                                   .time = clock_nanoseconds(),
                                   .end = end,
                                   .length = count};
    memcpy(piece->bytes, bytes, count);
    list_append(&sink->waiting, &piece->link);
    sink->waiting_bytes += sizeof *piece + count;
    make_busy(sink);

    if (!source->line_start)
        source->line_start = serial;
    for (struct link *link = &piece->link;
         end == PIECE_ENDS_LINE && link && piece_at(link)->serial >= source->line_start;
         link = link->previous) {
        if (piece_at(link)->source == source) {
            piece_at(link)->is_whole = true;
            source->whole_count++;
        }
    }
    if (end != PIECE_GOES_ON)
        source->line_start = 0;
}

void sink_put_line(struct sink *sink, const char *text)
{
    pass_on_what_is_due(sink, false);
    start_line(sink);
    sink->expects_more = false;
    byte_queue_append(&sink->queue, text, strlen(text));
    byte_queue_append(&sink->queue, "\n", 1);
    make_busy(sink);
}

static void give_up(struct sink *sink)
{
    sink->is_broken = true;
    if (errno == EPIPE)
        return;
    char text[128];
    snprintf(text, sizeof text, "mpiexec: cannot write the job's output: %m");
    sink_put_line(sink_standard(STDERR_FILENO), text);
    failed = true;
}

/* The descriptor is shared with other processes, so it cannot be made nonblocking. A pipe that
 * polls as writable takes PIPE_BUF bytes at once. */
static void write_queue(struct sink *sink)
{
    struct byte_queue *queue = &sink->queue;
    while (queue->length && !sink->is_broken &&
           (sink->never_blocks || poll(&(struct pollfd){sink->descriptor, POLLOUT, 0}, 1, 0) > 0)) {
        size_t count = queue->length;
        if (!sink->never_blocks && count > PIPE_BUF) {
            /* Stop at a line's end, in case another writer shares the reader. */
            const char *newline = memrchr(byte_queue_front(queue), '\n', PIPE_BUF);
            count = newline ? (size_t)(newline + 1 - (char *)byte_queue_front(queue)) : PIPE_BUF;
        }
        ssize_t written = write(sink->descriptor, byte_queue_front(queue), count);
        if (written >= 0)
            byte_queue_release(queue, (size_t)written);
        else if (errno != EAGAIN && errno != EINTR)
            give_up(sink);
    }
    if (sink->is_broken)
        byte_queue_release(queue, queue->length);
}

void sinks_renew_patience(void)
{
    patient_since = clock_nanoseconds();
}

int64_t sinks_advance(void)
{
    int64_t until = NEVER;
    for (struct link *link = busy_sinks.first, *next; link; link = next) {
        struct sink *sink = CONTAINER_OF(link, struct sink, busy);
        until = smaller(until, pass_on_what_is_due(sink, true));
        write_queue(sink);
        /* A named pipe is not among the polls. */
        if (sink->queue.length && sink != standard[0] && sink != standard[1])
            until = smaller(until, clock_nanoseconds() + MILLISECOND);
        next = link->next;
        sink->is_busy = sink->queue.length || sink->waiting.first;
        if (!sink->is_busy)
            list_remove(&busy_sinks, link);
    }
    return until;
}

void sinks_fill_polls(struct pollfd polls[static 2])
{
    for (int i = 0; i < 2; i++)
        polls[i] =
            (struct pollfd){standard[i]->queue.length ? standard[i]->descriptor : -1, POLLOUT, 0};
}

size_t sinks_backlog(void)
{
    size_t bytes = 0;
    LIST_FOR_EACH (link, &busy_sinks)
        bytes += CONTAINER_OF(link, struct sink, busy)->queue.length;
    return bytes;
}

bool sinks_are_written(void)
{
    return !busy_sinks.first;
}

bool sinks_failed(void)
{
    return failed;
}
