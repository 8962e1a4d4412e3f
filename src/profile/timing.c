/* Opens the ledger, and enters calls and their times in it. */
#include "profile/state.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "job/channel.h"
#include "job/wire.h"
#include "memory/segment.h"
#include "transport/observation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ledger *own_ledger;
struct lock ledger_lock;

static struct segment segment;
static FAST_THREAD_LOCAL struct visit *own_visit;

static void see_idleness(enum idleness idleness)
{
    struct visit *visit = own_visit;
    if (!visit)
        return;
    int64_t now = clock_nanoseconds();
    if (idleness == IDLE_UNTIL_NOW && visit->idle_at)
        visit->waiting += now - visit->idle_at;
    visit->idle_at = now;
}

bool profile_open(void)
{
    if (!job.is_profiled)
        return false;
    if (!segment_create(&segment, sizeof *own_ledger, 0)) {
        report_warning("cannot make memory for the profile, which will lack this rank: %m");
        return false;
    }
    own_ledger = segment.base;
    snprintf(own_ledger->program, LEDGER_NAME_BYTES, "%s", program_invocation_short_name);
    /* The answer says that mpiexec has the ledger, which from then on outlives this process. */
    if (!observation_is_on())
        free(channel_hand_over("cmd=profile\n", segment.name.descriptor));
    own_ledger->began = own_ledger->latest_return = clock_nanoseconds();
    idle_observer = see_idleness;
    return true;
}

char *profile_write_ledger(void)
{
    if (!own_ledger)
        return duplicate_text("");
    lock_acquire(&ledger_lock);
    char *head =
        wire_encode(own_ledger, (size_t)((char *)&own_ledger->calls[own_ledger->call_count] -
                                         (char *)own_ledger));
    char *flows =
        wire_encode(own_ledger->flows, (size_t)own_ledger->flow_count * sizeof(struct flow));
    lock_release(&ledger_lock);
    char *line = text_format("cmd=ledger head=%s flows=%s\n", head, flows);
    free(head);
    free(flows);
    return line;
}

static void send_ledger(void)
{
    if (!observation_is_on())
        return;
    char *line = profile_write_ledger();
    const char *failure = observation_report(line, true);
    if (failure)
        report_warning("the profile will lack this rank: %s", failure);
    free(line);
}

/* A process may end in any way once it has done with MPI. */
void profile_set_in_use(bool is_in_use)
{
    if (!own_ledger)
        return;
    own_ledger->is_in_use = is_in_use;
    if (!is_in_use && !own_ledger->threads_inside)
        send_ledger();
}

void profile_close(void)
{
    if (!own_ledger)
        return;
    traffic_close();
    own_ledger = NULL;
    segment_destroy(&segment);
}

/* Counts from 1. A function's forms for C and Fortran share a number. */
static int number_of(const char *name)
{
    for (int i = 0; i < own_ledger->call_count; i++)
        if (strcmp(own_ledger->calls[i].name, name) == 0)
            return i + 1;
    snprintf(own_ledger->calls[own_ledger->call_count].name, LEDGER_NAME_BYTES, "%s", name);
    return ++own_ledger->call_count;
}

static struct visit *free_visit(struct profiled *profiled)
{
    for (int i = 0; i < LEDGER_VISITS; i++)
        if (!own_ledger->visits[i].since)
            return &own_ledger->visits[i];
    return &profiled->spare;
}

void profile_begin(struct profiled *profiled, int *number, const char *name)
{
    profiled->call = NULL;
    if (!own_ledger)
        return;
    profiled->visit = NULL;
    profiled->keep_by = NULL;
    lock_acquire(&ledger_lock);
    if (!*number)
        *number = number_of(name);
    profiled->call = &own_ledger->calls[*number - 1];
    profiled->call->count++;
    if (!own_visit) {
        int64_t now = clock_nanoseconds();
        own_visit = profiled->visit = free_visit(profiled);
        *own_visit = (struct visit){.call = *number - 1, .since = now};
        if (!own_ledger->threads_inside)
            own_ledger->inside_since = now;
        own_ledger->threads_inside++;
    }
    lock_release(&ledger_lock);
}

bool profile_end(struct profiled *profiled, bool found_nothing)
{
    if (!profiled->call || !profiled->visit)
        return profiled->call;
    struct visit *visit = profiled->visit;
    lock_acquire(&ledger_lock);
    int64_t now = clock_nanoseconds();
    int64_t time = now - visit->since;
    visit->since = 0;
    profiled->call->time += time;
    profiled->call->waiting += found_nothing ? time : visit->waiting;
    if (--own_ledger->threads_inside == 0)
        own_ledger->inside += now - own_ledger->inside_since;
    own_ledger->latest_return = now;
    lock_release(&ledger_lock);
    own_visit = NULL;
    if (UNLIKELY(!own_ledger->is_in_use)) /* this call was the last, such as MPI_Finalize */
        send_ledger();
    return true;
}
