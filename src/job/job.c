#include "job/job.h"

#include "base/report.h"
#include "base/settings.h"
#include "job/launcher.h"
#include "job/local_socket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct job job;

static const struct launcher *launcher; /* NULL for a process that is alone */
static pid_t member;                    /* tells the rank from a fork of it */
static bool in_world, left;
static uint8_t own_address[JOB_ADDRESS_LIMIT];
static size_t own_address_length;

static void stand_alone(void)
{
    launcher = NULL;
    job = (struct job){.size = 1, .host_count = 1, .local_size = 1, .universe_size = 1};
    random_fill(&job.id, sizeof job.id);
    random_fill(job.secret, sizeof job.secret);
}

int job_join(void)
{
    if (member)
        return MPI_SUCCESS;
    int error = settings_load();
    if (error)
        return error;
    job.host_count = 1;
    launcher = getenv("WEFT_JOB_SOCKET") ? &mpiexec_launcher : NULL;
    error = launcher ? launcher->join() : JOIN_NOT_A_RANK;
    if (error == JOIN_NOT_A_RANK)
        stand_alone();
    else if (error)
        return error;
    member = getpid();
    report_identify(job.rank, job_abort);
    if (launcher != &mpiexec_launcher && job.rank == 0)
        settings_warn_of_unknown();
    return MPI_SUCCESS;
}

void job_enter_world(void)
{
    in_world = true;
    if (launcher && launcher->enter_world)
        launcher->enter_world();
}

void job_leave(void)
{
    if (member != getpid() || left)
        return;
    left = true;
    if (launcher)
        launcher->leave();
}

/* Sessions have no last call. The low priority runs this after the library's other destructors. */
__attribute__((destructor(101))) static void leave_at_exit(void)
{
    if (!in_world)
        job_leave();
}

void job_publish(const void *address, size_t length)
{
    memcpy(own_address, address, length);
    own_address_length = length;
    if (launcher)
        launcher->publish(address, length);
}

size_t job_fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    if (rank == job.rank) {
        memcpy(address, own_address, own_address_length);
        return own_address_length;
    }
    ssize_t length = launcher->fetch(rank, address);
    if (length < 0)
        report_fatal("the launcher gave no address for rank %d", rank);
    return (size_t)length;
}

int job_host_of(int rank)
{
    (void)rank;
    return 0;
}

void job_host_name(int rank, char name[static JOB_HOST_NAME_BYTES])
{
    (void)rank;
    gethostname(name, JOB_HOST_NAME_BYTES);
}

void job_abort(int status)
{
    /* An exit status has eight bits, and a failure must not look like success. */
    status = status && !(status & 0xff) ? 1 : status & 0xff;
    fflush(stdout);
    fflush(stderr);
    if (member && launcher)
        launcher->abort(status);
    _exit(status);
}
