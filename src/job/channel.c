#include "job/channel.h"

#include "base/allocate.h"
#include "base/report.h"
#include "job/local_socket.h"
#include "job/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 512 };

static int descriptor = -1;

/* Not struct lock: a question waits while it holds `asking`. */
static pthread_mutex_t asking = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;

void channel_open(int socket)
{
    descriptor = socket;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
}

void channel_close(void)
{
    close(descriptor);
    descriptor = -1;
}

static PRINTF_LIKE(1, 0) bool send_line(const char *format, va_list arguments)
{
    char *line = text_format_list(format, arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    pthread_mutex_lock(&sending);
    bool sent = wire_send(descriptor, line, length + 1);
    pthread_mutex_unlock(&sending);
    if (!sent)
        report_if_short("cannot talk to the launcher");
    free(line);
    return sent;
}

void channel_tell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    send_line(format, arguments);
    va_end(arguments);
}

/* Reads no further than a line's end, so that nothing need be kept between answers. */
static ssize_t read_within_line(char *text)
{
    ssize_t count = 0;
    while ((count = recv(descriptor, text, READ_BYTES, MSG_PEEK)) < 0) {
        if (errno != EINTR && errno != EAGAIN)
            return -1;
        poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
    }
    if (count == 0)
        return 0;
    const char *end = memchr(text, '\n', (size_t)count);
    return TEMP_FAILURE_RETRY(recv(descriptor, text, (size_t)(end ? end + 1 - text : count), 0));
}

/* Slurm refuses a spawn in the words of PMI-2, which end in no newline. */
static bool is_refusal_by_slurm(const char *line, size_t length)
{
    static const char END[] = ";errmsg=spawn failed;";
    return length >= strlen(END) && memcmp(line + length - strlen(END), END, strlen(END)) == 0;
}

char *channel_read(void)
{
    char *line = NULL;
    for (size_t length = 0; length < WIRE_LINE_LIMIT;) {
        line = reallocate(line, length + READ_BYTES, 1);
        ssize_t count = read_within_line(line + length);
        if (count < 0)
            report_if_short("cannot talk to the launcher");
        if (count <= 0)
            break;
        length += (size_t)count;
        if (line[length - 1] == '\n') {
            line[length - 1] = '\0';
            return line;
        }
        if (is_refusal_by_slurm(line, length))
            break;
    }
    free(line);
    return NULL;
}

char *channel_ask(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&asking);
    char *answer = send_line(format, arguments) ? channel_read() : NULL;
    pthread_mutex_unlock(&asking);
    va_end(arguments);
    return answer;
}

char *channel_hand_over(const char *line, int passed)
{
    pthread_mutex_lock(&asking);
    pthread_mutex_lock(&sending);
    bool sent = local_socket_send(descriptor, line, 1, passed) == 1 &&
                wire_send(descriptor, line + 1, strlen(line + 1));
    pthread_mutex_unlock(&sending);
    if (!sent)
        report_if_short("cannot talk to the launcher");
    char *answer = sent ? channel_read() : NULL;
    pthread_mutex_unlock(&asking);
    return answer;
}

void channel_tell_last(const char *text, size_t length, int seconds)
{
    if (wire_send(descriptor, text, length))
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, seconds * 1000));
}
