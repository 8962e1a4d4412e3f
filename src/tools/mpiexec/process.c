#include "tools/mpiexec/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_BYTES = 128 };

/* What follows the name in its line, or "". */
static const char *status_field(pid_t process, const char *name, char line[static LINE_BYTES])
{
    snprintf(line, LINE_BYTES, "/proc/%d/status", (int)process);
    FILE *status = fopen(line, "re");
    bool found = false;
    while (status && !found && fgets(line, LINE_BYTES, status))
        found = strncmp(line, name, strlen(name)) == 0;
    if (status)
        fclose(status);
    return found ? line + strlen(name) : "";
}

static uint64_t signal_field(pid_t process, const char *name)
{
    char line[LINE_BYTES];
    return strtoull(status_field(process, name, line), NULL, 16);
}

uint64_t process_pending_signals(pid_t process)
{
    return signal_field(process, "ShdPnd:");
}

uint64_t process_caught_signals(pid_t process)
{
    return signal_field(process, "SigCgt:");
}

uint64_t process_ignored_signals(pid_t process)
{
    return signal_field(process, "SigIgn:");
}

bool process_is_runnable(pid_t process)
{
    char line[LINE_BYTES];
    return *status_field(process, "State:\t", line) == 'R';
}

/* Whether `process`, or any with P_ALL, is a child that has not been reaped. */
static bool is_child(idtype_t kind, pid_t process)
{
    siginfo_t unused;
    return waitid(kind, (id_t)process, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool process_is_child(pid_t process)
{
    return is_child(P_PID, process);
}

int process_each_child(bool (*visit)(pid_t child))
{
    int processes = is_child(P_ALL, 0) ? open("/proc", O_RDONLY | O_CLOEXEC) : -1;
    if (processes < 0)
        return 0;
    int count = 0;
    _Alignas(struct dirent64) char entries[4096];
    for (ssize_t length; (length = getdents64(processes, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
            count += process > 0 && process_is_child(process) && visit(process);
            at += entry->d_reclen;
        }
    }
    close(processes);
    return count;
}

static bool kill_child(pid_t child)
{
    return kill(child, SIGKILL) == 0;
}

void process_kill_descendants(void)
{
    /* The children of each that dies are adopted, and go in the next round. */
    for (int count; (count = process_each_child(kill_child));)
        while (count--)
            TEMP_FAILURE_RETRY(wait(NULL));
}
