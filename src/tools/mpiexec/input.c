#include "tools/mpiexec/input.h"

#include "tools/mpiexec/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, KEPT_LIMIT = 256 << 20 };

struct input_reader {
    struct watch watch;
    struct link link;
    size_t position; /* in the whole input */
};

static struct list readers;
static struct byte_queue kept; /* what some reader has yet to take */
static size_t kept_from;
static struct watch source = {.descriptor = -1};
static bool has_ended;

/* True if the reader has had all that there is, and wants more. */
static bool feed(struct input_reader *reader)
{
    ssize_t count = 0;
    for (size_t done; count >= 0 && (done = reader->position - kept_from) < kept.length;) {
        count = TEMP_FAILURE_RETRY(
            write(reader->watch.descriptor, kept.memory + kept.start + done, kept.length - done));
        reader->position += (size_t)larger(count, 0);
    }
    if (count < 0 ? errno == EAGAIN : !has_ended)
        return count >= 0;
    list_remove(&readers, &reader->link);
    watch_close(&reader->watch);
    free(reader);
    return false;
}

static bool feed_all(void)
{
    bool wants_more = false;
    for (struct link *link = readers.first, *next; link; link = next) {
        next = link->next;
        wants_more |= feed(CONTAINER_OF(link, struct input_reader, link));
    }
    size_t least = kept_from + kept.length;
    LIST_FOR_EACH (link, &readers)
        least = (size_t)smaller((int64_t)least,
                                (int64_t)CONTAINER_OF(link, struct input_reader, link)->position);
    byte_queue_release(&kept, least - kept_from);
    kept_from = least;
    return wants_more;
}

static bool has_room(void)
{
    static bool has_warned;
    if (kept.length >= KEPT_LIMIT && !has_warned) {
        has_warned = true;
        output_note("input for all ranks waits, because one is %d MiB behind. Give input only to "
                    "ranks that read it",
                    KEPT_LIMIT >> 20);
    }
    return kept.length < KEPT_LIMIT;
}

/* Standard input is shared with other processes, so it cannot be made nonblocking. */
static void take_more(void)
{
    static char bytes[READ_BYTES];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count > 0) {
        byte_queue_append(&kept, bytes, (size_t)count);
    } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
        if (count < 0 && errno != EBADF) /* nohup's way to say that there is none */
            output_note("cannot read the job's input: %m");
        has_ended = true;
    }
}

/* One read at a time, so that ranks that read fast do not keep mpiexec from its other work. */
static void advance(struct watch *unused)
{
    (void)unused;
    if (!feed_all() || !has_room() ||
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0)) <= 0)
        return;
    take_more();
    feed_all();
    LIST_FOR_EACH (link, &readers) {
        struct input_reader *reader = CONTAINER_OF(link, struct input_reader, link);
        if (reader->position == kept_from + kept.length) {
            watch_again(&reader->watch);
            break;
        }
    }
}

int input_add_reader(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct input_reader *reader = allocate(1, sizeof *reader);
    list_append(&readers, &reader->link);
    watch_open_edges(&reader->watch, EVENTS_CONTROL, ends[1], POLLOUT, advance);
    return ends[0];
}

void input_start(void)
{
    watch_open_edges(&source, EVENTS_CONTROL, STDIN_FILENO, POLLIN, advance);
}
