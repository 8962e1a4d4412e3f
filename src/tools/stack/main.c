/* Reads the traces of base/stack.h, and writes a line for each of their frames. An empty line ends
 * a trace, in both. Two more kinds of line may start one:
 *   @PID   the paths are that process's
 *   ?PID   the same, and the trace is to be taken from it now */
#include "base/stack.h"
#include "tools/stack/attach.h"
#include "tools/stack/names.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct trace {
    pid_t process;
    bool is_done; /* the frames that remain only started the program or thread */
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void name_frame(struct trace *trace, const char *line)
{
    char *path = NULL;
    uint64_t offset = strtoull(line, &path, 16);
    if (*path++ != ' ')
        return;
    const char *names = names_at(trace->process, path, offset);
    trace->is_done = starts_with(names, "__libc_start") || starts_with(names, "start_thread ");
    if (!trace->is_done)
        fputs(names, stdout);
    trace->is_done |= starts_with(names, "main ") || strstr(names, "\nmain ");
}

/* Python writes:   File "PATH", line N in FUNCTION */
static void name_python_frame(char *line)
{
    char *path = strchr(line, '"');
    char *number = path ? strstr(path + 1, "\", line ") : NULL;
    char *function = number ? strstr(number, " in ") : NULL;
    if (!function)
        return;
    *number = *function = '\0';
    printf("%s at %s:%s\n", function + strlen(" in "), basename(path + 1),
           number + strlen("\", line "));
}

static void name_traces(FILE *in, struct trace *trace);

static void name_process(struct trace *trace)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    attach_write_trace(out, trace->process);
    FILE *in = fclose(out) == 0 && length ? fmemopen(text, length, "r") : NULL;
    if (in) {
        name_traces(in, trace);
        fclose(in);
    }
    free(text);
}

static void name_traces(FILE *in, struct trace *trace)
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, in) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        if (*line == '@' || *line == '?')
            trace->process = (pid_t)strtol(line + 1, NULL, 10);
        if (!*line) {
            *trace = (struct trace){0};
            putchar('\n');
            fflush(stdout);
        } else if (*line == '?') {
            name_process(trace);
        } else if (*line == '0' && !trace->is_done) {
            name_frame(trace, line);
        } else if (*line == '=' && !trace->is_done) {
            puts(line + 1);
        } else if (*line == ' ') {
            name_python_frame(line);
        }
    }
    free(line);
}

int main(void)
{
    /* Whoever waits for this is in trouble already. A core dump would overwrite the rank's. */
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(STACK_NAMING_SECONDS);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    name_traces(stdin, &(struct trace){0});
    return 0;
}
