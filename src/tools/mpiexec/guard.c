#include "tools/mpiexec/guard.h"

#include "base/report.h"
#include "tools/mpiexec/plan.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t original_mask;

/* Whether `process`, or any with P_ALL, is a child that has not been reaped. */
static bool is_child(idtype_t kind, pid_t process)
{
    siginfo_t unused;
    return waitid(kind, (id_t)process, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Not opendir(), since memory may have run out. */
static int signal_each_child(int signal)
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
            count += process > 0 && is_child(P_PID, process) && kill(process, signal) == 0;
            at += entry->d_reclen;
        }
    }
    close(processes);
    return count;
}

void signal_children(int signal)
{
    signal_each_child(signal);
}

void kill_descendants(void)
{
    /* The children of each that dies are adopted, and go in the next round. */
    for (int count; (count = signal_each_child(SIGKILL));)
        while (count--)
            wait(NULL);
}

static _Noreturn void exit_with_descendants(int status)
{
    kill_descendants();
    _exit(status);
}

static _Noreturn void exit_like_supervisor(int status, bool interrupted)
{
    if (WIFSIGNALED(status)) {
        kill_descendants();
        report_warning("mpiexec was killed by signal %d (%s); its ranks are ended",
                       WTERMSIG(status), strsignal(WTERMSIG(status)));
        _exit(EXIT_BY_SIGNAL + WTERMSIG(status));
    }
    /* A shell stops its script only if Ctrl-C really killed the command. */
    if (interrupted && WEXITSTATUS(status) == EXIT_BY_SIGNAL + SIGINT) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
        raise(SIGINT);
    }
    _exit(WEXITSTATUS(status));
}

static _Noreturn void guard(pid_t supervisor, int notices, const sigset_t *signals)
{
    for (bool interrupted = false;;) {
        siginfo_t information;
        int signal = sigwaitinfo(signals, &information);
        int status = 0;
        /* As process 1 of a container, this one inherits orphans too. */
        for (pid_t child; signal == SIGCHLD && (child = waitpid(-1, &status, WNOHANG)) > 0;)
            if (child == supervisor)
                exit_like_supervisor(status, interrupted);
        if (signal < 0 || signal == SIGCHLD || signal == SIGPIPE)
            continue;
        struct notice notice = {(uint8_t)signal, information.si_code == SI_KERNEL &&
                                                     signal != SIGHUP && signal != SIGALRM};
        interrupted |= signal == SIGINT && notice.from_terminal;
        if (write(notices, &notice, sizeof notice) > 0 && signal == SIGTSTP)
            raise(SIGSTOP);
    }
}

static void block_signals(sigset_t *signals)
{
    static const int TAKEN[] = {SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGTSTP, SIGCONT, SIGCHLD, SIGPIPE};
    sigemptyset(signals);
    for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
        sigaddset(signals, TAKEN[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(signals, SIGHUP);
    sigprocmask(SIG_BLOCK, signals, &original_mask);
    for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
        signal(TAKEN[i], SIG_DFL);
}

void guard_restore_signals(void)
{
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

int guard_start(void)
{
    sigset_t signals;
    block_signals(&signals);
    int ends[2];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t supervisor = pipe2(ends, O_CLOEXEC | O_NONBLOCK) ? -1 : fork();
    if (supervisor < 0)
        report_fatal("mpiexec cannot start: %m");
    close(ends[supervisor ? 0 : 1]);
    if (supervisor)
        guard(supervisor, ends[1], &signals);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    report_identify(-1, exit_with_descendants);
    return ends[0];
}
