#include "message/failure.h"

#include "base/settings.h"
#include "message/arrival.h"
#include "message/pooled.h"
#include "message/receive.h"
#include "message/send.h"
#include "transport/news.h"
#include "transport/selection.h"

enum {
    TOLD_DIRECTLY = 16, /* a revocation of a larger team goes to the whole job */
    MOST_CLOSED = 64,
};

void (*failure_observers[FAILURE_OBSERVERS])(void);

/* All of this file's state is under the polling lock. The matchers of failed teams are kept for a
 * while after those have closed, since messages for them may still be on their way. */
static struct list troubled_open, troubled_closed, dependences;
static int closed_count;
static const struct peer *latest_lost;

static struct matcher *matcher_at(struct link *link)
{
    return CONTAINER_OF(link, struct matcher, troubled);
}

static int peer_failure(int peer)
{
    return peer != ANY_PEER && peer_is_lost(peer_at(peer)) ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS;
}

static bool has_unacknowledged_loss(const struct team *team)
{
    return team->latest_loss > team->acknowledged_losses;
}

int team_source_failure(const struct team *team, int peer)
{
    int failure = team_failure(team);
    if (!failure && peer == ANY_PEER && has_unacknowledged_loss(team))
        return MPIX_ERR_PROC_FAILED;
    return failure ? failure : peer_failure(peer);
}

/* Looks at those that have been posted since the last time. */
static void fail_receives(struct matcher *matcher)
{
    const struct team *team = matcher->team;
    int common_failure = team_failure(team);
    matcher->has_failed = common_failure;
    for (struct link *link = matcher->receives.entries.last, *earlier; link; link = earlier) {
        struct receive *receive = CONTAINER_OF(link, struct receive, entry.order);
        int source = receive->entry.source;
        earlier = link->previous;
        if (receive->entry.sequence < matcher->receives_swept)
            break;
        int failure = common_failure;
        if (!failure && source != MPI_ANY_SOURCE)
            failure = peer_failure(rank_map_index(&team->map, source));
        if (!failure)
            continue;
        queue_remove(&matcher->receives, &receive->entry);
        receive->is_queued = false;
        status_set(&receive->request.status, source, receive->entry.tag, 0);
        receive->request.status.error = failure;
        request_complete(&receive->request);
    }
}

/* One whose sender awaits an answer is that sender's to recall. */
static bool is_litter(const struct message *message)
{
    return !message->arrival || message->arrival->failure || peer_is_lost(message->from);
}

static void take_litter(struct matcher *matcher, struct list *litter)
{
    for (struct link *link = matcher->messages.entries.first, *next; link; link = next) {
        struct message *message = CONTAINER_OF(link, struct message, entry.order);
        next = link->next;
        if (!is_litter(message))
            continue;
        queue_remove(&matcher->messages, &message->entry);
        list_append(litter, link);
    }
}

static bool sweep(struct matcher *matcher)
{
    struct list litter = {0};
    lock_acquire(&matcher->lock);
    bool has_receives = matcher->receives_swept != matcher->receives.appended;
    bool has_messages = !matcher->team && matcher->messages_swept != matcher->messages.appended;
    if (has_receives && matcher->team)
        fail_receives(matcher);
    if (has_messages)
        take_litter(matcher, &litter);
    matcher->receives_swept = matcher->receives.appended;
    matcher->messages_swept = matcher->messages.appended;
    lock_release(&matcher->lock);
    for (struct link *link = litter.first, *next; link; link = next) {
        struct message *message = CONTAINER_OF(link, struct message, entry.order);
        next = link->next;
        if (message->arrival)
            arrival_free(message->arrival);
        else
            credit_return(message->from, message->bytes);
        unexpected_free(message);
    }
    return has_receives || has_messages;
}

static bool sweep_next(struct list *matchers)
{
    struct link *first = matchers->first;
    if (!first)
        return false;
    list_remove(matchers, first);
    list_append(matchers, first);
    return sweep(matcher_at(first));
}

static bool poll_failures(void)
{
    bool worked = news_poll();
    worked |= sweep_next(&troubled_open);
    return sweep_next(&troubled_closed) || worked;
}

static bool prepare_to_sleep(struct sleep_plan *plan)
{
    (void)plan;
    bool worked = false;
    LIST_FOR_EACH (link, &troubled_open)
        worked |= sweep(matcher_at(link));
    return !worked && !loss_reports_wait();
}

static void start_polling(void)
{
    static const struct poller poller = {.poll = poll_failures,
                                         .prepare_to_sleep = prepare_to_sleep};
    transports_add_poller(&poller);
}

static bool is_stranded(const struct request *request)
{
    enum request_state state = request ? request->state : REQUEST_INACTIVE;
    if (state != REQUEST_PENDING)
        return false;
    struct need need = request_need(request);
    return need.kind == NEED_MESSAGE && need.peer == ANY_PEER && need.team &&
           !team_failure(need.team) && has_unacknowledged_loss(need.team);
}

int first_stranded(int count, struct request *const *requests)
{
    int first = 0;
    progress_hold();
    while (first < count && !is_stranded(requests[first]))
        first++;
    progress_release();
    return first;
}

/* A request ends by itself. */
static int interrupt(const struct wait *wait)
{
    const struct need *need = wait->need;
    if (wait->request)
        return first_stranded(1, (struct request *const *)&wait->request)
                   ? MPI_SUCCESS
                   : request_report_stranded(wait->request);
    if (need && need->kind == NEED_ANY_REQUEST)
        return first_stranded(need->request_count, need->requests) < need->request_count
                   ? MPIX_ERR_PROC_FAILED_PENDING
                   : MPI_SUCCESS;
    if (!need || !need->team)
        return MPI_SUCCESS;
    return need->kind == NEED_MESSAGE ? team_source_failure(need->team, need->peer)
                                      : team_failure(need->team);
}

static void enlist_if_troubled(struct matcher *matcher)
{
    const struct team *team = matcher->team;
    if (!team || !team->owner || !team->owner->trouble)
        return;
    if (!matcher->is_troubled)
        list_append(&troubled_open, &matcher->troubled);
    matcher->is_troubled = true;
    lock_acquire(&matcher->lock);
    matcher->receives_swept = 0;
    lock_release(&matcher->lock);
    sweep(matcher);
}

/* Follows any change to an owner's trouble. */
static void end_what_has_failed(void)
{
    start_polling();
    endpoint.interrupt = interrupt;
    matchers_each(enlist_if_troubled);
    for (int index = 0, count = peers_known(); index < count; index++)
        if (peer_if_built(index))
            sends_abort(peer_if_built(index));
    for (int i = 0; i < FAILURE_OBSERVERS; i++)
        if (failure_observers[i])
            failure_observers[i]();
    progress_wake();
}

static void note_if_member(struct team *team, const struct peer *lost)
{
    if (!team->owner || rank_map_find(&team->map, lost->index) == MPI_UNDEFINED)
        return;
    team->latest_loss = lost->loss_number;
    team->owner->trouble |= TROUBLE_LOSS;
}

static void note_latest_loss(struct matcher *matcher)
{
    if (matcher->team)
        note_if_member((struct team *)matcher->team, latest_lost);
}

static void see_loss(struct peer *peer)
{
    if (!peer_is_lost(peer)) {
        if (failure_observers[SEEN_BY_AGREEMENTS])
            failure_observers[SEEN_BY_AGREEMENTS]();
        return;
    }
    latest_lost = peer;
    matchers_each(note_latest_loss);
    arrivals_abort(peer);
    end_what_has_failed();
}

static void mark_revoked(struct object *owner)
{
    owner->trouble |= TROUBLE_REVOKED;
    LIST_FOR_EACH (link, &dependences) {
        const struct dependence *dependence = CONTAINER_OF(link, struct dependence, link);
        if (dependence->parent == owner)
            mark_revoked(dependence->child);
    }
}

/* Every member that learns of it tells the others, since the first may die before it has. */
static void spread_revocation(const struct team *team)
{
    const struct rank_map *map = &team->map;
    bool by_news = map->size > TOLD_DIRECTLY || rank_map_find(map, job.rank) == MPI_UNDEFINED;
    if (by_news)
        news_spread_revocation(team->context);
    for (int rank = 0; rank < map->size; rank++)
        if (!by_news || rank_map_index(map, rank) >= job.size)
            news_tell_revocation(team_peer(team, rank), team->context);
}

void team_revoke(const struct team *team)
{
    progress_hold();
    if (!(team->owner->trouble & TROUBLE_REVOKED)) {
        mark_revoked(team->owner);
        spread_revocation(team);
        end_what_has_failed();
    }
    progress_release();
}

static void see_revocation(uint64_t context)
{
    struct matcher *matcher = matcher_of(context);
    matcher->was_revoked = true;
    if (matcher->team)
        team_revoke(matcher->team);
}

void failures_see_opening(struct team *team)
{
    struct matcher *matcher = team->matcher;
    if (matcher->is_troubled) {
        list_remove(&troubled_closed, &matcher->troubled);
        closed_count--;
        matcher->is_troubled = false;
    }
    for (int i = 0; i < losses.count; i++)
        note_if_member(team, peer_at(losses.indices[i]));
    if (matcher->was_revoked)
        team_revoke(team);
    enlist_if_troubled(matcher);
}

bool failures_see_closing(struct matcher *matcher)
{
    list_remove(&troubled_open, &matcher->troubled);
    matcher->has_failed = false;
    matcher->is_troubled = team_failure(matcher->team);
    if (!matcher->is_troubled)
        return false;
    if (closed_count++ == MOST_CLOSED) {
        struct matcher *oldest = matcher_at(troubled_closed.first);
        list_remove(&troubled_closed, &oldest->troubled);
        closed_count--;
        oldest->is_troubled = false;
        if (!queue_first(&oldest->messages) && !queue_first(&oldest->receives))
            matcher_remove(oldest);
    }
    matcher->messages_swept = 0;
    list_append(&troubled_closed, &matcher->troubled);
    return true;
}

void dependence_begin(struct dependence *dependence, struct object *parent, struct object *child)
{
    progress_hold();
    *dependence = (struct dependence){.parent = parent, .child = child};
    list_append(&dependences, &dependence->link);
    if (parent->trouble & TROUBLE_REVOKED) {
        mark_revoked(child);
        end_what_has_failed();
    }
    progress_release();
}

bool dependence_is_nested(const struct dependence *dependence)
{
    bool is_nested = false;
    progress_hold();
    LIST_FOR_EACH (link, &dependences)
        is_nested |= CONTAINER_OF(link, struct dependence, link)->child == dependence->parent;
    progress_release();
    return is_nested;
}

void dependence_end(struct dependence *dependence)
{
    progress_hold();
    if (dependence->parent)
        list_remove(&dependences, &dependence->link);
    dependence->parent = dependence->child = NULL;
    progress_release();
}

struct request *request_born_failed(struct object *owner, int error)
{
    static const struct request_kind kind = {.free = request_destroy};
    struct request *request = request_create(sizeof *request, &kind, owner);
    request->status.error = error;
    request_complete(request);
    return request;
}

void failures_open(void)
{
    static const struct news_readers readers = {see_loss, see_revocation, start_polling};
    news_open(&readers);
}

void failures_expect(void)
{
    progress_hold();
    start_polling();
    news_join_rings();
    progress_release();
}

void failures_watch_other_jobs(const struct rank_map *map)
{
    if (!settings.fault_tolerance)
        return;
    progress_hold();
    for (int rank = 0; rank < map->size; rank++)
        if (rank_map_index(map, rank) >= job.size)
            news_watch(peer_at(rank_map_index(map, rank)));
    progress_release();
}

void failures_close(void)
{
    troubled_open = troubled_closed = (struct list){0};
    closed_count = 0;
    news_close();
}
