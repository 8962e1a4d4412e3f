#include "tools/mpiexec/supervisor.h"

#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/guard.h"
#include "tools/mpiexec/picture.h"
#include "tools/mpiexec/waiters.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* After a failure the others run on for a moment: one of them may be about to print why. */
    LINGER = 300 * MILLISECOND,
    /* From a program's hanging up until its rank's exit status is given up on. */
    STATUS_WAIT = 500 * MILLISECOND,
    SECOND_INTERRUPT = 2000 * MILLISECOND,
    NO_STATUS = -1,
};

static struct {
    const struct plan *plan;
    struct watch notices, children;
    int status;
    bool ending;       /* the cause has been told, and later endings are only its effects */
    int signal;        /* the latest that asked for the job's end */
    bool has_children; /* ranks, or processes that they left behind */
    struct rank *vanished;
    int64_t timeout_at, vanished_until, terminate_at, kill_at, interrupted_at;
} state;

static void keep_status(int status)
{
    if (state.status == NO_STATUS)
        state.status = status;
}

void supervisor_end_job(int status)
{
    keep_status(status);
    if (!state.ending)
        state.terminate_at = clock_nanoseconds() + LINGER;
    state.ending = true;
}

bool supervisor_is_ending(void)
{
    return state.ending || state.kill_at != NEVER;
}

static PRINTF_LIKE(2, 3) void blame(struct rank *rank, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    stream_drain(&rank->streams[0]);
    stream_drain(&rank->streams[1]);
    if (!state.ending && state.status == NO_STATUS)
        output_note("%s %s", rank->name, text);
}

static void check_attendance(struct world *world)
{
    if (!world->absentee || world->absentee->round >= world->entered_round)
        return;
    blame(world->absentee, "exited without calling MPI_Init, which other ranks did call");
    supervisor_end_job(1);
}

static void judge(struct rank *rank, int status)
{
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        if (signal != state.signal && signal != SIGPIPE)
            blame(rank, "was killed by signal %d (%s)%s", signal, strsignal(signal),
                  signal == SIGKILL ? "; the host may have run out of memory" : "");
        supervisor_end_job(EXIT_BY_SIGNAL + signal);
    } else if (rank->stage == STAGE_IN_WORLD) {
        blame(rank, "exited with status %d without calling MPI_Finalize", WEXITSTATUS(status));
        supervisor_end_job(WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
    } else if (WEXITSTATUS(status)) {
        blame(rank, "exited with status %d", WEXITSTATUS(status));
        keep_status(WEXITSTATUS(status));
        /* After MPI_Finalize no rank waits for this one, so the others may finish their work. */
        if (rank->round == 0 || rank->world->entered_round != rank->round)
            supervisor_end_job(WEXITSTATUS(status));
    }
    struct world *world = rank->world;
    if (!world->absentee || rank->round < world->absentee->round)
        world->absentee = rank;
    check_attendance(world);
}

static void reap(void)
{
    int status = 0;
    pid_t process = 0;
    while ((process = waitpid(-1, &status, WNOHANG)) > 0) {
        LIST_FOR_EACH (link, &running_ranks) {
            struct rank *rank = CONTAINER_OF(link, struct rank, running);
            if (rank->process != process)
                continue;
            server_catch_up(rank);
            rank_set_process(rank, 0);
            judge(rank, status);
            server_see_end(rank);
            break;
        }
    }
    state.has_children = process == 0;
}

static void children_ready(struct watch *watch)
{
    struct signalfd_siginfo unused;
    if (read(watch->descriptor, &unused, sizeof unused) > 0)
        reap();
}

void supervisor_see_abort(struct rank *rank, int status)
{
    /* A rank that lost a peer is not the first failure: the peer is. */
    if (state.vanished && state.vanished->process && state.vanished != rank) {
        rank->stage = STAGE_LEFT;
        return;
    }
    blame(rank, "aborted the job with status %d", status);
    supervisor_end_job(status);
}

void supervisor_see_entry(struct world *world, int round)
{
    world->entered_round = (int)larger(world->entered_round, round);
    check_attendance(world);
}

void supervisor_see_hangup(struct rank *rank)
{
    if (rank->adopted && rank->process) {
        rank_set_process(rank, 0);
        if (rank->stage == STAGE_IN_WORLD && running_count) {
            blame(rank, "ended without calling MPI_Finalize");
            supervisor_end_job(1);
        }
    }
    if (rank->stage != STAGE_IN_WORLD || state.vanished || rank->adopted)
        return;
    state.vanished = rank;
    state.vanished_until = clock_nanoseconds() + STATUS_WAIT;
}

/* A script does not pass signals on, so they go to the MPI program under it too. */
static void signal_ranks(int signal)
{
    LIST_FOR_EACH (link, &running_ranks) {
        const struct rank *rank = CONTAINER_OF(link, struct rank, running);
        pid_t program = server_process_of(rank);
        kill(rank->process, signal);
        if (program > 0 && program != rank->process)
            kill(program, signal);
    }
}

static void take_notice(struct notice notice)
{
    int signal = notice.signal;
    if (!notice.from_terminal)
        signal_ranks(signal);
    if (signal != SIGINT && signal != SIGTERM && signal != SIGHUP && signal != SIGQUIT)
        return;
    int64_t now = clock_nanoseconds();
    state.signal = signal;
    /* A debugger or an interpreter lives on after Ctrl-C. */
    if (!notice.from_terminal)
        state.kill_at = smaller(state.kill_at, now + state.plan->kill_after);
    else if (now - state.interrupted_at < SECOND_INTERRUPT)
        state.kill_at = now;
    state.interrupted_at = now;
}

static void notices_ready(struct watch *watch)
{
    struct notice notice;
    ssize_t count = read(watch->descriptor, &notice, sizeof notice);
    if (count == sizeof notice) {
        take_notice(notice);
    } else if (count == 0) {
        signal_ranks(SIGKILL);
        kill_descendants();
        _exit(1);
    }
}

void supervisor_open(const struct plan *plan, int notices)
{
    state.plan = plan;
    state.status = NO_STATUS;
    state.timeout_at = plan->timeout ? clock_nanoseconds() + plan->timeout : NEVER;
    state.vanished_until = state.terminate_at = state.kill_at = NEVER;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    watch_open(&state.notices, EVENTS_CONTROL, notices, notices_ready);
    watch_open(&state.children, EVENTS_CONTROL, signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK),
               children_ready);
}

/* True once, when its time has come. */
static bool is_due(int64_t *time)
{
    if (clock_nanoseconds() < *time)
        return false;
    *time = NEVER;
    return true;
}

/* Returns the next time at which there is something to do. */
static int64_t meet_deadlines(void)
{
    if (is_due(&state.vanished_until)) {
        blame(state.vanished, "ran a program that ended without calling MPI_Finalize");
        supervisor_end_job(1);
    }
    if (is_due(&state.timeout_at) && !state.ending) {
        output_note("the job has reached its time limit of %g seconds",
                    (double)state.plan->timeout / SECOND);
        waiters_look();
        picture_show();
        supervisor_end_job(EXIT_TIMEOUT);
        state.terminate_at = 0;
    }
    /* Ranks that were sent a signal have their time to act on it. */
    if (is_due(&state.terminate_at)) {
        if (!state.signal)
            signal_ranks(SIGTERM);
        state.kill_at = smaller(state.kill_at, clock_nanoseconds() + state.plan->kill_after);
    }
    if (is_due(&state.kill_at)) {
        keep_status(EXIT_BY_SIGNAL + state.signal);
        state.ending = true;
        signal_ranks(SIGKILL);
    }
    return smaller(smaller(state.vanished_until, state.timeout_at),
                   smaller(state.terminate_at, state.kill_at));
}

static void take_turn(int64_t until)
{
    struct pollfd polls[1 + OUTPUT_POLLS] = {{events_descriptor(EVENTS_CONTROL), POLLIN, 0}};
    output_fill_polls(polls + 1);
    int64_t wait = larger(0, until - clock_nanoseconds());
    struct timespec span = {wait / SECOND, wait % SECOND};
    if (ppoll(polls, COUNT_OF(polls), until == NEVER ? NULL : &span, NULL) < 0 && errno != EINTR)
        report_fatal("mpiexec cannot wait for its ranks: %m");
    if (polls[OUTPUT_POLLS].revents)
        events_dispatch(EVENTS_OUTPUT);
    if (polls[0].revents)
        events_dispatch(EVENTS_CONTROL);
}

/* What the ranks left running, such as a filter on their output, has a moment to finish. */
static void end_stragglers(void)
{
    int64_t until = clock_nanoseconds() + LINGER;
    while (state.has_children && clock_nanoseconds() < until)
        take_turn(smaller(until, output_advance()));
    kill_descendants();
}

/* A slow reader is waited for, unless the user has asked for the end. */
static void finish_output(void)
{
    for (int i = 0; i < world_count; i++)
        for (int j = 0; j < 2 * worlds[i]->size; j++)
            stream_close(&worlds[i]->ranks[j / 2].streams[j % 2]);
    server_close();
    int64_t until = NEVER;
    for (output_advance(); !output_is_written() && clock_nanoseconds() < until; output_advance()) {
        if (until == NEVER && (state.signal || state.status == EXIT_TIMEOUT))
            until = clock_nanoseconds() + state.plan->kill_after;
        take_turn(until);
    }
}

int supervisor_run(void)
{
    while (running_count) {
        int64_t until = meet_deadlines();
        take_turn(smaller(until, output_advance()));
    }
    end_stragglers();
    finish_output();
    return state.status == NO_STATUS ? output_failed() : state.status;
}
