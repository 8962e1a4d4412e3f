#include "tools/mpiexec/supervisor.h"

#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/guard.h"
#include "tools/mpiexec/mpir.h"
#include "tools/mpiexec/picture.h"
#include "tools/mpiexec/process.h"
#include "tools/mpiexec/verdict.h"
#include "tools/mpiexec/waiters.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* After a failure the others run on for a moment: one of them may be about to print why. */
    LINGER = 300 * MILLISECOND,
    SECOND_INTERRUPT = 2000 * MILLISECOND,
    GRACE_SECONDS = 3,     /* from mpiexec's own SIGTERM to its SIGKILL */
    STRAGGLER_SECONDS = 5, /* for what a successful job leaves running */
    NO_STATUS = -1,
};

static const int ENDING_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static struct {
    const struct plan *plan;
    struct watch notices, children;
    int status;
    bool is_doomed, is_ending, has_killed;
    struct signal_notice asked; /* the latest that asked for the job's end */
    bool has_children;          /* ranks, or processes that they left behind */
    int64_t timeout_at, terminate_at, kill_at, interrupted_at;
    pid_t *told; /* stragglers that have been asked to end */
    size_t told_count;
} state;

static int64_t grace(void)
{
    return state.plan->kill_after < 0 ? GRACE_SECONDS * (int64_t)SECOND : state.plan->kill_after;
}

void supervisor_keep_status(int status)
{
    if (state.status == NO_STATUS)
        state.status = status;
}

bool supervisor_has_status(void)
{
    return state.status != NO_STATUS;
}

void supervisor_doom_job(int status)
{
    supervisor_keep_status(status);
    if (!state.is_doomed)
        state.terminate_at = clock_nanoseconds() + LINGER;
    state.is_doomed = true;
}

void supervisor_end_job(int status)
{
    supervisor_doom_job(status);
    if (!state.is_ending)
        state.terminate_at = smaller(state.terminate_at, clock_nanoseconds() + LINGER);
    state.is_ending = true;
}

bool supervisor_is_doomed(void)
{
    return state.is_doomed;
}

bool supervisor_is_ending(void)
{
    return state.is_ending || (state.is_doomed && !state.asked.signal);
}

/* A signal to the group may end a rank before the guard has told of it. */
int supervisor_signal(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; !state.asked.signal && i < COUNT_OF(ENDING_SIGNALS); i++)
        if (sigismember(&pending, ENDING_SIGNALS[i]))
            return ENDING_SIGNALS[i];
    return state.asked.signal;
}

static void reap(void)
{
    int status = 0;
    pid_t process = 0;
    while ((process = waitpid(-1, &status, WNOHANG)) > 0) {
        LIST_FOR_EACH (link, &running_ranks) {
            struct rank *rank = CONTAINER_OF(link, struct rank, running);
            if (rank->process == process) {
                verdict_see_end(rank, status);
                break;
            }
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

static void pass_on(struct signal_notice notice, pid_t process)
{
    if (!notice.to_group || getpgid(process) != getpgrp())
        kill(process, notice.signal);
}

/* A script does not pass signals on, so they go to the MPI program under it too. */
static void signal_ranks(struct signal_notice notice)
{
    LIST_FOR_EACH (link, &running_ranks) {
        const struct rank *rank = CONTAINER_OF(link, struct rank, running);
        pid_t program = server_process_of(rank);
        pass_on(notice, rank->process);
        /* A debugger gives its program a group of its own, and decides what reaches it. */
        if (program > 0 && program != rank->process && !notice.from_terminal)
            pass_on(notice, program);
    }
}

static void kill_ranks(void)
{
    supervisor_end_job(EXIT_BY_SIGNAL + state.asked.signal);
    signal_ranks((struct signal_notice){.signal = SIGKILL});
    state.has_killed = true;
}

static void take_notice(struct signal_notice notice)
{
    signal_ranks(notice);
    bool ends = false;
    for (size_t i = 0; i < COUNT_OF(ENDING_SIGNALS); i++)
        ends |= notice.signal == ENDING_SIGNALS[i];
    if (!ends)
        return;
    int64_t now = clock_nanoseconds();
    state.asked = notice;
    /* A debugger or an interpreter lives on after Ctrl-C. */
    if (!notice.from_terminal && state.plan->kill_after >= 0)
        state.kill_at = smaller(state.kill_at, now + state.plan->kill_after);
    else if (notice.from_terminal && now - state.interrupted_at < SECOND_INTERRUPT)
        state.kill_at = now;
    state.interrupted_at = now;
}

static void notices_ready(struct watch *watch)
{
    struct signal_notice notice;
    ssize_t count = read(watch->descriptor, &notice, sizeof notice);
    if (count == sizeof notice && !notice.signal) {
        server_release();
    } else if (count == sizeof notice) {
        take_notice(notice);
    } else if (count == 0 || (count < 0 && errno == ECONNRESET)) {
        watch_close(watch);
        kill_ranks();
    }
}

void supervisor_see_arrival(const struct rank *rank)
{
    static int count;
    if (rank->world == worlds[0] && ++count == worlds[0]->size)
        mpir_send_table(state.notices.descriptor);
}

void supervisor_open(const struct plan *plan, int notices)
{
    state.plan = plan;
    state.status = NO_STATUS;
    state.timeout_at = plan->timeout ? clock_nanoseconds() + plan->timeout : NEVER;
    state.terminate_at = state.kill_at = NEVER;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    watch_open(&state.notices, EVENTS_CONTROL, notices, notices_ready);
    watch_open(&state.children, EVENTS_CONTROL, signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK),
               children_ready);
}

/* Returns the next time at which there is something to do. */
static int64_t meet_deadlines(void)
{
    int64_t verdict_at = verdict_meet_deadlines();
    if (is_due(&state.timeout_at) && !supervisor_is_ending()) {
        output_note("the job has reached its time limit of %g seconds",
                    (double)state.plan->timeout / SECOND);
        waiters_look();
        picture_show();
        supervisor_end_job(EXIT_TIMEOUT);
        state.terminate_at = 0;
    }
    if (is_due(&state.terminate_at) && supervisor_is_ending()) {
        state.is_ending = true;
        if (state.asked.signal != SIGTERM)
            signal_ranks((struct signal_notice){.signal = SIGTERM});
        state.kill_at = smaller(state.kill_at, clock_nanoseconds() + grace());
    }
    if (is_due(&state.kill_at))
        kill_ranks();
    return smaller(smaller(verdict_at, state.timeout_at),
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

static void await(bool (*goes_on)(void), int64_t limit)
{
    for (;;) {
        int64_t until = meet_deadlines();
        until = smaller(smaller(until, limit), output_advance());
        if (!goes_on() || clock_nanoseconds() >= limit)
            return;
        take_turn(until);
    }
}

static bool ranks_run(void)
{
    return running_count && !state.has_killed;
}

static bool stragglers_run(void)
{
    return state.has_children && !state.has_killed;
}

static bool stragglers_write(void)
{
    return stragglers_run() && open_stream_count && !state.asked.signal;
}

/* A shell has its background commands ignore some signals. */
static bool ask_to_end(pid_t straggler)
{
    for (size_t i = 0; i < state.told_count; i++)
        if (state.told[i] == straggler)
            return false;
    state.told = reallocate(state.told, state.told_count + 1, sizeof *state.told);
    state.told[state.told_count++] = straggler;
    if (state.asked.signal &&
        !(process_ignored_signals(straggler) & signal_bit(state.asked.signal)))
        pass_on(state.asked, straggler);
    else
        kill(straggler, SIGTERM);
    return true;
}

/* They are treated as the ranks were, after a moment in which a filter on a rank's output can end
 * by itself. */
static void end_stragglers(void)
{
    await(stragglers_run, clock_nanoseconds() + LINGER);
    while (stragglers_run()) {
        process_each_child(ask_to_end);
        await(stragglers_run, clock_nanoseconds() + LINGER);
    }
    process_kill_descendants();
}

static void see_off_stragglers(void)
{
    bool has_failed = state.is_doomed || (state.asked.signal && supervisor_has_status());
    if (!has_failed) {
        state.asked.signal = 0;
        state.timeout_at = state.kill_at = NEVER;
        await(stragglers_write, clock_nanoseconds() + STRAGGLER_SECONDS * (int64_t)SECOND);
    }
    if (has_failed || state.asked.signal || state.has_killed)
        end_stragglers();
    else if (stragglers_write())
        output_note("processes that the ranks started still run, and are left to finish");
}

static void close_streams(void)
{
    output_drain();
    for (int i = 0; i < world_count; i++)
        for (int j = 0; j < 2 * worlds[i]->size; j++)
            stream_close(&worlds[i]->ranks[j / 2].streams[j % 2]);
}

static bool output_waits(void)
{
    return !sinks_are_written();
}

static bool output_waits_unasked(void)
{
    return output_waits() && !state.asked.signal;
}

/* mpiexec returns, and a process of its own carries the output that is still to come. */
static void leave_output_behind(void)
{
    if (fork() != 0)
        return;
    close(STDIN_FILENO);
    guard_restore_signals();
    signal(SIGPIPE, SIG_IGN);
    events_leave(EVENTS_CONTROL);
    for (int64_t until; until = output_advance(), open_stream_count || output_waits();)
        take_turn(until);
    _exit(0);
}

/* A slow reader is waited for, though not for long if the user has asked for the end. */
static void finish_output(void)
{
    if (!stragglers_write())
        close_streams();
    server_close();
    state.timeout_at = state.terminate_at = state.kill_at = NEVER;
    if (state.status != EXIT_TIMEOUT && !open_stream_count)
        await(output_waits_unasked, NEVER);
    await(output_waits, clock_nanoseconds() + grace());
    if (open_stream_count || output_waits())
        leave_output_behind();
}

int supervisor_run(void)
{
    await(ranks_run, NEVER);
    verdict_close();
    see_off_stragglers();
    finish_output();
    return supervisor_has_status() ? state.status : output_failed();
}
