#include "tools/mpiexec/burst.h"

#include "job/local_socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A burst pays for its plugs: with more streams it takes more packets, and lasts longer. */
enum {
    LEAST_PACKETS = 12,
    STREAMS_PER_PACKET = 4,
    PACKET_GAP = 2 * MILLISECOND, /* on average, at most */
    LEAST_LENGTH = 10 * MILLISECOND,
    LENGTH_PER_STREAM = 100 * MICROSECOND,
    MARK_BYTES = 16,
};

static struct stream *bursting;
static int64_t ends_at = NEVER;
static char *plug; /* a whole page, which the kernel never joins to an earlier write */

static bool put_plug(struct stream *stream)
{
    if (!plug) {
        plug = allocate((size_t)getpagesize(), 1);
        random_fill(plug, MARK_BYTES);
    }
    char path[sizeof "/proc/self/fd/2147483647"];
    snprintf(path, sizeof path, "/proc/self/fd/%d", stream->watch.descriptor);
    int end = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (end < 0)
        return false;
    stream->is_plugged =
        fcntl(end, F_SETFL, O_DIRECT | O_NONBLOCK) == 0 && write(end, plug, getpagesize()) > 0;
    close(end);
    return stream->is_plugged;
}

static void pull_plugs(void)
{
    LIST_FOR_EACH (link, &open_streams) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->is_plugged)
            watch_again(&stream->watch);
        stream->is_plugged = false;
    }
}

static void begin(struct stream *busy)
{
    bool is_alone = true;
    for (struct link *link = open_streams.first; link && is_alone; link = link->next) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        is_alone = stream == busy || !stream->is_narrow || put_plug(stream);
    }
    if (!is_alone || !stream_widen(busy)) {
        pull_plugs();
        return;
    }
    bursting = busy;
    ends_at = clock_nanoseconds() + LEAST_LENGTH + (int64_t)open_stream_count * LENGTH_PER_STREAM;
}

void burst_count(struct stream *stream)
{
    static struct stream *latest;
    static int64_t count, since;
    int64_t now = clock_nanoseconds();
    int enough = LEAST_PACKETS + open_stream_count / STREAMS_PER_PACKET;
    if (stream != latest || now - since > (int64_t)enough * PACKET_GAP) {
        latest = stream;
        count = 0;
        since = now;
    }
    if (++count == enough && !bursting) {
        latest = NULL;
        begin(stream);
    }
}

struct stream *burst_stream(void)
{
    return bursting;
}

int64_t burst_end_time(void)
{
    return ends_at;
}

void burst_try_to_end(void)
{
    if (bursting->watch.descriptor >= 0 && !stream_narrow(bursting))
        return;
    bursting = NULL;
    ends_at = NEVER;
    pull_plugs();
}

size_t burst_strip_plug(const char *bytes, size_t count)
{
    size_t page = (size_t)getpagesize();
    return plug && count >= page && memcmp(bytes + count - page, plug, MARK_BYTES) == 0
               ? count - page
               : count;
}
