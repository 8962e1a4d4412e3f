#include "tools/mpiexec/guard.h"

#include "base/clock.h"
#include "base/report.h"
#include "job/wire.h"
#include "tools/mpiexec/mpir.h"
#include "tools/mpiexec/plan.h"
#include "tools/mpiexec/process.h"
#include "tools/mpiexec/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WITNESS_AFTER = 50 * MILLISECOND };

static sigset_t original_mask;

static _Noreturn void exit_with_descendants(int status)
{
    process_kill_descendants();
    _exit(status);
}

static _Noreturn void exit_like_supervisor(int status, bool interrupted)
{
    witness_stop();
    if (WIFSIGNALED(status)) {
        process_kill_descendants();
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

/* Returns as sigtimedwait() does. MPIR's table can wait until the job has started, unless a
 * debugger waits for it. */
static int await_signal(const sigset_t *signals, siginfo_t *information, int socket,
                        const struct timespec *patience)
{
    static int signal_file = -1;
    static bool has_table;
    if (has_table || (patience && !mpir_holds_ranks()))
        return sigtimedwait(signals, information, patience);
    if (signal_file < 0)
        signal_file = signalfd(-1, signals, SFD_CLOEXEC);
    struct pollfd polls[] = {{socket, POLLIN, 0}, {signal_file, POLLIN, 0}};
    int count = signal_file < 0 ? -1 : ppoll(polls, COUNT_OF(polls), patience, NULL);
    has_table =
        signal_file < 0 || polls->revents & POLLHUP || (polls->revents && mpir_take_table(socket));
    if (has_table && mpir_holds_ranks())
        wire_send(socket, (const char *)&(struct signal_notice){0}, sizeof(struct signal_notice));
    if (count > 0 && polls[1].revents)
        return sigtimedwait(signals, information, &(struct timespec){0});
    errno = count ? EINTR : EAGAIN;
    return -1;
}

static _Noreturn void guard(pid_t supervisor, int notices, const sigset_t *signals)
{
    const struct timespec *patience = &(struct timespec){.tv_nsec = WITNESS_AFTER};
    witness_stand_in(supervisor);
    for (bool interrupted = false;;) {
        siginfo_t information;
        int signal = await_signal(signals, &information, notices, patience);
        if (signal < 0 && errno == EAGAIN) {
            witness_start();
            patience = NULL;
        }
        int status = 0;
        /* As process 1 of a container, this one inherits orphans too. */
        for (pid_t child; signal == SIGCHLD && (child = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (child == supervisor)
                exit_like_supervisor(status, interrupted);
            witness_see_end(child);
        }
        if (signal < 0 || signal == SIGCHLD || signal == SIGPIPE || signal == SIGXFSZ)
            continue;
        bool from_terminal = information.si_code == SI_KERNEL &&
                             (signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP);
        struct signal_notice notice = {(uint8_t)signal, witness_saw(&information) || from_terminal,
                                       from_terminal};
        interrupted |= signal == SIGINT && from_terminal;
        if (write(notices, &notice, sizeof notice) > 0 && signal == SIGTSTP &&
            !(process_pending_signals(getpid()) & signal_bit(SIGCONT)))
            raise(SIGSTOP);
    }
}

static void block_signals(sigset_t *signals)
{
    static const int TAKEN[] = {SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP,
                                SIGCONT, SIGCHLD, SIGPIPE, SIGURG,  SIGXCPU, SIGXFSZ};
    sigemptyset(signals);
    for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
        sigaddset(signals, TAKEN[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(signals, SIGHUP);
    sigprocmask(SIG_BLOCK, signals, &original_mask);
    for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
        if (TAKEN[i] != SIGXFSZ)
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
    pid_t supervisor =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) ? -1 : fork();
    if (supervisor < 0)
        report_fatal("mpiexec cannot start: %m");
    close(ends[supervisor ? 0 : 1]);
    if (supervisor)
        guard(supervisor, ends[1], &signals);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    report_identify(-1, exit_with_descendants);
    return ends[0];
}
