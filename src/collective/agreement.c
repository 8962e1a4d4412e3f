/* Everything here is under the polling lock. */
#include "collective/agreement.h"

#include "base/allocate.h"
#include "base/search_tree.h"
#include "message/failure.h"
#include "transport/news.h"
#include "transport/outbox.h"

#include <string.h>

enum { CHILDREN = 4, ABSENCES_PER_PART = AM_SURE_PAYLOAD / sizeof(struct absence) };

enum vote_kind { VOTE_BALLOT, VOTE_QUESTION, VOTE_DECISION };

/* Its payload has absences. */
struct vote_header {
    uint64_t context, number;
    int32_t flags[2];
    uint32_t kind, has_more;
};

struct vote {
    struct link link;
    struct peer *from;
    uint64_t number;
    enum vote_kind kind;
    bool has_more; /* parts are still to come */
    struct ballot ballot;
};

/* The agreements of one context, which run one after another. So once one is decided, every living
 * member knows the one before, and only the latest decision need be kept. */
struct minutes {
    uint64_t context, decided;
    struct ballot decision;
    struct list agreements, votes;
    struct link among_sitting;
    struct deferred deferred;
    bool is_deferred;
};

static void *all_minutes;
static struct list sitting; /* those with agreements under way */

static void advance(struct minutes *minutes);

static int compare_minutes(const void *left, const void *right)
{
    uint64_t a = ((const struct minutes *)left)->context;
    uint64_t b = ((const struct minutes *)right)->context;
    return (a > b) - (a < b);
}

static void advance_deferred(struct deferred *deferred)
{
    struct minutes *minutes = CONTAINER_OF(deferred, struct minutes, deferred);
    minutes->is_deferred = false;
    advance(minutes);
}

static struct minutes *minutes_of(uint64_t context)
{
    struct minutes **found =
        tfind(&(struct minutes){.context = context}, &all_minutes, compare_minutes);
    if (found)
        return *found;
    struct minutes *fresh = allocate(1, sizeof *fresh);
    fresh->context = context;
    fresh->deferred.run = advance_deferred;
    return tree_insert(fresh, &all_minutes, compare_minutes);
}

static void advance_soon(struct minutes *minutes)
{
    if (!minutes->is_deferred)
        progress_defer(&minutes->deferred);
    minutes->is_deferred = true;
}

static struct vote *vote_at(struct link *link)
{
    return CONTAINER_OF(link, struct vote, link);
}

static void forget_vote(struct minutes *minutes, struct vote *vote)
{
    list_remove(&minutes->votes, &vote->link);
    free(vote->ballot.absent);
    free(vote);
}

/* Ballots. */

/* Leaves an absence that is there already as it is. */
static void ballot_add(struct ballot *ballot, struct absence absence)
{
    int at = ballot->absent_count;
    while (at > 0 && ballot->absent[at - 1].place > absence.place)
        at--;
    if (at > 0 && ballot->absent[at - 1].place == absence.place)
        return;
    ballot->absent = reallocate(ballot->absent, (size_t)ballot->absent_count + 1, sizeof absence);
    memmove(&ballot->absent[at + 1], &ballot->absent[at],
            (size_t)(ballot->absent_count++ - at) * sizeof absence);
    ballot->absent[at] = absence;
}

static void ballot_merge(struct ballot *ballot, const struct ballot *other)
{
    ballot->flags[0] &= other->flags[0];
    ballot->flags[1] &= other->flags[1];
    const struct absence *theirs = other->absent;
    for (int own = 0, at = 0; own < ballot->absent_count; own++) {
        struct absence *ours = &ballot->absent[own];
        while (at < other->absent_count && theirs[at].place < ours->place)
            at++;
        if (at == other->absent_count || theirs[at].place != ours->place ||
            !theirs[at].is_acknowledged)
            ours->is_acknowledged = false;
    }
    for (int at = 0; at < other->absent_count; at++)
        ballot_add(ballot, (struct absence){theirs[at].place, false});
}

static void send_vote(const struct minutes *minutes, struct peer *to, uint64_t number,
                      enum vote_kind kind, const struct ballot *ballot)
{
    struct vote_header header = {
        minutes->context, number, {ballot->flags[0], ballot->flags[1]}, kind, true};
    for (int sent = 0; header.has_more && !peer_is_gone(to); sent += ABSENCES_PER_PART) {
        int64_t count = smaller(ballot->absent_count - sent, ABSENCES_PER_PART);
        header.has_more = sent + count < ballot->absent_count;
        outbox_send(to, HANDLER_AGREEMENT, &header, sizeof header,
                    count ? &ballot->absent[sent] : NULL, (size_t)count * sizeof(struct absence));
    }
}

static void handle_vote(struct peer *from, const void *header, struct payload payload)
{
    const struct vote_header *part = header;
    if (peer_is_lost(from))
        return;
    struct minutes *minutes = minutes_of(part->context);
    struct link *link = minutes->votes.last;
    while (link && !(vote_at(link)->from == from && vote_at(link)->has_more))
        link = link->previous;
    struct vote *vote = link ? vote_at(link) : allocate(1, sizeof *vote);
    if (!link) {
        *vote = (struct vote){.from = from,
                              .number = part->number,
                              .kind = part->kind,
                              .ballot.flags = {part->flags[0], part->flags[1]}};
        list_append(&minutes->votes, &vote->link);
    }
    vote->has_more = part->has_more;
    for (size_t at = 0; at < payload.length; at += sizeof(struct absence)) {
        struct absence absence;
        memcpy(&absence, (const char *)payload.bytes + at, sizeof absence);
        ballot_add(&vote->ballot, absence);
    }
    advance_soon(minutes);
}

/* The tree. */

struct peer *agreement_member(const struct agreement *agreement, int place)
{
    int first = agreement->groups[0]->size;
    return peer_at(place < first ? rank_map_index(agreement->groups[0], place)
                                 : rank_map_index(agreement->groups[1], place - first));
}

/* Or MPI_UNDEFINED. */
static int place_of(const struct agreement *agreement, int index)
{
    int rank = rank_map_find(agreement->groups[0], index);
    if (rank != MPI_UNDEFINED || !agreement->groups[1])
        return rank;
    rank = rank_map_find(agreement->groups[1], index);
    return rank == MPI_UNDEFINED ? rank : agreement->groups[0]->size + rank;
}

static bool is_gone(const struct agreement *agreement, int place)
{
    return peer_is_gone(agreement_member(agreement, place));
}

/* The root is its own. */
static int parent_of(const struct agreement *agreement)
{
    for (int place = agreement->place; place > 0;) {
        place = (place - 1) / CHILDREN;
        if (!is_gone(agreement, place))
            return place;
    }
    int first = 0;
    while (is_gone(agreement, first))
        first++;
    return first;
}

static struct vote *find_vote(const struct minutes *minutes, enum vote_kind kind,
                              const struct peer *from)
{
    LIST_FOR_EACH (link, &minutes->votes) {
        struct vote *vote = vote_at(link);
        if (vote->number == minutes->decided && vote->kind == kind && !vote->has_more &&
            (!from || vote->from == from))
            return vote;
    }
    return NULL;
}

struct roll_call {
    struct minutes *minutes;
    struct agreement *agreement;
    struct ballot ballot;
};

/* Visits the nearest living members from `place` down, looking through this one. Those that are not
 * below this one are orphans, and may have returned already. */
static void call_roll(struct roll_call *call, int64_t place, bool is_orphan)
{
    struct agreement *agreement = call->agreement;
    if (place >= agreement->size)
        return;
    struct peer *member = agreement_member(agreement, (int)place);
    bool is_self = place == agreement->place;
    if (is_self || peer_is_gone(member)) {
        if (!is_self)
            ballot_add(&call->ballot, (struct absence){(uint32_t)place, false});
        for (int child = 1; child <= CHILDREN; child++)
            call_roll(call, place * CHILDREN + child, is_orphan && !is_self);
    } else if (!find_vote(call->minutes, VOTE_BALLOT, member)) {
        agreement->awaited = member;
        news_watch(member);
        if (is_orphan && !agreement->has_asked)
            send_vote(call->minutes, member, call->minutes->decided, VOTE_QUESTION,
                      &(struct ballot){0});
    }
}

static struct ballot own_ballot(const struct agreement *agreement)
{
    struct ballot ballot = {.flags = {~0, ~0}};
    ballot.flags[agreement->place >= agreement->groups[0]->size] = agreement->flag;
    const struct object *owner = agreement->request.owner;
    for (int i = 0; owner && owner->trouble & TROUBLE_LOSS && i < losses.count; i++) {
        int place = place_of(agreement, losses.indices[i]);
        if (place != MPI_UNDEFINED)
            ballot_add(&ballot,
                       (struct absence){(uint32_t)place, i < agreement->acknowledged_losses});
    }
    return ballot;
}

/* Takes the ballot's memory over. */
static void decide(struct minutes *minutes, struct ballot *decision)
{
    free(minutes->decision.absent);
    minutes->decision = *decision;
    decision->absent = NULL;
    minutes->decided++;
}

/* Says whether the agreement is decided now. */
static bool deliberate(struct minutes *minutes, struct agreement *agreement)
{
    struct vote *decision = find_vote(minutes, VOTE_DECISION, NULL);
    if (decision) {
        decide(minutes, &decision->ballot);
        return true;
    }
    int place = parent_of(agreement);
    bool is_root = place == agreement->place;
    struct peer *parent = agreement_member(agreement, place);
    if (parent == agreement->told)
        return false;
    struct roll_call call = {minutes, agreement, own_ballot(agreement)};
    agreement->awaited = NULL;
    call_roll(&call, is_root ? 0 : agreement->place, true);
    agreement->has_asked = true;
    bool is_whole = !agreement->awaited;
    LIST_FOR_EACH (link, &minutes->votes) {
        const struct vote *vote = vote_at(link);
        if (is_whole && vote->number == minutes->decided && vote->kind == VOTE_BALLOT &&
            !vote->has_more)
            ballot_merge(&call.ballot, &vote->ballot);
    }
    if (is_whole && is_root) {
        decide(minutes, &call.ballot);
    } else if (is_whole) {
        news_watch(parent);
        news_tell_cuts(parent);
        send_vote(minutes, parent, minutes->decided, VOTE_BALLOT, &call.ballot);
        agreement->told = agreement->awaited = parent;
    }
    free(call.ballot.absent);
    return is_whole && is_root;
}

static void answer_votes(struct minutes *minutes)
{
    for (struct link *link = minutes->votes.first, *next; link; link = next) {
        struct vote *vote = vote_at(link);
        next = link->next;
        if (vote->number >= minutes->decided || (vote->has_more && !peer_is_lost(vote->from)))
            continue;
        if (vote->number + 1 == minutes->decided && vote->kind != VOTE_DECISION)
            send_vote(minutes, vote->from, vote->number, VOTE_DECISION, &minutes->decision);
        forget_vote(minutes, vote);
    }
}

static void advance(struct minutes *minutes)
{
    answer_votes(minutes);
    while (minutes->agreements.first) {
        struct agreement *agreement =
            CONTAINER_OF(minutes->agreements.first, struct agreement, link);
        if (!deliberate(minutes, agreement))
            return;
        answer_votes(minutes);
        list_remove(&minutes->agreements, &agreement->link);
        if (!minutes->agreements.first)
            list_remove(&sitting, &minutes->among_sitting);
        if (agreement->conclude)
            agreement->conclude(agreement, &minutes->decision);
        request_complete(&agreement->request);
    }
}

static void see_failure(void)
{
    LIST_FOR_EACH (link, &sitting) {
        struct minutes *minutes = CONTAINER_OF(link, struct minutes, among_sitting);
        CONTAINER_OF(minutes->agreements.first, struct agreement, link)->has_asked = false;
        advance_soon(minutes);
    }
}

static struct need need_member(const struct request *request)
{
    const struct agreement *agreement = (const struct agreement *)request;
    return (struct need){.kind = NEED_MEMBER,
                         .team = agreement->team,
                         .peer = agreement->awaited ? agreement->awaited->index : ANY_PEER};
}

void *agreement_create(size_t size, struct object *owner)
{
    static const struct request_kind kind = {
        .free = request_destroy, .need = need_member, .must_finish = true};
    return request_create(size, &kind, owner);
}

void agreement_start(struct agreement *agreement, uint64_t context)
{
    agreement->size =
        agreement->groups[0]->size + (agreement->groups[1] ? agreement->groups[1]->size : 0);
    agreement->place = place_of(agreement, job.rank);
    progress_hold();
    struct minutes *minutes = minutes_of(context);
    if (!minutes->agreements.first)
        list_append(&sitting, &minutes->among_sitting);
    list_append(&minutes->agreements, &agreement->link);
    advance(minutes);
    progress_release();
}

void agreements_open(void)
{
    am_handlers[HANDLER_AGREEMENT] = handle_vote;
    failure_observers[SEEN_BY_AGREEMENTS] = see_failure;
}

static void free_minutes(void *item)
{
    struct minutes *minutes = item;
    while (minutes->votes.first)
        forget_vote(minutes, vote_at(minutes->votes.first));
    free(minutes->decision.absent);
    free(minutes);
}

void agreements_close(void)
{
    tdestroy(all_minutes, free_minutes);
    all_minutes = NULL;
    sitting = (struct list){0};
}
