/* A job is stuck if there was a time at which every rank had ended or had begun its present wait,
 * and every wait has since been seen to go on. For a wait can only be ended by what a rank did
 * before that time, and runtime/stall.c vouches that none of that is still on its way. */
#include "tools/mpiexec/waiters.h"

#include "base/clock.h"
#include "job/wire.h"
#include "tools/mpiexec/picture.h"
#include "tools/mpiexec/supervisor.h"

static const int64_t GONE = 600 * (int64_t)SECOND; /* a thread that is silent so long has ended */
static const int64_t SPIN_TO_WARN = 5 * (int64_t)SECOND;
/* In a doomed job, ranks that only wait for so long are no longer acting on their signal. */
static const int64_t STILL_TO_GIVE_UP = 10 * (int64_t)SECOND;

enum {
    /* A thread vouches twice a second, each time up to the time before. */
    STALE = 2000 * MILLISECOND,
    BETWEEN_JUDGEMENTS = 100 * MILLISECOND,
    STILL_TO_END = 400 * MILLISECOND,
    STILL_TO_WARN = 1900 * MILLISECOND,
};

static int64_t fresh_after, stale = STALE;

void waiters_expect_interval(int64_t interval)
{
    stale = STALE + 3 * interval;
}

static struct waiter *waiter_at(struct link *link)
{
    return CONTAINER_OF(link, struct waiter, link);
}

static void forget(struct connection *connection, struct waiter *waiter)
{
    list_remove(&connection->waiters, &waiter->link);
    account_free(&waiter->account);
    free(waiter);
}

void waiters_forget(struct connection *connection)
{
    while (connection->waiters.first)
        forget(connection, waiter_at(connection->waiters.first));
}

static struct waiter *find(struct connection *connection, int thread)
{
    LIST_FOR_EACH (link, &connection->waiters)
        if (waiter_at(link)->stillness.thread == thread)
            return waiter_at(link);
    return NULL;
}

static struct waiter *first_fresh(struct link *link)
{
    while (link && waiter_at(link)->stillness.until < fresh_after)
        link = link->next;
    return link ? waiter_at(link) : NULL;
}

void waiters_look(void)
{
    fresh_after = clock_nanoseconds() - stale;
}

struct waiter *waiter_first(const struct rank *rank)
{
    return rank->connection && rank->process ? first_fresh(rank->connection->waiters.first) : NULL;
}

struct waiter *waiter_next(const struct waiter *waiter)
{
    return first_fresh(waiter->link.next);
}

/* Each program that a rank runs in turn has the next id. */
static struct world *world_of_job(uint64_t id)
{
    for (int i = 0; i < world_count; i++)
        if (id - worlds[i]->id <= INT32_MAX)
            return worlds[i];
    return NULL;
}

struct rank *waiter_peer(const struct waiter *waiter)
{
    const struct world *world = world_of_job(waiter->account.peer_job);
    int number = waiter->account.peer_rank;
    return world && number >= 0 && number < world->size ? &world->ranks[number] : NULL;
}

void waiters_take_account(struct connection *connection, const char *request)
{
    int thread = (int)wire_number(request, "thread", 0);
    for (struct link *link = connection->waiters.first, *next; link; link = next) {
        next = link->next;
        const struct stillness *earlier = &waiter_at(link)->stillness;
        if (earlier->thread == thread || earlier->until < clock_nanoseconds() - GONE)
            forget(connection, waiter_at(link));
    }
    struct waiter *waiter = allocate(1, sizeof *waiter);
    list_append(&connection->waiters, &waiter->link);
    waiter->stillness = (struct stillness){.thread = thread, .until = clock_nanoseconds()};
    stall_read_account(request, &waiter->account);
    for (char *id = (char *)wire_find(request, "other_jobs"); id && *id == ',';)
        waiter->knows_strangers |= !world_of_job((uint64_t)strtoll(id + 1, &id, 10));
}

/* NULL if the rank's waits can be ended only by what the other ranks do. */
static const char *doubt_about(const struct rank *rank)
{
    int count = 0;
    int threads = 0;
    for (const struct waiter *waiter = waiter_first(rank); waiter; waiter = waiter_next(waiter)) {
        if (waiter->stillness.is_spinning)
            return "is in a loop of tests, which it may yet leave";
        if (*waiter->account.doubt)
            return waiter->account.doubt;
        if (waiter->knows_strangers)
            return "has met a job that this mpiexec does not run";
        count++;
        threads = (int)larger(threads, waiter->stillness.threads);
    }
    return threads > count ? "has another thread that may still call MPI" : NULL;
}

/* For how long all ranks are known to have been still together; not positive if they have not. */
static int64_t common_stillness(bool only_idle)
{
    int64_t since = latest_ending;
    int64_t until = INT64_MAX;
    LIST_FOR_EACH (running, &running_ranks) {
        const struct waiter *waiter = waiter_first(CONTAINER_OF(running, struct rank, running));
        if (!waiter)
            return 0;
        for (; waiter; waiter = waiter_next(waiter)) {
            const struct stillness *stillness = &waiter->stillness;
            if (only_idle && !stillness->is_idle && !stillness->is_spinning)
                return 0;
            since = larger(since, stillness->since);
            until = smaller(until, stillness->until);
        }
    }
    return running_count ? until - since : 0;
}

/* Whether some wait is of a kind that the program's own code commonly ends, in its own time. */
static bool some_rank_may_go_on_alone(void)
{
    LIST_FOR_EACH (link, &running_ranks)
        for (const struct waiter *waiter = waiter_first(CONTAINER_OF(link, struct rank, running));
             waiter; waiter = waiter_next(waiter))
            if (waiter->stillness.is_spinning ||
                (*waiter->account.doubt && waiter->stillness.threads > 1))
                return true;
    return false;
}

static void judge(void)
{
    static bool has_warned;
    waiters_look();
    if (supervisor_is_doomed() && common_stillness(false) >= STILL_TO_GIVE_UP)
        supervisor_end_job(EXIT_DEADLOCK);
    int64_t still = common_stillness(true);
    if (still < STILL_TO_END)
        return;
    LIST_FOR_EACH (link, &running_ranks) {
        const struct rank *rank = CONTAINER_OF(link, struct rank, running);
        const char *doubt = doubt_about(rank);
        if (!doubt)
            continue;
        if (!has_warned && still >= (some_rank_may_go_on_alone() ? SPIN_TO_WARN : STILL_TO_WARN)) {
            has_warned = true;
            output_note("every rank is waiting, but the job runs on because %s %s", rank->name,
                        doubt);
            picture_show();
        }
        return;
    }
    if (!supervisor_is_doomed()) {
        output_note("deadlock: every rank is waiting, and no message is on its way");
        picture_show();
    }
    supervisor_end_job(EXIT_DEADLOCK);
}

void waiters_note_stillness(struct connection *connection, struct stillness stillness)
{
    static int64_t judged_at;
    struct waiter *waiter = find(connection, stillness.thread);
    if (waiter)
        waiter->stillness = stillness;
    if (supervisor_is_ending() || clock_nanoseconds() - judged_at < BETWEEN_JUDGEMENTS)
        return;
    judged_at = clock_nanoseconds();
    judge();
}

void waiters_take_stillness(struct connection *connection, const char *request)
{
    waiters_note_stillness(connection, stall_read_stillness(request));
}
