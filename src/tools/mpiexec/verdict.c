#include "tools/mpiexec/verdict.h"

#include "base/clock.h"
#include "job/wire.h"
#include "tools/mpiexec/supervisor.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    /* From a program's hanging up until its rank's exit status is given up on. */
    STATUS_WAIT = 500 * MILLISECOND,
    /* From a rank's losing a peer until that is taken for the cause itself. */
    CAUSE_WAIT = 2 * STATUS_WAIT,
};

static struct rank *vanished;
static char *loss; /* what the first rank to lose a peer said */
static int64_t vanished_until = NEVER, loss_until = NEVER;

static PRINTF_LIKE(2, 3) void blame(struct rank *rank, const char *format, ...)
{
    if (supervisor_has_status())
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    output_note("%s %s", rank->name, text);
    free(text);
}

static void check_attendance(struct world *world)
{
    if (!world->absentee || world->absentee->round >= world->entered_round)
        return;
    blame(world->absentee, "exited without calling MPI_Init, which other ranks did call");
    supervisor_doom_job(1);
}

static void judge_signal(struct rank *rank, int signal)
{
    if (signal != supervisor_signal() && signal != SIGPIPE)
        blame(rank, "was killed by signal %d (%s)%s", signal, strsignal(signal),
              signal == SIGKILL ? "; the host may have run out of memory" : "");
    supervisor_doom_job(EXIT_BY_SIGNAL + signal);
}

static void judge(struct rank *rank, int status)
{
    if (WIFSIGNALED(status)) {
        judge_signal(rank, WTERMSIG(status));
    } else if (rank->stage == STAGE_IN_WORLD) {
        blame(rank, "exited with status %d without calling MPI_Finalize", WEXITSTATUS(status));
        supervisor_doom_job(WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
    } else if (WEXITSTATUS(status)) {
        blame(rank, "exited with status %d", WEXITSTATUS(status));
        supervisor_keep_status(WEXITSTATUS(status));
        /* After MPI_Finalize no rank waits for this one, so the others may finish their work. */
        if (rank->round == 0 || rank->world->entered_round != rank->round)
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
    /* A signal ends a script at once, while the program under it may be saving its work. */
    if (WIFSIGNALED(status) && program > 0 && program != rank->process && kill(program, 0) == 0) {
        judge_signal(rank, WTERMSIG(status));
        rank->process = program;
        rank->adopted = true;
        return;
    }
    rank_set_process(rank, 0);
    if (!rank->has_lost_peer)
        judge(rank, status);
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
    if (rank->adopted && rank->process) {
        rank_set_process(rank, 0);
        if (is_early && running_count) {
            blame(rank, "ended without calling MPI_Finalize");
            supervisor_doom_job(1);
        }
    }
    if (is_early && !vanished && !rank->adopted) {
        vanished = rank;
        vanished_until = clock_nanoseconds() + STATUS_WAIT;
    }
}

void verdict_take_abort(struct connection *connection, const char *request)
{
    struct rank *rank = connection->rank;
    /* A rank that has vanished came first, and its status is on its way. */
    if (vanished && vanished->process && vanished != rank && !supervisor_has_status()) {
        rank->has_lost_peer = true;
        return;
    }
    int status = (int)(wire_number(request, "exitcode", 1) & 0xff);
    blame(rank, "aborted the job with status %d", status);
    supervisor_end_job(status);
}

void verdict_take_loss(struct connection *connection, const char *request)
{
    connection->rank->has_lost_peer = true;
    if (loss)
        return;
    char *text = wire_decode_text(wire_find(request, "text"), NULL);
    loss = text_format("weft: %s: %s", connection->rank->name, text ? text : "lost a peer");
    loss_until = clock_nanoseconds() + CAUSE_WAIT;
    free(text);
}

int64_t verdict_meet_deadlines(void)
{
    if (is_due(&vanished_until)) {
        blame(vanished, "ran a program that ended without calling MPI_Finalize");
        supervisor_doom_job(1);
    }
    if (is_due(&loss_until)) {
        if (!supervisor_has_status())
            output_line(loss);
        supervisor_doom_job(1);
    }
    return smaller(vanished_until, loss_until);
}

void verdict_close(void)
{
    if (loss_until != NEVER)
        loss_until = 0;
    verdict_meet_deadlines();
}
