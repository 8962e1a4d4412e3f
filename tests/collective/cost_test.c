/* Counts what each collective costs, by planning the real schedule of every rank and playing them
 * against each other. In the model a rank sends one message and receives one at a time. The
 * critical path is found twice: with each message costing one step, and with it costing its bytes.
 *
 * With no argument it is a quick test. `cost_test RANKS` prints a table for up to that many. */
#include "base/allocate.h"
#include "collective/hosts.h"
#include "collective/plan.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SMALL = 8, MEDIUM = 2 << 10, BLOCK = 16 << 10, VECTOR = 64 << 20, ANY_SIZE = 1 << 30 };

static const struct collective_case {
    const char *name;
    enum operation_kind kind;
    int bytes; /* of the vector, or of one block */
    /* Bounds on the critical path: in steps per doubling of the ranks (0 for one to each rank, and
     * -1 for a pipeline), and in multiples of the bytes that some rank cannot avoid moving. */
    double steps, volume;
    int most_ranks; /* a schedule with a step for each rank takes quadratic time to count */
    int ranks_per_host;
    bool irregular;
} cases[] = {
    {"barrier", OPERATION_BARRIER, 0, 1, 0, ANY_SIZE, 1, false},
    {"bcast", OPERATION_BCAST, SMALL, 1, 0, ANY_SIZE, 1, false},
    {"bcast", OPERATION_BCAST, 128 << 10, -1, 2, ANY_SIZE, 1, false},
    {"bcast", OPERATION_BCAST, 1 << 20, -1, 1.4, ANY_SIZE, 1, false},
    {"bcast", OPERATION_BCAST, VECTOR, -1, 1.05, ANY_SIZE, 1, false},
    {"gather", OPERATION_GATHER, SMALL, 1.5, 1.5, ANY_SIZE, 1, false},
    {"gather", OPERATION_GATHER, BLOCK, 0, 1, ANY_SIZE, 1, false},
    {"gatherv", OPERATION_GATHER, SMALL, 1.5, 0, ANY_SIZE, 1, true},
    {"gatherv", OPERATION_GATHER, MEDIUM, 3, 1.6, ANY_SIZE, 1, true},
    {"gatherv", OPERATION_GATHER, BLOCK, 0, 1.02, ANY_SIZE, 1, true},
    {"scatter", OPERATION_SCATTER, SMALL, 1.5, 1.5, ANY_SIZE, 1, false},
    {"scatter", OPERATION_SCATTER, BLOCK, 0, 1, ANY_SIZE, 1, false},
    {"scatterv", OPERATION_SCATTER, SMALL, 1.5, 0, ANY_SIZE, 1, true},
    {"scatterv", OPERATION_SCATTER, MEDIUM, 3, 1.6, ANY_SIZE, 1, true},
    {"scatterv", OPERATION_SCATTER, BLOCK, 0, 1.02, ANY_SIZE, 1, true},
    {"allgather", OPERATION_ALLGATHER, SMALL, 2, 1, ANY_SIZE, 1, false},
    {"allgather", OPERATION_ALLGATHER, BLOCK, 2, 1, ANY_SIZE, 1, false},
    {"allgatherv", OPERATION_ALLGATHER, BLOCK, 2, 1, 4096, 1, true},
    {"alltoall", OPERATION_ALLTOALL, SMALL, 3, 0, ANY_SIZE, 1, false},
    {"alltoall", OPERATION_ALLTOALL, BLOCK, 0, 1.5, 1024, 1, false},
    {"reduce", OPERATION_REDUCE, SMALL, 1, 0, ANY_SIZE, 1, false},
    {"reduce", OPERATION_REDUCE, VECTOR, 5, 2.7, ANY_SIZE, 1, false},
    {"allreduce", OPERATION_ALLREDUCE, SMALL, 1.5, 0, ANY_SIZE, 1, false},
    {"allreduce", OPERATION_ALLREDUCE, VECTOR, 5, 2.7, ANY_SIZE, 1, false},
    {"reduce_scatter", OPERATION_REDUCE_SCATTER, SMALL, 3, 0, ANY_SIZE, 1, false},
    {"reduce_scatter", OPERATION_REDUCE_SCATTER, BLOCK, 3, 2.3, ANY_SIZE, 1, false},
    {"scan", OPERATION_SCAN, SMALL, 1, 0, ANY_SIZE, 1, false},
    {"scan", OPERATION_SCAN, VECTOR, 5, 3.4, ANY_SIZE, 1, false},
    {"barrier by host", OPERATION_BARRIER, 0, 3, 0, ANY_SIZE, 64, false},
    {"bcast by host", OPERATION_BCAST, SMALL, 3, 0, ANY_SIZE, 64, false},
    {"allreduce by host", OPERATION_ALLREDUCE, SMALL, 3, 0, ANY_SIZE, 64, false},
    {"allgather by host", OPERATION_ALLGATHER, SMALL, 3.5, 0, ANY_SIZE, 64, false},
};

struct event {
    enum step_kind kind;
    int peer;
    int64_t bytes;
};

enum { STEPS, BYTES, MEASURES };

struct letter {
    struct letter *next;
    int from;
    int64_t bytes, posted[MEASURES];
};

struct player {
    struct event *events;
    int count, next, oldest;
    int64_t sending[MEASURES], receiving[MEASURES]; /* when each port is free again */
    struct letter *letters, **last;
    bool queued;
};

struct cost {
    int64_t path[MEASURES], messages, between_hosts, longest_schedule;
};

static int ranks_per_host;

static int host_of(int index)
{
    return index / ranks_per_host;
}

static struct operation describe(const struct collective_case *chosen, int size,
                                 const struct spread *spread)
{
    /* Planning touches no data, so any distinct addresses will do. */
    struct datatype *type = datatype_predefined(NUMBER_MPI_DOUBLE);
    struct buffer send = {(void *)(1ULL << 44), chosen->bytes / type->size, type}, receive = send;
    receive.address = (void *)(1ULL << 45);
    if (chosen->kind == OPERATION_REDUCE_SCATTER)
        send.count *= size;
    bool scatters = chosen->kind == OPERATION_SCATTER;
    return (struct operation){chosen->kind,
                              .irregular = chosen->irregular,
                              .root = size / 3,
                              .op = op_predefined(NUMBER_MPI_SUM),
                              .send = {send, chosen->irregular && scatters ? spread : NULL},
                              .receive = {receive, chosen->irregular && !scatters ? spread : NULL}};
}

/* Plans a sequel as if the headers had come, each telling of a block of `bytes`. */
static void plan_any_sequel(struct schedule *schedule, int64_t bytes)
{
    struct step *last = &schedule->steps[schedule->count - 1];
    if (last->kind != STEP_SEQUEL)
        return;
    for (struct step *step = schedule->steps; step < last; step++) {
        struct block_header *headers = step->data.address;
        for (size_t i = 0; step->kind == STEP_RECEIVE && i < step->data.count / sizeof *headers;
             i++)
            headers[i].length = bytes;
    }
    last->planner(schedule, last->context);
}

static void record(struct player *player, struct team *team, const struct team_hosts *hosts,
                   const struct operation *operation, struct cost *cost)
{
    struct schedule schedule;
    schedule_open(&schedule, 0, false);
    schedule.op = op_predefined(NUMBER_MPI_SUM);
    plan_by_host(&schedule, team, hosts, operation);
    plan_any_sequel(&schedule, buffer_bytes(operation->send.data));
    schedule_fence(&schedule);
    assert_int_equal(schedule.error, MPI_SUCCESS);
    cost->longest_schedule = larger(cost->longest_schedule, schedule.count);
    player->events = allocate((size_t)schedule.count + 1, sizeof *player->events);
    player->last = &player->letters;
    for (struct step *step = schedule.steps; step < schedule.steps + schedule.count; step++) {
        if (step->kind == STEP_FENCE)
            player->events[player->count++] = (struct event){.kind = STEP_FENCE};
        else if (step->kind == STEP_SEND || step->kind == STEP_RECEIVE)
            player->events[player->count++] =
                (struct event){step->kind, step->rank, buffer_bytes(step->data)};
    }
    schedule_close(&schedule);
}

static void record_all(const struct collective_case *chosen, struct player *players, int size,
                       struct cost *cost)
{
    int *counts = allocate(2 * (size_t)size, sizeof *counts), *starts = counts + size;
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = chosen->bytes / (int)sizeof(double);
        starts[rank] = chosen->irregular ? rank * counts[rank] : 0;
    }
    struct spread spread = {{counts, false}, {starts, false}, NULL};
    struct operation operation = describe(chosen, size, &spread);
    struct team team = {.map = {.size = size, .stride = 1}};
    struct team_hosts *hosts = NULL;
    ranks_per_host = chosen->ranks_per_host;
    for (team.rank = 0; team.rank < size; team.rank++) {
        if (ranks_per_host > 1 && team.rank % ranks_per_host == 0) {
            hosts_destroy(hosts);
            hosts = hosts_create(&team, host_of, host_of(size - 1) + 1);
        }
        if (hosts)
            hosts->local.rank = team.rank % ranks_per_host;
        record(&players[team.rank], &team, hosts, &operation, cost);
    }
    hosts_destroy(hosts);
    free(counts);
}

static void post(struct player *from, int rank, struct player *to, int64_t bytes)
{
    struct letter *letter = allocate(1, sizeof *letter);
    *letter = (struct letter){NULL, rank, bytes, {from->sending[STEPS], from->sending[BYTES]}};
    from->sending[STEPS]++;
    from->sending[BYTES] += bytes;
    *to->last = letter;
    to->last = &letter->next;
}

static bool take(struct player *player, struct event receive)
{
    struct letter **place = &player->letters;
    while (*place && (*place)->from != receive.peer)
        place = &(*place)->next;
    struct letter *letter = *place;
    if (!letter)
        return false;
    assert_int_equal(letter->bytes, receive.bytes);
    for (int m = 0; m < MEASURES; m++)
        player->receiving[m] =
            larger(player->receiving[m], letter->posted[m]) + (m == STEPS ? 1 : letter->bytes);
    if (!(*place = letter->next))
        player->last = place;
    free(letter);
    return true;
}

static bool pass_fence(struct player *player)
{
    for (; player->oldest < player->next; player->oldest++)
        if (player->events[player->oldest].kind == STEP_RECEIVE &&
            !take(player, player->events[player->oldest]))
            return false;
    for (int m = 0; m < MEASURES; m++)
        player->sending[m] = player->receiving[m] =
            larger(player->sending[m], player->receiving[m]);
    return true;
}

static void play(struct player *players, int size, struct cost *cost)
{
    int *queue = allocate((size_t)size, sizeof *queue);
    for (int rank = 0; rank < size; rank++) {
        queue[rank] = rank;
        players[rank].queued = true;
    }
    for (int64_t head = 0, tail = size; head < tail; head++) {
        int rank = queue[head % size];
        struct player *player = &players[rank];
        player->queued = false;
        for (; player->next < player->count; player->next++) {
            struct event event = player->events[player->next];
            if (event.kind == STEP_FENCE && !pass_fence(player))
                break;
            if (event.kind != STEP_SEND)
                continue;
            post(player, rank, &players[event.peer], event.bytes);
            cost->messages++;
            cost->between_hosts += host_of(rank) != host_of(event.peer);
            if (!players[event.peer].queued)
                queue[tail++ % size] = event.peer;
            players[event.peer].queued = true;
        }
    }
    free(queue);
}

static struct cost count_cost(const struct collective_case *chosen, int size)
{
    struct cost cost = {0};
    struct player *players = allocate((size_t)size, sizeof *players);
    record_all(chosen, players, size, &cost);
    play(players, size, &cost);
    for (struct player *player = players; player < players + size; player++) {
        assert_int_equal(player->next, player->count); /* or it would wait for ever */
        assert_null(player->letters);
        for (int m = 0; m < MEASURES; m++)
            cost.path[m] = larger(cost.path[m], player->sending[m]);
        free(player->events);
    }
    free(players);
    return cost;
}

static int doublings(int size)
{
    int count = 0;
    while (1 << count < size)
        count++;
    return count;
}

static double volume(const struct collective_case *chosen, int size, struct cost cost)
{
    enum operation_kind kind = chosen->kind;
    bool has_blocks = (kind >= OPERATION_GATHER && kind <= OPERATION_ALLTOALL) ||
                      kind == OPERATION_REDUCE_SCATTER;
    double least = (double)chosen->bytes * (has_blocks ? size - 1 : 1);
    return least ? (double)cost.path[BYTES] / least : 0;
}

static bool is_within_bounds(const struct collective_case *chosen, int size, struct cost cost)
{
    /* Among few ranks the root of a "v" collective talks to each; among many it has a step for
     * each. */
    bool has_sizes_at_root = chosen->irregular && chosen->kind != OPERATION_ALLGATHER;
    double steps = chosen->steps && !(has_sizes_at_root && size < 64)
                       ? chosen->steps * doublings(size)
                       : size + has_sizes_at_root * doublings(size);
    int hosts = host_of(size - 1) + 1;
    return (chosen->steps < 0 || (double)cost.path[STEPS] <= steps) &&
           (!chosen->volume || volume(chosen, size, cost) <= chosen->volume) &&
           (chosen->steps <= 0 || has_sizes_at_root ||
            cost.longest_schedule <= 20 * (int64_t)doublings(size)) &&
           (ranks_per_host == 1 || cost.between_hosts <= 2 * (int64_t)hosts * doublings(hosts));
}

static bool report(const struct collective_case *chosen, int size, bool always)
{
    struct cost cost = count_cost(chosen, size);
    bool within = is_within_bounds(chosen, size, cost);
    if (always || !within)
        printf("%-18s %9d %6d %6" PRId64 " %5d %12" PRId64 " %7.2f %9" PRId64 " %9" PRId64
               " %8" PRId64 "%s\n",
               chosen->name, chosen->bytes, size, cost.path[STEPS], doublings(size),
               cost.path[BYTES], volume(chosen, size, cost), cost.messages, cost.between_hosts,
               cost.longest_schedule, within ? "" : "  OVER ITS BOUND");
    return within;
}

#if defined(__SANITIZE_ADDRESS__) /* under which 200 ranks take a minute */
enum { MOST_RANKS_IN_TEST = 50 };
#else
enum { MOST_RANKS_IN_TEST = 200 };
#endif

static void schedules_match_and_stay_within_bounds(void **state)
{
    (void)state;
    int over = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (int size = 2; size <= MOST_RANKS_IN_TEST; size += size < 20 ? 1 : size / 2 + 1)
            over += !report(&cases[i], size, false);
    assert_int_equal(over, 0);
}

static int print_table(long most_ranks)
{
    static const int sizes[] = {6, 16, 100, 257, 1024, 4095, 40000, 65536};
    int over = 0;
    printf("%-18s %9s %6s %6s %5s %12s %7s %9s %9s %8s\n", "collective", "bytes", "ranks", "steps",
           "log2", "path bytes", "/least", "messages", "off host", "schedule");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t j = 0; j < COUNT_OF(sizes); j++)
            if (sizes[j] <= smaller(most_ranks, cases[i].most_ranks))
                over += !report(&cases[i], sizes[j], true);
    return over > 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(schedules_match_and_stay_within_bounds)};
    datatypes_open();
    int status = argc > 1 ? print_table(strtol(argv[1], NULL, 10))
                          : cmocka_run_group_tests(tests, NULL, NULL);
    datatypes_close();
    return status;
}
