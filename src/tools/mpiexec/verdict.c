#include "tools/mpiexec/verdict.h"

#include "base/clock.h"
#include "base/stack.h"
#include "job/wire.h"
#include "tools/mpiexec/process.h"
#include "tools/mpiexec/supervisor.h"
#include "tools/mpiexec/survival.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* From a program's hanging up until its rank's exit status is given up on. */
    STATUS_WAIT = 500 * MILLISECOND,
    /* From a rank's losing a peer until that is taken for the cause itself. */
    CAUSE_WAIT = 2 * STATUS_WAIT,
    MOST_LOSSES = 4, /* the two ends of a link may know different things */
};

static struct rank *vanished;
static struct words losses; /* what the first ranks to lose a peer said */
static int64_t vanished_until = NEVER, loss_until = NEVER;

/* `trace` may be empty. */
static void show_stack(pid_t process, const char *trace)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct trace_text text = {0};
    trace_add(&text, "  in process %d on %s\n", (int)process, host);
    char *request = text_format("@%d\n%s", (int)process, trace);
    stack_describe(&text, *trace ? request : "", "    ");
    free(request);
    text.bytes[text.length - 1] = '\0';
    output_line(text.bytes);
}

/* False if the job has failed already, since this may be only an effect. */
static PRINTF_LIKE(2, 3) bool blame(struct rank *rank, const char *format, ...)
{
    if (supervisor_has_status())
        return false;
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    output_note("%s %s", rank->name, text);
    free(text);
    return true;
}

static void check_attendance(struct world *world)
{
    if (!world->absentee || world->absentee->round >= world->entered_round)
        return;
    blame(world->absentee, "exited without calling MPI_Init, which other ranks did call");
    supervisor_doom_job(1);
}

/* After MPI_Finalize no rank waits for this one, so the others may finish their work. */
static bool is_needed_no_longer(const struct rank *rank)
{
    return rank->stage == STAGE_LEFT && rank->world->entered_round == rank->round;
}

static bool blame_signal(struct rank *rank, int signal, const char *cause)
{
    return blame(rank, "was killed by signal %d (%s)%s%s", signal, strsignal(signal),
                 *cause ? ": " : "", cause);
}

static void judge_signal(struct rank *rank, pid_t process, int signal)
{
    if (signal != supervisor_signal() && signal != SIGPIPE &&
        blame_signal(rank, signal, signal == SIGKILL ? "the host may have run out of memory" : ""))
        show_stack(process, "");
    supervisor_keep_status(EXIT_BY_SIGNAL + signal);
    if (!is_needed_no_longer(rank))
        supervisor_doom_job(EXIT_BY_SIGNAL + signal);
}

static void judge(struct rank *rank, pid_t process, int status)
{
    bool has_died =
        WIFSIGNALED(status) ? WTERMSIG(status) != SIGPIPE : rank->stage == STAGE_IN_WORLD;
    if (rank->is_lost)
        return;
    if (has_died && survival_applies()) {
        char *how = survival_describe(status);
        survival_lose(rank, status, how);
        free(how);
        return;
    }
    if (WIFSIGNALED(status)) {
        judge_signal(rank, process, WTERMSIG(status));
    } else if (rank->stage == STAGE_IN_WORLD) {
        blame(rank, "exited with status %d without calling MPI_Finalize", WEXITSTATUS(status));
        supervisor_doom_job(WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
    } else if (WEXITSTATUS(status)) {
        blame(rank, "exited with status %d", WEXITSTATUS(status));
        supervisor_keep_status(WEXITSTATUS(status));
        if (!is_needed_no_longer(rank))
            supervisor_doom_job(WEXITSTATUS(status));
    }
    struct world *world = rank->world;
    if (!world->absentee || rank->round < world->absentee->round)
        world->absentee = rank;
    check_attendance(world);
}

void verdict_see_end(struct rank *rank, int status)
{
    rank->adopted = false;
    server_catch_up(rank);
    pid_t program = server_process_of(rank);
    /* A script may end before its program, as when a signal has that save its work. */
    if ((WIFSIGNALED(status) || !WEXITSTATUS(status) || supervisor_signal()) && program > 0 &&
        program != rank->process && kill(program, 0) == 0) {
        if (WIFSIGNALED(status))
            judge_signal(rank, rank->process, WTERMSIG(status));
        else if (WEXITSTATUS(status))
            supervisor_doom_job(WEXITSTATUS(status));
        rank->process = program;
        rank->adopted = true;
        return;
    }
    pid_t process = rank->process;
    rank_set_process(rank, 0);
    if (!rank->has_lost_peer)
        judge(rank, process, status);
    server_see_end(rank);
}

void verdict_see_entry(struct world *world, int round)
{
    world->entered_round = (int)larger(world->entered_round, round);
    check_attendance(world);
}

void verdict_see_hangup(struct rank *rank)
{
    bool is_early = rank->stage == STAGE_IN_WORLD && !rank->has_lost_peer;
    if (rank->adopted && rank->process && !process_is_child(rank->process)) {
        rank_set_process(rank, 0);
        if (is_early && survival_applies()) {
            survival_lose(rank, 0, "ended without calling MPI_Finalize");
        } else if (is_early && running_count) {
            blame(rank, "ended without calling MPI_Finalize");
            supervisor_doom_job(1);
        }
    }
    if (is_early && !vanished && !survival_applies() && (rank->process || !rank->adopted)) {
        vanished = rank;
        vanished_until = clock_nanoseconds() + STATUS_WAIT;
    }
}

/* A rank that has vanished came first, and its status is on its way. */
static bool comes_second(const struct rank *rank)
{
    return vanished && vanished->process && vanished != rank && !supervisor_has_status();
}

static void judge_abort(struct connection *connection, const char *request, const char *trace)
{
    struct rank *rank = connection->rank;
    rank->has_lost_peer |= comes_second(rank);
    if (rank->has_lost_peer)
        return;
    int status = (int)(wire_number(request, "exitcode", 1) & 0xff);
    if (blame(rank, "aborted the job with status %d", status) && trace)
        show_stack(connection->process, trace);
    supervisor_end_job(status);
}

void verdict_take_abort(struct connection *connection, const char *request)
{
    judge_abort(connection, request, NULL);
}

/* The job ends only once the rank has, which may take long if it dumps core. */
static void judge_crash(struct connection *connection, const char *request, const char *trace)
{
    static bool has_shown;
    struct rank *rank = connection->rank;
    int signal = (int)(wire_number(request, "signal", 0) & 0x7f);
    char *cause = wire_decode_text(wire_find(request, "cause"), NULL);
    /* A script decides for itself what a crash after MPI_Finalize means. */
    bool counts = rank->stage == STAGE_IN_WORLD || connection->process == rank->process;
    if (counts && survival_applies()) {
        char *how = survival_describe(signal);
        char *whole = text_format("%s%s%s", how, cause && *cause ? ": " : "", cause ? cause : "");
        survival_lose(rank, signal, whole);
        if (!has_shown)
            show_stack(connection->process, trace);
        has_shown = true;
        free(whole);
        free(how);
    } else if (!comes_second(rank) && (counts || !has_shown) &&
               blame_signal(rank, signal, cause ? cause : "")) {
        has_shown = true;
        show_stack(connection->process, trace);
        if (counts)
            supervisor_keep_status(EXIT_BY_SIGNAL + signal);
    }
    free(cause);
}

void verdict_take_last_words(struct connection *connection, const char *request)
{
    char *trace = wire_decode_text(wire_find(request, "trace"), NULL);
    if (wire_number(request, "signal", 0))
        judge_crash(connection, request, trace ? trace : "");
    else
        judge_abort(connection, request, trace);
    free(trace);
    server_answer(connection, "cmd=heard");
}

void verdict_take_loss(struct connection *connection, const char *request)
{
    connection->rank->has_lost_peer = true;
    if (losses.count == MOST_LOSSES)
        return;
    char *text = wire_decode_text(wire_find(request, "text"), NULL);
    words_add(&losses, "weft: %s: %s", connection->rank->name, text ? text : "lost a peer");
    loss_until = smaller(loss_until, clock_nanoseconds() + CAUSE_WAIT);
    free(text);
}

int64_t verdict_meet_deadlines(void)
{
    if (is_due(&vanished_until)) {
        blame(vanished, "ran a program that ended without calling MPI_Finalize");
        supervisor_doom_job(1);
    }
    if (is_due(&loss_until)) {
        for (int i = 0; i < losses.count && !supervisor_has_status(); i++)
            output_line(losses.items[i]);
        supervisor_doom_job(1);
    }
    return smaller(vanished_until, loss_until);
}

void verdict_close(void)
{
    survival_close();
    if (loss_until != NEVER)
        loss_until = 0;
    verdict_meet_deadlines();
}
