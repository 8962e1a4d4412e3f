#include "job/tolerance.h"

#include "base/settings.h"
#include "job/launcher.h"
#include "job/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LOOKS = 20, MILLISECONDS_BETWEEN_LOOKS = 25 };

static int keeper = -1;

static bool is_on(const char *variable)
{
    const char *value = getenv(variable);
    return value && (strcasecmp(value, "1") == 0 || strcasecmp(value, "true") == 0);
}

static void ignore(int signal)
{
    (void)signal;
}

void tolerance_prepare(void)
{
    if (is_on("OMPI_MCA_mpi_ft_enable") || is_on("MPIR_CVAR_ENABLE_FT"))
        settings.fault_tolerance = SETTING_ON;
    if (!settings.fault_tolerance)
        return;

    /* Hydra tells the survivors of a death by this signal. */
    struct sigaction action;
    if (!sigaction(SIGUSR1, NULL, &action) && action.sa_handler == SIG_DFL)
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);

    const char *line = getenv(KEEPER_VARIABLE);
    int descriptor = line ? (int)wire_number(line, "descriptor", -1) : -1;
    struct stat file;
    if (descriptor < 0 || fstat(descriptor, &file) ||
        wire_number(line, "inode", -1) != (int64_t)file.st_ino)
        return;
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    keeper = descriptor;
}

void tolerance_tell_keeper(enum kept_stage stage)
{
    if (keeper >= 0 && TEMP_FAILURE_RETRY(write(keeper, &(char){(char)stage}, 1)) < 0)
        keeper = -1;
}

bool tolerance_confirms_loss(int rank)
{
    char name[32], port[JOB_PORT_BYTES];
    timer_t timer;
    struct sigevent end = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (keeper < 0 || timer_create(CLOCK_MONOTONIC, &end, &timer))
        return false;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = settings.peer_timeout}, NULL);
    snprintf(name, sizeof name, LOST_RANK_NAME, rank);
    bool is_lost = false;
    for (int looks = 0; looks < LOOKS && !(is_lost = pmi_lookup_name(name, port)); looks++)
        poll(NULL, 0, MILLISECONDS_BETWEEN_LOOKS);
    timer_delete(timer);
    return is_lost;
}
