/* Batches of collectives of all forms that are under way at once on boards, against a naive
 * model, with the ranks placed in several ways on a pretend host. Sums of doubles must have the
 * bits of the one tree, wherever the ranks are. An argument gives the number of batches. */
#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "collective/board.h"
#include "comm/collectives.h"
#include "random.h"
#include "runtime/runtime.h"

#include <stdlib.h>

enum { LONGEST_BATCH = 12, REPEATED = 3 };
enum placement { CROWDED, UNBOUND, IN_ORDER, IN_TURN, AT_RANDOM, PLACEMENTS };

struct trial {
    enum operation_kind kind;
    int root;
    int64_t count;
    bool in_place, has_doubles;
    uint64_t salt;
    uint64_t *in, *out;
    struct request *request;
};

static struct comm *comm;

static void require(bool holds, const char *what)
{
    if (!holds)
        report_fatal("this does not hold: %s", what);
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Doubles differ so in size that any other order of addition gives other bits. */
static uint64_t term(const struct trial *trial, int rank, int64_t index)
{
    uint64_t state = trial->salt + (uint64_t)rank * 1000003 + (uint64_t)index * 7919;
    uint64_t drawn = random_next(&state);
    return trial->has_doubles ? bits_of((double)(int64_t)drawn / (double)(1 << drawn % 30) / 3)
                              : drawn;
}

static uint64_t sum(const struct trial *trial, int first, int end, int64_t index)
{
    if (end - first == 1)
        return term(trial, first, index);
    int middle = (first + end + 1) / 2;
    uint64_t halves[] = {sum(trial, first, middle, index), sum(trial, middle, end, index)};
    double values[2];
    memcpy(values, halves, sizeof values);
    return trial->has_doubles ? bits_of(values[0] + values[1]) : halves[0] + halves[1];
}

static int64_t input_length(const struct trial *trial)
{
    return trial->count * (trial->kind == OPERATION_REDUCE_SCATTER ? job.size : 1);
}

static void draw(struct trial *trial, uint64_t *seed, bool only_short)
{
    static const enum operation_kind kinds[] = {OPERATION_BARRIER,   OPERATION_ALLREDUCE,
                                                OPERATION_ALLREDUCE, OPERATION_BCAST,
                                                OPERATION_REDUCE,    OPERATION_REDUCE_SCATTER};
    *trial = (struct trial){.kind = kinds[random_below(seed, only_short ? 3 : 6)]};
    int bits = (int)random_below(seed, only_short ? 3 : random_below(seed, 8) ? 10 : 17);
    trial->count = (1 << bits) + (int64_t)random_below(seed, 1 << bits);
    if (trial->kind == OPERATION_REDUCE_SCATTER)
        trial->count = trial->count / job.size + 1;
    trial->root = (int)random_below(seed, job.size);
    trial->in_place =
        !random_below(seed, 3) && (trial->kind != OPERATION_REDUCE || trial->root == job.rank);
    trial->has_doubles = random_below(seed, 3);
    trial->in = allocate((size_t)input_length(trial), sizeof *trial->in);
    trial->out = allocate((size_t)input_length(trial), sizeof *trial->out);
}

static void fill(struct trial *trial, uint64_t *seed)
{
    trial->salt = random_next(seed);
    for (int64_t i = 0; i < input_length(trial); i++)
        (trial->in_place || trial->kind == OPERATION_BCAST ? trial->out : trial->in)[i] =
            term(trial, job.rank, i);
}

static int call(struct trial *trial, struct form form)
{
    struct datatype *type =
        datatype_predefined(trial->has_doubles ? NUMBER_MPI_DOUBLE : NUMBER_MPI_UINT64_T);
    struct op *op = op_predefined(NUMBER_MPI_SUM);
    const void *in = trial->in_place ? MPI_IN_PLACE : trial->in;
    switch (trial->kind) {
    case OPERATION_BARRIER:
        return comm_barrier(comm, form);
    case OPERATION_BCAST:
        return comm_bcast(trial->out, trial->count, type, trial->root, comm, form);
    case OPERATION_REDUCE:
        return comm_reduce(in, trial->out, trial->count, type, op, trial->root, comm, form);
    case OPERATION_ALLREDUCE:
        return comm_allreduce(in, trial->out, trial->count, type, op, comm, form);
    default:
        return comm_reduce_scatter_block(in, trial->out, trial->count, type, op, comm, form);
    }
}

/* Of a long vector each rank checks other elements. */
static void check(struct trial *trial)
{
    require(request_wait(&trial->request, NULL) == MPI_SUCCESS, "the wait succeeds");
    if (trial->kind == OPERATION_BARRIER ||
        (trial->kind == OPERATION_REDUCE && trial->root != job.rank))
        return;
    int64_t first = trial->kind == OPERATION_REDUCE_SCATTER ? job.rank * trial->count : 0;
    int64_t step = trial->count > 1000 ? 7 : 1;
    for (int64_t i = trial->count - 1 - job.rank % step; i >= 0; i -= step)
        require(trial->out[i] == (trial->kind == OPERATION_BCAST
                                      ? term(trial, trial->root, i)
                                      : sum(trial, 0, job.size, first + i)),
                "the result has the model's bits");
}

static void discard(struct trial *trial)
{
    free(trial->in);
    free(trial->out);
}

/* Each rank starts the persistent ones, and waits for all, in an order of its own. */
static void run_batch(struct trial repeated[static REPEATED], uint64_t *seed)
{
    struct trial trials[LONGEST_BATCH];
    int count = 1 + (int)random_below(seed, LONGEST_BATCH);
    bool only_short = !random_below(seed, 3);
    for (int i = 0; i < REPEATED; i++)
        fill(&repeated[i], seed);
    for (int i = 0; i < REPEATED; i++)
        request_start(repeated[(i + job.rank) % REPEATED].request);
    for (int i = 0; i < count; i++) {
        draw(&trials[i], seed, only_short);
        fill(&trials[i], seed);
        struct form form = {.request = random_below(seed, 5) ? &trials[i].request : NULL};
        require(call(&trials[i], form) == MPI_SUCCESS, "the call succeeds");
    }
    for (int i = 0; i < count; i++) {
        check(&trials[(i + job.rank) % count]);
        discard(&trials[(i + job.rank) % count]);
    }
    for (int i = 0; i < REPEATED; i++)
        check(&repeated[i]);
}

static void place(struct board *board, enum placement placement, uint64_t *seed)
{
    for (int rank = 0; rank < job.size; rank++) {
        int cache = placement == IN_ORDER    ? rank * 8 / job.size
                    : placement == IN_TURN   ? rank % 2 * 4 + rank / 2 % 4
                    : placement == AT_RANDOM ? (int)random_below(seed, 8)
                                             : 0;
        board->localities[rank] = (struct locality){
            .parts = {(int16_t)(cache / 4), (int16_t)(cache / 2), (int16_t)cache}};
    }
}

static void relocate(struct board *board, enum placement placement, uint64_t *seed)
{
    require(board && board->crowded == (placement == CROWDED), "there is such a board");
    for (int shape = 0; shape < HIERARCHY_SHAPES; shape++) {
        hierarchy_destroy(board->hierarchies[shape]);
        board->hierarchies[shape] = NULL;
    }
    place(board, placement, seed);
}

/* The first rank claims to have a core for each rank, or not, while the boards are made. */
static void renew_comm(enum placement placement, uint64_t *seed)
{
    bool crowded = job.crowded;
    comm_duplicate(&comm_world, &comm);
    if (job.rank == 0)
        job.crowded = placement == CROWDED;
    for (int i = 0; i <= CALLS_BEFORE_BOARD; i++) {
        struct request *request;
        comm_barrier(comm, (struct form){.request = &request});
        comm_barrier(comm, (struct form){0});
        request_wait(&request, NULL);
    }
    job.crowded = crowded;
    relocate(comm->collective.board, placement, seed);
    relocate(comm->collective.queue.board, placement, seed);
}

int main(int argc, char **argv)
{
    require(runtime_init(MPI_THREAD_SINGLE, NULL) == MPI_SUCCESS, "the job starts");
    long batches = argc > 1 ? strtol(argv[1], NULL, 10) : 5 + 60 / job.size;
    uint64_t seed = 1;
    for (enum placement placement = 0; placement < PLACEMENTS; placement++) {
        struct trial repeated[REPEATED];
        renew_comm(placement, &seed);
        for (int i = 0; i < REPEATED; i++) {
            draw(&repeated[i], &seed, false);
            call(&repeated[i], (struct form){.request = &repeated[i].request, .persistent = true});
        }
        for (long batch = 0; batch < batches; batch++)
            run_batch(repeated, &seed);
        for (int i = 0; i < REPEATED; i++) {
            request_free(&repeated[i].request);
            discard(&repeated[i]);
        }
        comm_free(&comm);
    }
    require(counters.collectives_shared > 2 * counters.collectives_scheduled, "most ran on boards");
    return runtime_finalize();
}
