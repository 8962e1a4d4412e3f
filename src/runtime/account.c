#include "runtime/account.h"

#include "base/allocate.h"
#include "base/place.h"
#include "base/stack.h"
#include "comm/comm.h"
#include "message/receive.h"
#include "object/name.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_MESSAGES_SEEN = 1000 }; /* in each queue, in the search for a near miss */

/* The other teams carry collectives and windows, whose messages and tags mean nothing to a user. */
static bool is_point_to_point(const struct team *team)
{
    return team && team->owner && team->owner->kind == OBJECT_COMM &&
           team == &((const struct comm *)team->owner)->team;
}

static char *name_of_owner(const struct team *team)
{
    if (!team || !team->owner || team->owner->kind == OBJECT_FILE)
        return duplicate_text("");
    char name[MPI_MAX_OBJECT_NAME];
    name_get("", team->owner, name, sizeof name, NULL);
    if (*name)
        return text_format(" on %s", name);
    return text_format(" on an unnamed %s of %d rank%s",
                       team->owner->kind == OBJECT_WINDOW ? "window" : "communicator",
                       team->map.size, team->map.size == 1 ? "" : "s");
}

/* Under the polling lock. */
static struct {
    const struct need *need;
    char *found;
} search;

/* NULL unless the message differs from the wanted one in just one way. */
static char *compare(const struct message *message, const struct team *team)
{
    const struct need *need = search.need;
    bool same_team = team == need->team;
    bool same_sender = need->peer == ANY_PEER || need->peer == message->from->index;
    bool same_tag = need->tag == MPI_ANY_TAG || need->tag == message->entry.tag;
    if (same_team + same_sender + same_tag != 2 || message->entry.tag < 0)
        return NULL;
    if (!same_tag)
        return text_format("; one has come, but with tag %d", message->entry.tag);
    if (!same_sender)
        return text_format("; one has come, but from rank %d", message->from->name.rank);
    char *owner = name_of_owner(team);
    char *text = text_format("; one has come, but%s", owner);
    free(owner);
    return text;
}

static void search_matcher(struct matcher *matcher)
{
    if (!is_point_to_point(matcher->team))
        return;
    lock_acquire(&matcher->lock);
    const struct link *link = matcher->messages.entries.first;
    for (int seen = 0; link && !search.found && seen < MOST_MESSAGES_SEEN;
         seen++, link = link->next)
        search.found = compare(CONTAINER_OF(link, struct message, entry.order), matcher->team);
    lock_release(&matcher->lock);
}

static char *find_near_miss(const struct need *need)
{
    search.need = need;
    search.found = NULL;
    if (need->kind == NEED_MESSAGE) {
        search_matcher(need->team->matcher);
        matchers_each(search_matcher);
    }
    return search.found ? search.found : duplicate_text("");
}

/* Also counts the other requests that would end the wait. */
static struct need need_of_wait(const struct wait *wait, int *others)
{
    struct need need = need_of(NEED_UNKNOWN, NULL, 0, 0);
    if (wait->request)
        return request_need(wait->request);
    if (!wait->need || wait->need->kind != NEED_ANY_REQUEST)
        return wait->need ? *wait->need : need;
    *others = -1;
    for (int i = 0; i < wait->need->request_count; i++) {
        const struct request *request = wait->need->requests[i];
        if (!request || request->state == REQUEST_INACTIVE)
            continue;
        struct need next = request_need(request);
        if (++*others == 0 || next.kind == NEED_COMPLETION)
            need = next;
    }
    return need;
}

static const char *object_of(const struct need *need)
{
    bool anyone = need->peer == ANY_PEER;
    switch (need->kind) {
    case NEED_MESSAGE:
        return anyone ? "waits for a message from any rank" : "waits for a message from ";
    case NEED_RECEIVE:
        return anyone ? "waits for its sends to be received" : "waits for a receive by ";
    case NEED_MEMBER:
        return anyone ? "waits for another rank" : "waits for ";
    case NEED_LOCK:
        return "waits for the lock of ";
    case NEED_COMPLETION:
        return "waits for a generalized request";
    case NEED_CALLER:
        return "waits for another job";
    default:
        return "waits";
    }
}

static char *circumstances_of(const struct need *need, int others)
{
    bool has_tag = need->team && (need->kind == NEED_MESSAGE || need->kind == NEED_RECEIVE);
    char *tag = !has_tag                   ? duplicate_text("")
                : need->tag == MPI_ANY_TAG ? duplicate_text(" with any tag")
                                           : text_format(" with tag %d", need->tag);
    char *owner = name_of_owner(need->team);
    char *text = others > 0 ? text_format("%s%s, or for %d other request%s", tag, owner, others,
                                          others == 1 ? "" : "s")
                            : text_format("%s%s", tag, owner);
    free(owner);
    free(tag);
    return text;
}

void account_of_wait(const struct wait *wait, struct account *account)
{
    struct place place;
    place_capture(&place);
    struct trace_text *trace = allocate(1, sizeof *trace);
    trace_add_callers(trace);
    *account = (struct account){.call = place_call(&place), .place = duplicate_text(trace->bytes)};
    free(trace);

    progress_hold();
    int others = 0;
    struct need need = need_of_wait(wait ? wait : &(struct wait){0}, &others);
    if ((need.kind == NEED_MESSAGE || need.kind == NEED_RECEIVE) && need.team &&
        (!is_point_to_point(need.team) || (need.tag < 0 && need.tag != MPI_ANY_TAG)))
        need.kind = NEED_MEMBER;
    account->object = duplicate_text(wait ? object_of(&need) : "is called again and again in vain");
    account->circumstances = circumstances_of(&need, others);
    account->near_miss = find_near_miss(&need);
    account->remark = duplicate_text(need.remark ? need.remark : "");
    progress_release();

    struct peer_name peer =
        need.peer == ANY_PEER ? (struct peer_name){0, -1} : peer_name_at(need.peer);
    account->peer_job = peer.job;
    account->peer_rank = peer.rank;
    account->role = need.kind == NEED_MEMBER    ? ROLE_MEMBER
                    : need.kind == NEED_LOCK    ? ROLE_PLACE
                    : need.kind == NEED_RECEIVE ? ROLE_RECEIVER
                                                : ROLE_SENDER;
    if (need.kind == NEED_COMPLETION)
        account->doubt = duplicate_text("may yet complete a generalized request");
}
