#include "tools/mpiexec/witness.h"

#include "tools/mpiexec/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAUSE_MILLISECONDS = 20, MOST_PAUSES = 12 };

static pid_t witness;
static int lifeline = -1; /* cat ends when it closes; -1 while the supervisor stands in */
static uint64_t seen;     /* by earlier witnesses, and not yet asked about */

void witness_stand_in(pid_t supervisor)
{
    witness = supervisor;
}

void witness_see_end(pid_t child)
{
    if (child == witness)
        witness = 0;
}

void witness_stop(void)
{
    if (lifeline < 0)
        return;
    close(lifeline);
    lifeline = -1;
    if (witness && kill(witness, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(witness, NULL, 0));
}

static pid_t start_cat(int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t process = 0;
    if (!error)
        error = posix_spawn(&process, "/bin/cat", &actions, &attributes, (char *[]){"cat", NULL},
                            (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error ? 0 : process;
}

/* A pending signal cannot be cleared from outside, so each witness serves once. */
void witness_start(void)
{
    int ends[2] = {-1, -1};
    pid_t next = pipe2(ends, O_CLOEXEC) ? 0 : start_cat(ends[0]);
    close(ends[0]);
    seen |= process_pending_signals(witness);
    witness_stop();
    witness = next;
    lifeline = ends[1];
}

bool witness_saw(const siginfo_t *signal)
{
    uint64_t bit = signal_bit(signal->si_signo);
    for (int i = 0; signal->si_code != SI_KERNEL && i < MOST_PAUSES; i++) {
        poll(NULL, 0, PAUSE_MILLISECONDS);
        if (!process_is_runnable(signal->si_pid) || process_pending_signals(witness) & bit)
            break;
    }
    if (!((seen | process_pending_signals(witness)) & bit))
        return false;
    sigset_t same;
    sigemptyset(&same);
    sigaddset(&same, signal->si_signo);
    do {
        witness_start();
        sigtimedwait(&same, NULL, &(struct timespec){0});
    } while (process_pending_signals(witness) & bit);
    seen &= ~bit;
    return true;
}
