#include "tools/mpiexec/handover/keeper.h"

#include "base/allocate.h"
#include "base/report.h"
#include "job/channel.h"
#include "job/launcher.h"
#include "job/tolerance.h"
#include "job/wire.h"
#include "tools/mpiexec/plan.h"
#include "tools/mpiexec/survival.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Passes over the answer to whatever the rank had last asked. */
static bool resume_talk(void)
{
    const char *socket = getenv("PMI_FD");
    channel_open(socket ? (int)strtol(socket, NULL, 10) : -1);
    char *answer = channel_ask("cmd=get_appnum");
    for (; answer && !wire_equals(answer, "cmd", "appnum"); answer = channel_read())
        free(answer);
    bool is_heard = answer;
    free(answer);
    return is_heard;
}

/* Each lost rank leaves a name with the launcher, so the last of all finds all the others'. */
static bool all_are_lost(int rank, int size)
{
    char name[32], port[JOB_PORT_BYTES];
    snprintf(name, sizeof name, LOST_RANK_NAME, rank);
    bool are_lost = pmi_publish_name(name, "lost");
    for (int other = 0; other < size && are_lost; other++) {
        snprintf(name, sizeof name, LOST_RANK_NAME, other);
        are_lost = pmi_lookup_name(name, port);
    }
    return are_lost;
}

static bool is_asked_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT);
}

static int see_end(int rank, int size, enum kept_stage stage, int ending)
{
    int status = WIFSIGNALED(ending) ? EXIT_BY_SIGNAL + WTERMSIG(ending) : WEXITSTATUS(ending);
    if (stage == KEPT_ABORTING || is_asked_to_end() || (stage == KEPT_PARTED && WIFEXITED(ending)))
        return status;
    if (stage == KEPT_STARTING) { /* the others would wait for it in the launcher's barrier */
        if (status && resume_talk())
            channel_tell("cmd=abort exitcode=%d", status);
        return status;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char *how = survival_describe(ending);
    fprintf(stderr, "mpiexec: rank %d on %s is lost: it %s\n", rank, host, how);
    free(how);
    if (stage == KEPT_PARTED || !resume_talk())
        return 0;
    bool is_last = all_are_lost(rank, size);
    free(channel_ask("cmd=finalize"));
    if (!is_last)
        return 0;
    fputs("mpiexec: " NO_SURVIVORS "\n", stderr);
    return status ? status : 1;
}

/* Launchers signal all of a rank's processes, so the keeper passes nothing on. */
int keeper_start(int rank, int size)
{
    int stages[2];
    struct stat file;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t child = pipe2(stages, O_NONBLOCK) || fstat(stages[1], &file) ? -1 : fork();
    if (child < 0)
        return FAIL(EXIT_CANNOT_RUN, "cannot start a rank: %m");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        close(stages[0]);
        char *line = text_format("descriptor=%d inode=%ju", stages[1], (uintmax_t)file.st_ino);
        variable_set(KEEPER_VARIABLE, line);
        free(line);
        return 0;
    }
    int ending = 0;
    char stage = KEPT_STARTING;
    TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));
    while (read(stages[0], &stage, 1) == 1)
        continue;
    _exit(see_end(rank, size, (enum kept_stage)stage, ending));
}
