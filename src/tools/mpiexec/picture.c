#include "tools/mpiexec/picture.h"

#include "base/place.h"
#include "tools/mpiexec/cycle.h"
#include "tools/mpiexec/waiters.h"

#include <stdio.h>

enum {
    MOST_LINES = 32,
    MOST_RANGES = 8,
    MOST_PLACES = 32,
    LEAST_IN_PATTERN = 3, /* fewer ranks than this are clearer with their peers' numbers */
};

/* One thread's state, or that of a rank with no waiting thread. */
struct state {
    const struct rank *rank;
    char *text;
    char *pattern; /* the same, with its peer named by its distance; or NULL */
};

struct states {
    struct state *items;
    size_t count;
};

static const char *resolve(const char *exported)
{
    static struct words known, resolved;
    for (int i = 0; i < known.count; i++)
        if (strcmp(known.items[i], exported) == 0)
            return resolved.items[i];
    if (known.count == MOST_PLACES) {
        words_free(&known);
        words_free(&resolved);
    }
    char *place = place_resolve(exported);
    words_add(&known, "%s", exported);
    words_add(&resolved, "%s", place);
    free(place);
    return resolved.items[resolved.count - 1];
}

static char *pattern_of(const struct rank *rank, const struct rank *peer,
                        const struct account *account)
{
    if (!peer || peer->world != rank->world || peer == rank)
        return NULL;
    int size = rank->world->size;
    int above = (peer->number - rank->number + size) % size;
    char *name = above <= size / 2 ? text_format("(rank + %d)", above)
                                   : text_format("(rank - %d)", size - above);
    char *pattern = account_sentence(account, resolve(account->place), name);
    free(name);
    return pattern;
}

static struct state state_of_waiter(const struct rank *rank, const struct waiter *waiter)
{
    const struct account *account = &waiter->account;
    const struct rank *peer = waiter_peer(waiter);
    /* Whom a collective waits for depends on its algorithm. */
    const char *name = account->role == ROLE_MEMBER ? "other ranks"
                       : peer                       ? peer->name
                                                    : "a rank of another job";
    return (struct state){rank, account_sentence(account, resolve(account->place), name),
                          account->role == ROLE_MEMBER ? NULL : pattern_of(rank, peer, account)};
}

static const char *activity_of(const struct rank *rank)
{
    if (!rank->process)
        return rank->stage == STAGE_LEFT ? "ended after MPI_Finalize" : "ended";
    return rank->stage == STAGE_OUTSIDE ? "running, before MPI_Init"
           : rank->stage == STAGE_LEFT  ? "running, after MPI_Finalize"
                                        : "running, with no long wait in MPI";
}

static void add_state(struct states *states, struct state state)
{
    if ((states->count & (states->count - 1)) == 0)
        states->items = reallocate(states->items, 2 * states->count + 1, sizeof state);
    states->items[states->count++] = state;
}

static void add_states_of(const struct rank *rank, struct states *states)
{
    const struct waiter *waiter = waiter_first(rank);
    if (!waiter)
        add_state(states, (struct state){rank, duplicate_text(activity_of(rank)), NULL});
    for (; waiter; waiter = waiter_next(waiter))
        add_state(states, state_of_waiter(rank, waiter));
}

static int by_rank(const struct state *first, const struct state *second)
{
    int worlds_apart = first->rank->world->number - second->rank->world->number;
    return worlds_apart ? worlds_apart : first->rank->number - second->rank->number;
}

static int by_pattern(const void *first, const void *second)
{
    const char *patterns[] = {((const struct state *)first)->pattern,
                              ((const struct state *)second)->pattern};
    return strcmp(patterns[0] ? patterns[0] : "", patterns[1] ? patterns[1] : "");
}

static int by_text_and_rank(const void *first, const void *second)
{
    int order = strcmp(((const struct state *)first)->text, ((const struct state *)second)->text);
    return order ? order : by_rank(first, second);
}

static void adopt_patterns(struct states *states)
{
    qsort(states->items, states->count, sizeof *states->items, by_pattern);
    for (struct state *first = states->items, *end = first; first < states->items + states->count;
         first = end) {
        while (end < states->items + states->count && by_pattern(first, end) == 0)
            end++;
        for (struct state *state = first;
             first->pattern && end - first >= LEAST_IN_PATTERN && state < end; state++) {
            free(state->text);
            state->text = duplicate_text(state->pattern);
        }
    }
}

/* States with one text, of one world, in the order of their ranks. */
struct run {
    const struct state *first, *end;
};

static int by_first_rank(const void *first, const void *second)
{
    return by_rank(((const struct run *)first)->first, ((const struct run *)second)->first);
}

static void add_line(struct words *picture, struct run run)
{
    char ranges[MOST_RANGES * sizeof ", 8191-8191"] = "";
    const struct state *state = run.first;
    for (int count = 0; state < run.end && count < MOST_RANGES; count++) {
        int first = state->rank->number;
        int last = first;
        for (; state < run.end && state->rank->number <= last + 1; state++)
            last = state->rank->number;
        size_t length = strlen(ranges);
        snprintf(ranges + length, sizeof ranges - length, first == last ? "%s%d" : "%s%d-%d",
                 count ? ", " : "", first, last);
    }
    const struct rank *rank = run.first->rank;
    char *more =
        state < run.end ? text_format(" and %td more", run.end - state) : duplicate_text("");
    const char *spawn = strstr(rank->name, " of ");
    words_add(picture, "  rank%s %s%s%s: %s", rank == run.end[-1].rank ? "" : "s", ranges, more,
              spawn ? spawn : "", run.first->text);
    free(more);
}

static void add_lines(struct words *picture, struct states *states)
{
    qsort(states->items, states->count, sizeof *states->items, by_text_and_rank);
    struct run *runs = allocate(states->count, sizeof *runs);
    size_t count = 0;
    for (const struct state *state = states->items; state < states->items + states->count;
         state++) {
        if (!count || strcmp(state[-1].text, state->text) != 0 ||
            state[-1].rank->world != state->rank->world)
            runs[count++].first = state;
        runs[count - 1].end = state + 1;
    }
    qsort(runs, count, sizeof *runs, by_first_rank);
    for (size_t i = 0; i < count && i < MOST_LINES; i++)
        add_line(picture, runs[i]);
    if (count > MOST_LINES)
        words_add(picture, "  and ranks in %zu other states", count - MOST_LINES);
    free(runs);
}

static void add_remarks(struct words *picture)
{
    int first = picture->count;
    LIST_FOR_EACH (link, &running_ranks) {
        const struct waiter *waiter = waiter_first(CONTAINER_OF(link, struct rank, running));
        if (!waiter || !*waiter->account.remark)
            continue;
        int line = first;
        while (line < picture->count && !strstr(picture->items[line], waiter->account.remark))
            line++;
        if (line == picture->count)
            words_add(picture, "  %s", waiter->account.remark);
    }
}

void picture_draw(struct words *picture)
{
    struct states states = {0};
    for (int i = 0; i < world_count; i++)
        for (int j = 0; j < worlds[i]->size; j++)
            add_states_of(&worlds[i]->ranks[j], &states);
    if (!states.count)
        return;
    adopt_patterns(&states);
    add_lines(picture, &states);
    cycle_describe(picture);
    add_remarks(picture);
    for (size_t i = 0; i < states.count; i++) {
        free(states.items[i].text);
        free(states.items[i].pattern);
    }
    free(states.items);
}

void picture_show(void)
{
    struct words picture = {0};
    picture_draw(&picture);
    for (int i = 0; i < picture.count; i++)
        output_note("%s", picture.items[i]);
    words_free(&picture);
}
