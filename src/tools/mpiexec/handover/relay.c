#include "tools/mpiexec/handover/relay.h"

#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/pattern.h"
#include "tools/mpiexec/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10 };

struct passage {
    struct stream_origin origin;
    int pipe[2];
    int file; /* or -1 */
    bool within_line;
};

static bool has_field(const char *pattern, const char *letters)
{
    for (; (pattern = strchr(pattern, '%')) && pattern[1]; pattern += 2)
        if (strchr(letters, pattern[1]))
            return true;
    return false;
}

static int open_file(const char *pattern, const struct stream_origin *origin, bool empties)
{
    char *path = pattern_text(pattern, origin);
    int file = pattern_open_file(path, empties);
    if (file < 0)
        failure_explain("cannot write to %s: %m", path);
    free(path);
    return file;
}

static void empty_file_of(const char *host, const char *pattern, const struct stream_origin *origin)
{
    struct byte_queue own = {0};
    for (; *pattern; pattern++) {
        bool names_host = strncmp(pattern, "%h", 2) == 0;
        size_t length = *pattern == '%' && pattern[1] ? 2 : 1;
        byte_queue_append(&own, names_host ? host : pattern, names_host ? strlen(host) : length);
        pattern += length - 1;
    }
    byte_queue_append(&own, "", 1);
    char *path = pattern_text(own.memory, origin);
    if (truncate(path, 0) && errno != ENOENT)
        fprintf(stderr, "mpiexec: cannot empty %s: %s\n", path, strerror(errno));
    free(path);
    free(own.memory);
}

int relay_prepare(struct stream_options *streams, const struct hosts *hosts)
{
    for (int i = 0; i < 2; i++) {
        const char *pattern = streams->files[i];
        struct stream_origin origin = {.stream = i + 1};
        if (!pattern || has_field(pattern, "rRwi") || (i && streams->merge))
            continue;
        if (has_field(pattern, "h")) {
            for (int host = 0; host < hosts->count; host++)
                empty_file_of(hosts->items[host].name, pattern, &origin);
            continue;
        }
        /* Appending from several hosts would lose lines on NFS. */
        int file = open_file(pattern, &origin, true);
        if (file < 0)
            return 1;
        dup2(file, i + 1);
        close(file);
        streams->files[i] = NULL;
    }
    return 0;
}

static bool write_all(int descriptor, const struct byte_queue *text)
{
    for (size_t done = 0; done < text->length;) {
        ssize_t count = write(descriptor, text->memory + done, text->length - done);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)larger(count, 0);
    }
    return true;
}

/* The count of bytes, which is 0 at the stream's end. */
static ssize_t pass_on(struct passage *passage, const struct stream_options *streams)
{
    static char bytes[READ_BYTES];
    ssize_t count = TEMP_FAILURE_RETRY(read(passage->pipe[0], bytes, sizeof bytes));
    struct byte_queue text = {0};
    for (ssize_t done = 0; done < count;) {
        const char *end = memchr(bytes + done, '\n', (size_t)(count - done));
        ssize_t length = (end ? end + 1 - bytes : count) - done;
        if (streams->prefix && !passage->within_line)
            pattern_expand(&text, streams->prefix, &passage->origin, clock_nanoseconds());
        byte_queue_append(&text, bytes + done, (size_t)length);
        passage->within_line = !end;
        done += length;
    }
    if ((passage->file >= 0 && !write_all(passage->file, &text)) ||
        ((passage->file < 0 || streams->copy) && !write_all(passage->origin.stream, &text))) {
        dprintf(STDERR_FILENO, "mpiexec: cannot write the output of rank %d: %m\n",
                passage->origin.rank);
        _exit(1);
    }
    free(text.memory);
    return larger(count, 0);
}

static _Noreturn void end_as(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status));
}

static _Noreturn void relay(struct passage *passages, const struct stream_options *streams,
                            pid_t child)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGCHLD);
    struct pollfd watched[] = {{passages[0].pipe[0], POLLIN, 0},
                               {passages[1].pipe[0], POLLIN, 0},
                               {signalfd(-1, &ending, SFD_NONBLOCK), POLLIN, 0}};
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        poll(watched, COUNT_OF(watched), watched[2].fd < 0 ? 100 : -1);
        for (int i = 0; i < 2; i++)
            if (watched[i].revents && !pass_on(&passages[i], streams))
                watched[i].fd = -1;
        if (watched[2].revents &&
            read(watched[2].fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0)
            continue;
    }
    /* What the rank left running may hold the pipes open, and write for ever. */
    for (int i = 0; i < 2; i++) {
        int unread = 0;
        ioctl(passages[i].pipe[0], FIONREAD, &unread);
        for (ssize_t count = 1; unread > 0 && count; unread -= (int)count)
            count = pass_on(&passages[i], streams);
    }
    end_as(status);
}

static int open_files(struct passage *passages, const struct stream_options *streams, pid_t process)
{
    for (int i = 0; i < 2; i++) {
        const char *pattern = i && streams->merge ? NULL : streams->files[i];
        passages[i].origin.process = process;
        if (pattern && (passages[i].file = open_file(pattern, &passages[i].origin,
                                                     has_field(pattern, "rRwi"))) < 0)
            return 1;
    }
    return 0;
}

static int fork_relay(struct passage *passages, const struct stream_options *streams)
{
    /* Launchers signal the rank's whole process group, so the child gets each signal itself. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid();
    pid_t child =
        pipe2(passages[0].pipe, O_CLOEXEC) || pipe2(passages[1].pipe, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        return FAIL(1, "cannot start rank %d: %m", passages->origin.rank);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(1);
        sigprocmask(SIG_SETMASK, &before, NULL);
        dup2(passages[0].pipe[1], STDOUT_FILENO);
        dup2(passages[!streams->merge].pipe[1], STDERR_FILENO);
        return 0;
    }
    close(passages[0].pipe[1]);
    close(passages[1].pipe[1]);
    if (open_files(passages, streams, child))
        return 1;
    relay(passages, streams, child);
}

int relay_start(const struct stream_options *streams, int rank, int size)
{
    struct passage passages[2];
    for (int i = 0; i < 2; i++)
        passages[i] = (struct passage){{.rank = rank, .size = size, .stream = i + 1}, .file = -1};
    if (streams->prefix || streams->copy)
        return fork_relay(passages, streams);
    if (open_files(passages, streams, getpid()))
        return 1;
    for (int i = 0; i < 2; i++)
        if (passages[i].file >= 0)
            dup2(passages[i].file, i + 1);
    if (streams->merge)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    return 0;
}
