#include "tools/mpiexec/cycle.h"

#include "tools/mpiexec/waiters.h"

enum { MOST_NAMED = 6 };

/* The rank that it waits for, or NULL if that is not known. */
static const struct rank *awaited_by(const struct rank *rank)
{
    for (const struct waiter *waiter = waiter_first(rank); waiter; waiter = waiter_next(waiter))
        if (waiter->account.role != ROLE_PLACE && waiter_peer(waiter))
            return waiter_peer(waiter);
    return NULL;
}

/* After as many steps as there are ranks, a walk has ended or is in a cycle. */
static const struct rank *walk_from(const struct rank *rank)
{
    for (int steps = 0; steps <= running_count && awaited_by(rank); steps++)
        rank = awaited_by(rank);
    return rank;
}

static bool comes_before(const struct rank *first, const struct rank *second)
{
    return first->world == second->world ? first->number < second->number
                                         : first->world->number < second->world->number;
}

static void describe_cycle(struct words *picture, const struct rank *member)
{
    const struct rank *first = member;
    int length = 0;
    bool all_send = true;
    bool all_together = true;
    for (const struct rank *rank = member; !length || rank != member;
         rank = awaited_by(rank), length++) {
        first = comes_before(rank, first) ? rank : first;
        all_send &= waiter_first(rank)->account.role == ROLE_RECEIVER;
        all_together &= waiter_first(rank)->account.role == ROLE_MEMBER;
    }
    char *chain = text_format("%s waits for", first->name);
    const struct rank *rank = awaited_by(first);
    for (int named = 1; named < length && named < MOST_NAMED; named++, rank = awaited_by(rank)) {
        char *earlier = chain;
        chain = text_format("%s %s, which waits for", earlier, rank->name);
        free(earlier);
    }
    if (length > MOST_NAMED)
        words_add(picture, "  the cycle: %s %s, and so on through %d ranks", chain, rank->name,
                  length);
    else
        words_add(picture, "  the cycle: %s %s", chain, length == 1 ? "itself" : first->name);
    free(chain);
    if (all_send)
        words_add(picture,
                  "  a send may wait for its receive: post MPI_Irecv first, or use MPI_Sendrecv");
    if (all_together)
        words_add(
            picture,
            "  collectives must agree in order, root and size: mpiexec --check compares them");
}

void cycle_describe(struct words *picture)
{
    const struct rank *start = NULL;
    for (struct link *link = running_ranks.first; link && !start; link = link->next)
        if (awaited_by(CONTAINER_OF(link, struct rank, running)))
            start = CONTAINER_OF(link, struct rank, running);
    if (!start)
        return;
    const struct rank *end = walk_from(start);
    if (awaited_by(end))
        describe_cycle(picture, end);
    else if (!waiter_first(end))
        words_add(picture, "  %s is held up by %s, which %s", start->name, end->name,
                  end->process ? "is running" : "has ended");
}
