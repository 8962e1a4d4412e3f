/* A board's allreduce in stages, which needs more than BOARD_RADIX ranks that have a core each. The
 * job claims to have those cores while its board is made. */
#include "base/report.h"
#include "collective/board.h"
#include "comm/collectives.h"
#include "random.h"
#include "runtime/runtime.h"

enum { MOST_TERMS = 300, ROUNDS = 40 };

static void require(bool holds, const char *what)
{
    if (!holds)
        report_fatal("this does not hold: %s", what);
}

/* The nonblocking form goes by messages, and must give the same bits. */
static void compare_sums(int count, uint64_t *seed)
{
    struct datatype *type = datatype_predefined(NUMBER_MPI_DOUBLE);
    struct op *sum = op_predefined(NUMBER_MPI_SUM);
    struct request *request;
    double terms[MOST_TERMS] = {0}, sums[MOST_TERMS];
    for (int i = 0; i < count; i++)
        terms[i] = (double)(int64_t)random_next(seed) / (double)(1 << random_below(seed, 30)) / 3;
    comm_allreduce(terms, sums, count, type, sum, &comm_world, (struct form){.request = &request});
    request_wait(&request, NULL);
    comm_allreduce(MPI_IN_PLACE, terms, count, type, sum, &comm_world, (struct form){0});
    for (int i = 0; i < count; i++)
        require(terms[i] == sums[i], "both forms give the same sum");
}

int main(void)
{
    require(runtime_init(MPI_THREAD_SINGLE, NULL) == MPI_SUCCESS, "the job starts");
    struct collective *world = &comm_world.collective;
    bool crowded = job.crowded;
    job.crowded = false;
    for (int i = 0; i < 4; i++)
        collective_barrier(world);
    job.crowded = crowded;
    require(world->queue.board && !board_is_flat(world->queue.board), "the board has levels");

    uint64_t seed = (uint64_t)job.rank;
    for (int round = 0; round < ROUNDS; round++) {
        compare_sums(1 + round * round % MOST_TERMS, &seed);
        int64_t value = job.rank;
        collective_bcast(world, &value, sizeof value, round % job.size);
        collective_allreduce(world, &value, 1, NUMBER_MPI_SUM);
        require(value == (int64_t)job.size * (round % job.size), "every rank has the root's value");
        require(collective_barrier(world) == MPI_SUCCESS, "the barrier succeeds");
    }
    return runtime_finalize();
}
