/* A waiting thread wakes at least every LONGEST_NAP, polls, tests its condition and comes here.
 * If nothing has happened to its process between two such beats, it vouches for the time up to the
 * earlier one: whatever had been sent to it by then, it has seen, and it still waits. */
#include "runtime/stall.h"

#include "base/allocate.h"
#include "base/place.h"
#include "base/report.h"
#include "base/settings.h"
#include "base/stack.h"
#include "base/thread.h"
#include "job/channel.h"
#include "profile/profile.h"
#include "progress/endpoint.h"
#include "runtime/account.h"
#include "runtime/lifetime.h"
#include "transport/observation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BEAT = LONGEST_NAP * 4 / 5,
    BUSY_SHARE = 10,                 /* threads that use more than a tenth of a core are at work */
    LONGEST_TEST = 20 * MICROSECOND, /* a program that takes longer works between its tests */
    MOST_TESTS_UNSEEN = 256,
};

/* All that must stay the same from beat to beat. */
struct surroundings {
    unsigned fruitful_polls;
    int threads;
    bool is_traced, has_delivered, is_testing;
};

static _Thread_local struct {
    int64_t beat, since, processor_time; /* `since` is 0 until the first beat */
    struct surroundings surroundings;
    int64_t tests, looked_at; /* the vain tests since the beat, and when one was last seen */
    int64_t reported_at;      /* to an observer */
    unsigned stride;
} own;

static struct surroundings look_around(const struct wait *wait)
{
    struct surroundings now = {.threads = INT32_MAX, .is_testing = !wait};
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[128]; status && fgets(line, sizeof line, status);) {
        if (strncmp(line, "Threads:", strlen("Threads:")) == 0)
            now.threads = (int)strtol(line + strlen("Threads:"), NULL, 10) - own_thread_count;
        if (strncmp(line, "TracerPid:", strlen("TracerPid:")) == 0)
            now.is_traced = strtol(line + strlen("TracerPid:"), NULL, 10) != 0;
    }
    if (status)
        fclose(status);
    if (!lifetime_allows_threads())
        now.threads = 1;
    progress_hold();
    now.fruitful_polls = endpoint.fruitful_polls;
    now.has_delivered = transports_have_delivered();
    progress_release();
    return now;
}

static bool are_same(struct surroundings first, struct surroundings second)
{
    return first.fruitful_polls == second.fruitful_polls && first.threads == second.threads &&
           first.is_traced == second.is_traced && first.has_delivered == second.has_delivered &&
           first.is_testing == second.is_testing;
}

static void give_account(const struct wait *wait, struct account *account)
{
    account_of_wait(wait, account);
    if (!account->doubt)
        account->doubt = duplicate_text(own.surroundings.is_traced ? "is under a debugger"
                                        : !own.surroundings.has_delivered
                                            ? "may have messages on their way in the network"
                                            : "");
}

static char *list_other_jobs(void)
{
    char *list = duplicate_text("");
    uint64_t latest = job.id;
    for (int index = job.size; index < peers_known(); index++) {
        if (peer_name_at(index).job == latest)
            continue;
        latest = peer_name_at(index).job;
        char *earlier = list;
        list = text_format("%s,%" PRId64, earlier, (int64_t)latest);
        free(earlier);
    }
    return list;
}

static char *line_of_account(const struct wait *wait)
{
    struct account account;
    give_account(wait, &account);
    char *other_jobs = list_other_jobs();
    char *line = stall_write_account(gettid(), &account, other_jobs);
    free(other_jobs);
    account_free(&account);
    return line;
}

static void tell_launcher(char *line)
{
    channel_tell("%s", line);
    free(line);
}

/* Short waits are common, and not worth a connection. The observer hears nothing of other jobs,
 * which may well be at work. */
static void tell_observer(const struct wait *wait, const struct stillness *stillness)
{
    int64_t now = clock_nanoseconds(), interval = observation_interval(job.size);
    if ((!stillness->is_idle && !stillness->is_spinning) || peers_known() > job.size ||
        stillness->until - stillness->since < interval || now - own.reported_at < interval)
        return;
    own.reported_at = now;
    char *ledger = profile_write_ledger(), *account = line_of_account(wait);
    char *still = stall_write_stillness(stillness);
    char *lines = text_format("%s%s\n%s\n", ledger, account, still);
    observation_report(lines, false);
    free(lines);
    free(still);
    free(account);
    free(ledger);
}

static char *own_sentence(const struct account *account)
{
    struct trace_text *frames = allocate(1, sizeof *frames);
    stack_describe(frames, account->place, "    ");
    char *place = place_among(frames->bytes + strspn(frames->bytes, " "));
    char *peer = text_format("rank %d%s", account->peer_rank,
                             account->peer_job == job.id ? "" : " of another job");
    char *sentence = account_sentence(account, place, peer);
    char *whole =
        text_format("%s%s%s%s%.*s", sentence, *account->remark ? "\n  " : "", account->remark,
                    frames->length ? "\n" : "", (int)frames->length - 1, frames->bytes);
    free(sentence);
    free(peer);
    free(place);
    free(frames);
    return whole;
}

/* Each report doubles the wait before the next, so that a job with long pauses is not noisy. */
static void tell_user(const struct wait *wait, const struct stillness *stillness)
{
    static atomic_int reports;
    int64_t seconds = (clock_nanoseconds() - stillness->since + LONGEST_NAP) / SECOND;
    bool is_due = settings.stall_seconds && seconds >= settings.stall_seconds << reports;
    bool is_hopeless = stillness->is_idle && stillness->threads == 1 && peers_known() == 1;
    if ((!wait && !stillness->is_spinning) || (!is_due && !is_hopeless))
        return;
    struct account account;
    give_account(wait, &account);
    if (is_hopeless && !*account.doubt) {
        report_warning("deadlock in a job of one rank: %s", own_sentence(&account));
        job_end(EXIT_DEADLOCK);
    }
    if (is_due) {
        reports++;
        char *sentence = own_sentence(&account);
        report_warning("after %" PRId64 " seconds, %s", seconds, sentence);
        free(sentence);
    }
    account_free(&account);
}

static int64_t processor_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void see(const struct wait *wait, int64_t now)
{
    bool sleeps = wait && !(wait->need && wait->need->kind == NEED_CALLER);
    if (sleeps ? !wait->has_slept : now - own.beat > 3 * (int64_t)LONGEST_NAP) {
        own.beat = now;
        own.since = own.tests = 0;
    }
    if (now - own.beat < BEAT)
        return;

    struct surroundings surroundings = look_around(wait);
    int64_t used = processor_time();
    bool is_busy = (used - own.processor_time) * BUSY_SHARE > now - own.beat;
    bool others_work = surroundings.threads > 1 && is_busy;
    bool only_tests = !wait && (!is_busy || used - own.processor_time < own.tests * LONGEST_TEST);
    bool is_new = !own.since || !are_same(surroundings, own.surroundings);
    struct stillness stillness = {.since = is_new ? clock_nanoseconds() : own.since,
                                  .until = own.beat,
                                  .thread = gettid(),
                                  .threads = surroundings.threads,
                                  .is_idle = sleeps && !others_work && settings.detect_deadlock,
                                  .is_spinning = only_tests && settings.detect_deadlock};
    own.tests = 0;
    own.beat = now;
    own.since = stillness.since;
    own.processor_time = used;
    own.surroundings = surroundings;

    if (job_is_watched()) {
        if (is_new || !sleeps)
            tell_launcher(line_of_account(wait));
        tell_launcher(stall_write_stillness(&stillness));
    } else if (!is_new) {
        if (observation_is_on())
            tell_observer(wait, &stillness);
        tell_user(wait, &stillness);
    }
}

unsigned stall_see(const struct wait *wait)
{
    int64_t now = clock_nanoseconds();
    if (!wait) {
        own.tests += own.stride;
        bool is_slow = now - own.looked_at > 10 * (int64_t)MILLISECOND || !own.stride;
        own.stride = is_slow ? 1 : (unsigned)smaller(2 * (int64_t)own.stride, MOST_TESTS_UNSEEN);
        own.looked_at = now;
    }
    see(wait, now);
    return own.stride;
}
