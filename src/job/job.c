#include "job/job.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "base/settings.h"
#include "hardware/cores.h"
#include "job/last_words.h"
#include "job/launcher.h"
#include "job/local_socket.h"
#include "job/printing.h"
#include "job/stall.h"
#include "job/tolerance.h"
#include "job/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLUSH_SECONDS = 2, LOSS_SECONDS = 2 };

struct job job;
int *launcher_hosts;
char launcher_parent_port[JOB_PORT_BYTES];

static const struct launcher *_Atomic launcher; /* NULL for a process that is alone */
static pid_t member;                            /* tells the rank from a fork of it */
static bool in_world, has_left, has_parted;
static int exit_status;
static uint8_t own_address[JOB_ADDRESS_LIMIT];
static size_t own_address_length;

static bool is_foreign(void)
{
    return launcher && launcher != &mpiexec_launcher;
}

/* Weft's mpiexec takes the others' variables from its ranks, so any that are there are newer. */
static const struct launcher *find_launcher(void)
{
    const char *port = getenv("PMI_PORT");
    if (getenv("PMI_FD") || (port && strcmp(port, WIRE_NO_PMI_PORT) != 0))
        return &pmi_launcher;
    if (getenv("PMIX_NAMESPACE"))
        return &pmix_launcher;
    return getenv("WEFT_JOB_SOCKET") ? &mpiexec_launcher : NULL;
}

static int refuse_unknown_launcher(void)
{
    /* Some launchers tell no size, so that even their rank 0 cannot know that it is alone. */
    static const struct {
        const char *name;
        long most_if_alone;
    } SIGNS[] = {
        {"PMI_SIZE", 1},      {"OMPI_COMM_WORLD_SIZE", 1}, {"MV2_COMM_WORLD_SIZE", 1},
        {"FLUX_JOB_SIZE", 1}, {"SLURM_STEP_NUM_TASKS", 1}, {"JSM_NAMESPACE_SIZE", 1},
        {"PMI_RANK", 0},      {"PALS_RANKID", -1},         {"ALPS_APP_PE", -1},
    };
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++) {
        const char *value = getenv(SIGNS[i].name);
        if (value && *value && strtol(value, NULL, 10) > SIGNS[i].most_if_alone)
            return FAIL(MPI_ERR_OTHER,
                        "%s is %.20s, but the launcher offers neither PMI-1 nor PMIx to join the "
                        "ranks. Use Weft's mpiexec, srun --mpi=pmi2 or --mpi=pmix, or PALS's "
                        "--pmi=pmix; or unset the variable to run alone",
                        SIGNS[i].name, value);
    }
    return JOIN_NOT_A_RANK;
}

void job_stand_alone(void)
{
    launcher = NULL;
    job = (struct job){.size = 1, .host_count = 1, .local_size = 1};
    job.cores = cores_here();
    job.universe_size = (int)larger(job.cores, 2);
    random_fill(&job.id, sizeof job.id);
    random_fill(job.secret, sizeof job.secret);
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status;
}

/* If the peer has died, the launcher is about to say why, and to end this rank too. */
static void lose_peer(const char *text)
{
    bool is_watched = job_is_watched();
    if (is_watched)
        mpiexec_tell_loss(text);
    fflush(stdout);
    struct timespec left = {.tv_sec = launcher ? LOSS_SECONDS : 0};
    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
    if (!is_watched)
        report_warning("%s", text);
    job_end(1);
}

int job_join(void)
{
    if (member)
        return MPI_SUCCESS;
    int error = settings_load();
    if (error)
        return error;
    launcher = find_launcher();
    if (is_foreign())
        tolerance_prepare();
    error = launcher ? launcher->join() : refuse_unknown_launcher();
    if (error == JOIN_NOT_A_RANK)
        job_stand_alone();
    else if (error)
        return error;
    const char *appnum = getenv("WEFT_JOB_APPNUM");
    if (appnum && job_parent_port())
        job.appnum = (int)strtol(appnum, NULL, 10);
    member = getpid();
    report_identify(job.rank, job_abort);
    report_losses_to(lose_peer);
    last_words_prepare(launcher);
    if (launcher != &mpiexec_launcher && job.rank == 0)
        settings_warn_of_unknown();
    if (is_foreign()) {
        on_exit(note_exit, NULL);
        printing_by_lines();
    }
    return MPI_SUCCESS;
}

bool job_is_watched(void)
{
    return launcher == &mpiexec_launcher && member == getpid();
}

void job_enter_world(void)
{
    in_world = true;
    if (launcher == &mpiexec_launcher)
        mpiexec_enter_world();
}

static void part(void)
{
    if (launcher && !has_parted)
        launcher->part();
    has_parted = true;
    tolerance_tell_keeper(KEPT_PARTED);
}

/* For mpiexec --counters, when another launcher runs the job and none adds them up. */
static void print_counters(void)
{
    for (size_t i = 0; getenv("WEFT_JOB_COUNTERS") && i < counter_count; i++)
        if (*counter_table[i].value)
            report_warning("%s %" PRId64, counter_table[i].name, *counter_table[i].value);
}

void job_leave(bool sessions_remain)
{
    if (member != getpid() || has_left)
        return;
    in_world = false;
    has_left = true;
    if (launcher == &mpiexec_launcher) {
        mpiexec_leave();
    } else if (launcher) {
        print_counters();
        if (!sessions_remain)
            part();
    }
}

/* Sessions have no last call. The low priority runs this after the library's other destructors. */
__attribute__((destructor(101))) static void leave_at_exit(void)
{
    if (member != getpid())
        return;
    if (!in_world) {
        job_leave(false);
        part();
        free(launcher_hosts);
        launcher_hosts = NULL;
    } else if (is_foreign() && job.size > 1 && !settings.fault_tolerance) {
        /* Not every launcher notices, and the other ranks would wait for ever. */
        report_warning("exited with status %d without calling MPI_Finalize", exit_status);
        job_abort(exit_status ? exit_status : 1);
    }
}

void job_publish(const void *address, size_t length)
{
    memcpy(own_address, address, length);
    own_address_length = length;
    if (launcher)
        launcher->publish(address, length);
    tolerance_tell_keeper(KEPT_JOINED);
}

size_t job_fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    if (rank == job.rank) {
        memcpy(address, own_address, own_address_length);
        return own_address_length;
    }
    if (has_parted)
        report_fatal("cannot find rank %d, because this launcher answers nothing after "
                     "MPI_Finalize. Open the session before that call",
                     rank);
    ssize_t length = launcher->fetch(rank, address);
    if (length < 0 && !(settings.fault_tolerance && job_is_watched()))
        report_fatal("the launcher gave no address for rank %d", rank);
    return (size_t)larger(length, 0);
}

int job_host_of(int rank)
{
    return launcher_hosts ? launcher_hosts[rank] : 0;
}

/* An exit status has eight bits, and a failure must not look like success. */
static int in_eight_bits(int status)
{
    return status && !(status & 0xff) ? 1 : status & 0xff;
}

static void leave_at_once(int signal)
{
    (void)signal;
    _exit(exit_status);
}

void job_end(int status)
{
    exit_status = in_eight_bits(status);
    fflush(stdout);
    fflush(stderr);
    /* The lock of some other file may be held for ever, as by a thread that reads. */
    alarm(FLUSH_SECONDS);
    signal(SIGALRM, leave_at_once);
    printing_flush_all();
    signal(SIGALRM, SIG_IGN);
    tolerance_tell_keeper(KEPT_ABORTING);
    if (member && launcher && !has_parted)
        launcher->abort(exit_status);
    _exit(exit_status);
}

void job_withdraw(int status)
{
    fflush(stdout);
    fflush(stderr);
    _exit(status ? in_eight_bits(status) : 1);
}

void job_abort(int status)
{
    fflush(stdout);
    fflush(stderr);
    last_words_of_abort(in_eight_bits(status));
    job_end(status);
}

static int need_launcher(void)
{
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    if (!member || has_parted)
        return FAIL(MPI_ERR_OTHER, "MPI is not initialized");
    pthread_mutex_lock(&starting);
    int error = launcher ? MPI_SUCCESS : mpiexec_start();
    if (!launcher && !error) {
        if (in_world)
            mpiexec_enter_world();
        launcher = &mpiexec_launcher;
    }
    pthread_mutex_unlock(&starting);
    return error;
}

int job_spawn(const struct job_command *commands, int count, const char *port)
{
    int error = need_launcher();
    if (error)
        return error;
    /* For a count of 0, PMIx would fill every slot, and Slurm would hang. */
    struct job_command *wanted = allocate((size_t)count, sizeof *wanted);
    int wanted_count = 0;
    for (int i = 0; i < count; i++)
        if (commands[i].count)
            wanted[wanted_count++] = commands[i];
    error = launcher->spawn(wanted, wanted_count, port);
    free(wanted);
    return error;
}

bool job_spawn_has_failed(const char *port)
{
    return job_is_watched() && mpiexec_spawn_has_failed(port);
}

bool job_may_spread(void)
{
    return is_foreign();
}

const char *job_parent_port(void)
{
    return *launcher_parent_port ? launcher_parent_port : NULL;
}

int job_publish_name(const char *service, const char *port)
{
    int error = need_launcher();
    if (error || launcher->publish_name(service, port))
        return error;
    return FAIL(MPI_ERR_SERVICE, "service_name \"%.80s\" is already published%s", service,
                is_foreign() ? ", or this launcher cannot keep it" : "");
}

int job_unpublish_name(const char *service, const char *port)
{
    char published[JOB_PORT_BYTES];
    int error = need_launcher();
    if (error || (launcher->lookup_name(service, published) && strcmp(published, port) == 0 &&
                  launcher->unpublish_name(service)))
        return error;
    return FAIL(MPI_ERR_SERVICE, "service_name \"%.80s\" is not published for this port", service);
}

int job_lookup_name(const char *service, char port[static JOB_PORT_BYTES])
{
    int error = need_launcher();
    if (error || launcher->lookup_name(service, port))
        return error;
    return FAIL(MPI_ERR_NAME,
                "service_name \"%.80s\" is not published. A name is seen only by jobs under the "
                "launcher that it was published to",
                service);
}
