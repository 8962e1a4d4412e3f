#include "tools/mpiexec/picture.h"

#include "base/place.h"
#include "tools/mpiexec/cycle.h"
#include "tools/mpiexec/stacks.h"
#include "tools/mpiexec/waiters.h"

#include <stdio.h>

enum {
    MOST_LINES = 16,
    MOST_STACKS = 6,
    MOST_FRAMES = 24, /* of all stacks together */
    FEW_RUNNING = 3,
    MOST_RANGES = 8,
    LEAST_IN_PATTERN = 3, /* fewer ranks than this are clearer with their peers' numbers */
};

/* One thread's state, or that of a rank with no waiting thread. */
struct state {
    const struct rank *rank;
    const struct waiter *waiter; /* or NULL */
    const char *frames;
    char *text;
    char *pattern; /* the same, with its peer named by its distance; or NULL */
};

struct states {
    struct state *items;
    size_t count;
};

static char *pattern_of(const struct rank *rank, const struct rank *peer,
                        const struct account *account, const char *place)
{
    if (!peer || peer->world != rank->world || peer == rank)
        return NULL;
    int size = rank->world->size;
    int above = (peer->number - rank->number + size) % size;
    char *name = above <= size / 2 ? text_format("(rank + %d)", above)
                                   : text_format("(rank - %d)", size - above);
    char *pattern = account_sentence(account, place, name);
    free(name);
    return pattern;
}

static void describe_waiter(struct state *state)
{
    const struct account *account = &state->waiter->account;
    const struct rank *peer = waiter_peer(state->waiter);
    /* Whom a collective waits for depends on its algorithm. */
    const char *name = account->role == ROLE_MEMBER ? "other ranks"
                       : peer                       ? peer->name
                                                    : "a rank of another job";
    char *place = place_among(state->frames);
    state->text = account_sentence(account, place, name);
    if (account->role != ROLE_MEMBER)
        state->pattern = pattern_of(state->rank, peer, account, place);
    free(place);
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

static void add_states_of(const struct rank *rank, struct states *states, struct stacks *stacks)
{
    const struct waiter *waiter = waiter_first(rank);
    pid_t process = server_process_of(rank) ? server_process_of(rank) : rank->process;
    do {
        add_state(states, (struct state){.rank = rank, .waiter = waiter});
        stacks_add(stacks, process, waiter ? waiter->account.place : NULL);
    } while (waiter && (waiter = waiter_next(waiter)));
}

/* Ranks that compute are each on another line of their innermost function. */
static void drop_first_line_number(char *frames)
{
    char *end = strchrnul(frames, '\n');
    char *mark = memrchr(frames, ':', (size_t)(end - frames));
    mark = mark ? mark : strstr(frames, "+0x");
    if (mark && mark < end && mark[1] >= '0' && mark[1] <= '9')
        memmove(mark, end, strlen(end) + 1);
}

static void describe_states(struct states *states, char **frames)
{
    size_t running = 0;
    for (size_t i = 0; i < states->count; i++)
        running += !states->items[i].waiter && *frames[i];
    for (size_t i = 0; i < states->count; i++) {
        struct state *state = &states->items[i];
        state->frames = frames[i];
        if (state->waiter)
            describe_waiter(state);
        else
            state->text = duplicate_text(activity_of(state->rank));
        if (!state->waiter && running > FEW_RUNNING)
            drop_first_line_number(frames[i]);
    }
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

static int by_sight(const struct state *first, const struct state *second)
{
    int order = strcmp(first->text, second->text);
    return order ? order : strcmp(first->frames, second->frames);
}

static int by_sight_and_rank(const void *first, const void *second)
{
    int order = by_sight(first, second);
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

/* States with one text and stack, of one world, in the order of their ranks. */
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

static bool share_stack(struct run first, struct run second)
{
    return strcmp(first.first->frames, second.first->frames) == 0;
}

static bool has_stack_of(const struct run *runs, size_t count, struct run run)
{
    for (size_t i = 0; i < count; i++)
        if (share_stack(runs[i], run))
            return true;
    return false;
}

/* The odd rank out is the one to look at, so each stack gets a line before any gets a second. */
static void keep_each_stack(struct run *runs, size_t count)
{
    for (size_t i = 0, kept = 0; i < count && kept < MOST_LINES; i++) {
        struct run run = runs[i];
        if (has_stack_of(runs, kept, run))
            continue;
        memmove(runs + kept + 1, runs + kept, (i - kept) * sizeof run);
        runs[kept++] = run;
    }
    qsort(runs, MOST_LINES, sizeof *runs, by_first_rank);
}

/* Lines that share a stack stand together above it. */
static void add_runs(struct words *picture, const struct run *runs, size_t count)
{
    int stack_count = 0;
    for (size_t i = 0; i < count; i++)
        stack_count += !has_stack_of(runs, i, runs[i]) && *runs[i].first->frames;
    int most_frames = MOST_FRAMES / (int)larger(1, smaller(stack_count, MOST_STACKS));
    for (size_t i = 0, shown = 0; i < count; i++) {
        if (has_stack_of(runs, i, runs[i]))
            continue;
        for (size_t j = i; j < count; j++)
            if (share_stack(runs[i], runs[j]))
                add_line(picture, runs[j]);
        if (*runs[i].first->frames && shown++ < MOST_STACKS)
            stacks_draw(picture, runs[i].first->frames, most_frames);
    }
}

static void add_lines(struct words *picture, struct states *states)
{
    qsort(states->items, states->count, sizeof *states->items, by_sight_and_rank);
    struct run *runs = allocate(states->count, sizeof *runs);
    size_t count = 0;
    for (const struct state *state = states->items; state < states->items + states->count;
         state++) {
        if (!count || by_sight(state - 1, state) != 0 ||
            state[-1].rank->world != state->rank->world)
            runs[count++].first = state;
        runs[count - 1].end = state + 1;
    }
    qsort(runs, count, sizeof *runs, by_first_rank);
    if (count > MOST_LINES)
        keep_each_stack(runs, count);
    add_runs(picture, runs, (size_t)smaller((int64_t)count, MOST_LINES));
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
    struct stacks stacks = {0};
    for (int i = 0; i < world_count; i++)
        for (int j = 0; j < worlds[i]->size; j++)
            add_states_of(&worlds[i]->ranks[j], &states, &stacks);
    if (!states.count)
        return;
    struct words frames = {0};
    stacks_name(&stacks, &frames);
    describe_states(&states, frames.items);
    adopt_patterns(&states);
    add_lines(picture, &states);
    cycle_describe(picture);
    add_remarks(picture);
    for (size_t i = 0; i < states.count; i++) {
        free(states.items[i].text);
        free(states.items[i].pattern);
    }
    free(states.items);
    words_free(&frames);
}

void picture_show(void)
{
    struct words picture = {0};
    picture_draw(&picture);
    for (int i = 0; i < picture.count; i++)
        output_note("%s", picture.items[i]);
    words_free(&picture);
}
