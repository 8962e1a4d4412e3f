#include "check/fault.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/settings.h"
#include "check/scope.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TOLD = 100, MOST_SEEN = 2000, EXIT_FINDINGS = 1 };

/* Many chains of callers may print as one place, but finding that out is slow. */
struct seen {
    const char *what;
    struct site site;
    struct phrase place;
};

static struct seen *seen;
static int seen_count, told_count;
static _Atomic pid_t failing_process;
/* Held while a fault is told, so that no other thread's exit cuts that short. */
static pthread_mutex_t telling = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* The C library lets a handler call exit(), and then runs the remaining ones. */
static void change_exit_status(int status, void *unused)
{
    (void)unused;
    if (status != 0 || failing_process != getpid())
        return;
    pthread_mutex_lock(&telling);
    exit(EXIT_FINDINGS);
}

void fail_at_exit(void)
{
    if (!atomic_exchange(&failing_process, getpid()))
        on_exit(change_exit_status, NULL);
}

static bool is_news(const struct fault *fault)
{
    const struct site *site = fault->second.site ? fault->second.site : fault->first.site;
    for (int i = 0; i < seen_count; i++)
        if (seen[i].what == fault->what && site_equals(&seen[i].site, site))
            return false;
    if (told_count > MOST_TOLD || seen_count > MOST_SEEN)
        return false;
    seen = reallocate(seen, (size_t)seen_count + 1, sizeof *seen);
    struct seen *fresh = &seen[seen_count++];
    *fresh = (struct seen){fault->what, *site, site_describe(site)};
    bool is_new = true;
    for (const struct seen *old = seen; old != fresh; old++)
        is_new &= old->what != fresh->what || strcmp(old->place.text, fresh->place.text) != 0;
    told_count += is_new;
    if (told_count <= MOST_TOLD && seen_count <= MOST_SEEN)
        return is_new;
    fprintf(stderr, "weft: check: rank %d has more findings, which are not shown\n", job.rank);
    return false;
}

/* Many ranks may find one fault at once. The lowest speaks first, and ends the others. */
static void let_lower_ranks_speak(void)
{
    for (int rank = job.rank; rank; rank /= 2)
        for (struct timespec pause = {.tv_nsec = SECOND / 4}; nanosleep(&pause, &pause);)
            continue;
}

static char *describe_deed(struct deed deed, const struct comm *comm)
{
    if (!deed.site)
        return duplicate_text("");
    int rank = comm ? rank_map_find(&comm->members, deed.rank) : deed.rank;
    rank = comm && rank == MPI_UNDEFINED ? rank_map_find(&comm->team.map, deed.rank) : rank;
    char within[48] = "";
    if (rank != deed.rank)
        snprintf(within, sizeof within, " (%d in the communicator)", rank);
    return text_format("  rank %d%s: %s%s%s%s%s\n", deed.rank, within,
                       site_describe(deed.site).text, *deed.verb ? " " : "", deed.verb,
                       *deed.object ? " " : "", deed.object);
}

static void tell(const struct fault *fault)
{
    char *first = describe_deed(fault->first, fault->comm);
    char *second = describe_deed(fault->second, fault->comm);
    fprintf(stderr, "weft: check: error: %s%s%s\n%s%s  %s\n", fault->what,
            fault->comm ? " on " : "", fault->comm ? scope_describe(fault->comm).text : "", first,
            second, fault->remedy);
    free(first);
    free(second);
}

void fault_report(struct fault fault)
{
    if (fault.first.site->is_ignored && (!fault.second.site || fault.second.site->is_ignored))
        return;
    bool ends_job = !settings.check_continue || fault.blocks_job;
    fail_at_exit();
    progress_hold();
    pthread_mutex_lock(&telling);
    if (!settings.check_continue && !fault.is_found_once)
        let_lower_ranks_speak();
    if (ends_job || is_news(&fault))
        tell(&fault);
    if (ends_job)
        job_end(EXIT_FINDINGS);
    pthread_mutex_unlock(&telling);
    progress_release();
}

void faults_close(void)
{
    free(seen);
    seen = NULL;
    seen_count = told_count = 0;
}
