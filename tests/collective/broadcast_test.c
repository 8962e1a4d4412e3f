/* Plays the pipelined broadcast's schedules against each other, on a record of who holds what. */
#include "base/allocate.h"
#include "collective/plan.h"
#include "random.h"
#include "unit.h"

#include <stdlib.h>

enum { MOST_SEGMENTS = 128 };

struct player {
    struct schedule schedule;
    int next; /* the first step of its current round */
    int64_t held_bytes;
    int held_count;
    const void *held[MOST_SEGMENTS];
};

static bool holds(const struct player *player, const void *segment)
{
    int i = 0;
    while (i < player->held_count && player->held[i] != segment)
        i++;
    return i < player->held_count;
}

/* The first message to `to` that has not been received, if the sender has got that far. */
static struct step *offer_of(struct player *sender, int to)
{
    for (int i = 0; i < sender->schedule.count; i++) {
        struct step *step = &sender->schedule.steps[i];
        if (step->kind == STEP_FENCE && i >= sender->next)
            break;
        if (step->kind == STEP_SEND && step->rank == to && step->data.count)
            return step;
    }
    return NULL;
}

/* Ends the rank's round if all its messages have been sent. */
static bool advance(struct player *players, int rank, int root)
{
    struct player *player = &players[rank];
    struct step *first = &player->schedule.steps[player->next], *end = first;
    if (player->next == player->schedule.count)
        return false;
    for (; end->kind != STEP_FENCE; end++) {
        if (end->kind == STEP_SEND)
            assert_true(rank == root || holds(player, end->data.address));
        else if (!offer_of(&players[end->rank], rank))
            return false;
    }
    for (struct step *step = first; step < end; step++) {
        if (step->kind != STEP_RECEIVE)
            continue;
        struct step *offer = offer_of(&players[step->rank], rank);
        assert_ptr_equal(offer->data.address, step->data.address);
        assert_int_equal(offer->data.count, step->data.count);
        assert_false(holds(player, step->data.address));
        offer->data.count = 0;
        player->held[player->held_count++] = step->data.address;
        player->held_bytes += step->data.count;
    }
    player->next += (int)(end - first) + 1;
    return true;
}

static void play(int size, int root, int64_t bytes)
{
    struct player *players = allocate((size_t)size, sizeof *players);
    struct team team = {.map = {.size = size, .stride = 1}};
    for (team.rank = 0; team.rank < size; team.rank++) {
        struct subgroup group = subgroup_of(&team);
        schedule_open(&players[team.rank].schedule, 0, false);
        plan_bcast(&players[team.rank].schedule, &group, buffer_of_bytes(&team, bytes), root);
    }
    for (bool advanced = true; advanced;) {
        advanced = false;
        for (int rank = 0; rank < size; rank++)
            advanced |= advance(players, rank, root);
    }
    for (int rank = 0; rank < size; rank++) {
        assert_int_equal(players[rank].next, players[rank].schedule.count);
        assert_int_equal(players[rank].held_bytes, rank == root ? 0 : bytes);
        schedule_close(&players[rank].schedule);
    }
    free(players);
}

static void each_segment_reaches_each_rank_once(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int size = 3; size <= 140; size++)
        for (int64_t least = 64 << 10; least < 4 << 20; least *= 4)
            play(size, (int)random_below(&seed, size), least + random_below(&seed, 3 * least));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_segment_reaches_each_rank_once)};
    datatypes_open();
    int status = cmocka_run_group_tests(tests, NULL, NULL);
    datatypes_close();
    return status;
}
