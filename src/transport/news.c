#include "transport/news.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "job/tolerance.h"
#include "transport/outbox.h"

#include <stdlib.h>
#include <string.h>

static const struct news_readers *readers;

static struct {
    struct news *items; /* all that has been passed on */
    size_t count;
    size_t first_open_cut; /* cuts before this have been settled by an agreement */
    int successor;         /* plus one */
    bool has_open_cuts, is_concluded;
} known;

static void tell(struct peer *peer, struct news news)
{
    outbox_send(peer, HANDLER_NEWS, &news, sizeof news, NULL, 0);
}

static bool rank_is_lost(int rank)
{
    const struct peer *peer = peer_if_built(rank);
    return peer && peer_is_lost(peer);
}

/* The first living rank from `steps` places ahead, which is this one if there is no other. */
static int rank_ahead(int64_t steps, bool on_this_host)
{
    int rank = (int)((job.rank + steps) % job.size);
    while (rank_is_lost(rank) || (on_this_host && !peer_is_local(rank)))
        rank = (rank + 1) % job.size;
    return rank;
}

void news_watch(struct peer *peer)
{
    if (!settings.fault_tolerance || peer->is_watched || peer->index == job.rank)
        return;
    peer->is_watched = true;
    tell(peer, (struct news){.kind = NEWS_NONE});
    const struct transport *transport = peer_transport(peer);
    if (transport->watch)
        transport->watch(peer);
}

void news_join_rings(void)
{
    if (known.is_concluded)
        return;
    int successor = rank_ahead(1, false);
    news_watch(peer_at(successor));
    news_watch(peer_at(rank_ahead(1, true)));
    if (successor + 1 != known.successor && successor != job.rank)
        for (size_t i = 0; i < known.count; i++)
            tell(peer_at(successor), known.items[i]);
    known.successor = successor + 1;
}

static void pass_on(struct news news)
{
    known.items = reallocate(known.items, known.count + 1, sizeof news);
    known.items[known.count++] = news;
    int previous = job.rank;
    for (int64_t steps = 1; steps < job.size && !known.is_concluded; steps *= 2) {
        int rank = rank_ahead(steps, false);
        if (rank != previous && rank != job.rank)
            tell(peer_at(rank), news);
        previous = rank;
    }
}

static _Noreturn void withdraw(const char *reason)
{
    report_warning("%s, so this rank ends", reason);
    job_withdraw(1);
}

/* One that lives after all must hear that it is out, or it would take the others for dead. */
static void give_up(struct peer *peer, struct news cause)
{
    if (peer_is_lost(peer))
        return;
    if (peer->transport)
        tell(peer, cause);
    peer_give_up(peer);
    readers->see_loss(peer);
}

void news_declare_lost(struct peer *peer)
{
    if (peer->index == job.rank && !known.is_concluded)
        withdraw("the other ranks have lost touch with this one");
    if (peer->index == job.rank || peer_is_lost(peer))
        return;
    struct news death = {NEWS_DEATH, peer->name.rank, {peer->name.job}};
    give_up(peer, death);
    if (peer->index < job.size) {
        pass_on(death);
        news_join_rings();
    }
}

static bool may_be_cut(struct news news)
{
    return news.kind == NEWS_BROKEN_LINK || news.kind == NEWS_CUT;
}

enum side { SIDE_NEITHER, SIDE_HERE, SIDE_BEYOND };

/* Of two equal sides, that with the lowest host is taken for the larger. */
static bool is_larger_here(const uint8_t *sides)
{
    int lead = 0, lowest = SIDE_NEITHER;
    for (int host = job.host_count - 1; host >= 0; host--) {
        lead += (sides[host] == SIDE_HERE) - (sides[host] == SIDE_BEYOND);
        lowest = sides[host] == SIDE_NEITHER ? lowest : sides[host];
    }
    return lead ? lead > 0 : lowest == SIDE_HERE;
}

static bool is_known_to_be_dead(int host)
{
    for (int rank = 0; rank < job.size; rank++)
        if (job_host_of(rank) == host && !tolerance_confirms_loss(rank))
            return false;
    return true;
}

/* A host lies beyond a cut if it has no rank left, and one may have been lost to a cut. */
static bool may_go_on_after(struct news news)
{
    uint8_t *sides = allocate((size_t)job.host_count, sizeof *sides);
    int struck = job_host_of(news.rank);
    sides[struck] = SIDE_BEYOND;
    for (size_t i = known.first_open_cut; i < known.count; i++)
        if (may_be_cut(known.items[i]))
            sides[job_host_of(known.items[i].rank)] = SIDE_BEYOND;
    for (int rank = 0; rank < job.size; rank++) {
        bool is_struck = news.kind == NEWS_CUT ? job_host_of(rank) == struck : rank == news.rank;
        if (!is_struck && !rank_is_lost(rank))
            sides[job_host_of(rank)] = SIDE_HERE;
    }
    bool may_go_on = is_larger_here(sides);
    for (int host = 0; host < job.host_count && !may_go_on; host++) {
        if (sides[host] == SIDE_BEYOND && is_known_to_be_dead(host))
            sides[host] = SIDE_NEITHER;
        may_go_on = is_larger_here(sides);
    }
    free(sides);
    return may_go_on;
}

/* Silence strikes a whole host, since a rank that had merely died would have been reported by its
 * neighbour there. While a cut is open, a death on another host may be one more effect of it. */
static void take_loss(struct peer *peer, struct news news, const char *text)
{
    bool is_here = peer->index < job.size && peer_is_local(peer->index);
    if (is_here && news.kind == NEWS_CUT && !text && !known.is_concluded)
        withdraw("the other hosts have lost touch with this one");
    if (peer_is_lost(peer))
        return;
    if (text && news.kind == NEWS_CUT)
        report_warning("%s", text);
    if (news.kind == NEWS_DEATH && known.has_open_cuts)
        news.kind = NEWS_BROKEN_LINK;
    if (is_here || peer->index >= job.size || news.kind == NEWS_DEATH) {
        news_declare_lost(peer);
        return;
    }
    if (!known.is_concluded && !may_go_on_after(news))
        withdraw("this host is cut off from the greater part of the job");
    give_up(peer, news);
    for (int rank = 0; news.kind == NEWS_CUT && rank < job.size; rank++)
        if (job_host_of(rank) == job_host_of(news.rank))
            give_up(peer_at(rank), news);
    known.has_open_cuts = true;
    pass_on(news);
    news_join_rings();
}

void news_tell_cuts(struct peer *peer)
{
    if (!known.has_open_cuts || peer->index >= job.size)
        return;
    for (size_t i = known.first_open_cut; i < known.count; i++)
        if (may_be_cut(known.items[i]))
            tell(peer, known.items[i]);
}

bool news_has_open_cuts(void)
{
    return known.has_open_cuts;
}

void news_forget_cuts(void)
{
    known.has_open_cuts = false;
    known.first_open_cut = known.count;
}

void news_spread_revocation(uint64_t context)
{
    for (size_t i = known.count; i-- > 0;)
        if (known.items[i].kind == NEWS_REVOCATION && known.items[i].context == context)
            return;
    pass_on((struct news){.kind = NEWS_REVOCATION, .context = context});
}

void news_tell_revocation(struct peer *peer, uint64_t context)
{
    if (peer->index != job.rank && !peer_is_gone(peer))
        tell(peer, (struct news){.kind = NEWS_REVOCATION_FOR_YOU, .context = context});
}

static void take_report(const struct loss_report *report)
{
    struct news news = report->news;
    if (news.kind == NEWS_REVOCATION)
        news_spread_revocation(news.context);
    if (news.kind >= NEWS_REVOCATION) {
        readers->see_revocation(news.context);
        return;
    }
    struct peer *peer = peer_at(peer_index_of((struct peer_name){news.job, news.rank}));
    if (news.kind != NEWS_END) {
        take_loss(peer, news, report->text);
    } else if (!peer_is_gone(peer)) {
        peer->has_ended = true;
        readers->see_loss(peer);
    }
}

bool news_poll(void)
{
    bool worked = false;
    for (struct loss_report *report = NULL; (report = loss_report_take()); free(report)) {
        take_report(report);
        free(report->text);
        worked = true;
    }
    return worked;
}

static void handle_news(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    const struct news *news = header;
    bool is_loss = news->kind < NEWS_REVOCATION;
    if (news->kind == NEWS_NONE || peer_is_lost(from) || (is_loss && !settings.fault_tolerance))
        return;
    loss_report_add(*news, NULL);
    readers->expect_news();
}

void news_open(const struct news_readers *given)
{
    readers = given;
    am_handlers[HANDLER_NEWS] = handle_news;
}

void news_conclude(void)
{
    known.is_concluded = true;
}

void news_close(void)
{
    free(known.items);
    memset(&known, 0, sizeof known);
    losses_close();
}
