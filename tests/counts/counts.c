/* Counts the cache lines that collectives and accumulates move on a pretend host of 128 cores, by
 * running the real code on as many ranks. Prints the counts, and fails if one passes its bound. */
#include "lines.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/report.h"
#include "comm/collectives.h"
#include "datatype/op.h"
#include "hardware/cores.h"
#include "memory/shareable.h"
#include "runtime/runtime.h"
#include "window/window.h"

#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 48, LARGE_BYTES = 1 << 20, LARGE_COUNT = LARGE_BYTES / sizeof(double) };
enum { MOST_LINES = 32, MOST_WRITERS = 8, ACCUMULATES = 4096, LONG_ACCUMULATE = 64 };
enum call { BARRIER, BCAST, REDUCE, ALLREDUCE, CALL_KINDS };

static const char *const NAMES[] = {"barrier", "bcast", "reduce", "allreduce", "a mixture"};
static bool is_pretending, has_failed;
static double in[LARGE_COUNT], out[LARGE_COUNT];

// NOLINTBEGIN: the linker gives these names
void __real_cores_allowed(struct processors *mask);
void __wrap_cores_allowed(struct processors *mask);
void __wrap_cores_allowed(struct processors *mask)
{
    *mask = (struct processors){0};
    if (is_pretending)
        processors_add(mask, job.rank);
    else
        __real_cores_allowed(mask);
}
// NOLINTEND

static void require(bool holds, const char *what)
{
    if (!holds)
        report_fatal("this does not hold: %s", what);
}

/* Over all ranks, and not counted. */
static int64_t gather(int64_t value, int operation)
{
    lines_are_followed = false;
    collective_allreduce(&comm_world.collective, &value, 1, operation);
    lines_are_followed = true;
    return value;
}

static void judge(const char *subject, const char *measure, double count, double least, double most)
{
    bool holds = count >= least && count <= most;
    has_failed |= !holds;
    if (job.rank == 0)
        printf("%-34s %-48s %7.4g %7.4g%s\n", subject, measure, count, most,
               holds ? "" : "  FAILS");
}

static void begin_counting(void)
{
    gather(0, NUMBER_MPI_MAX);
    lines_begin_era();
    lines_take_touches();
    line_counts = (struct line_counts){0};
}

static void perform(struct comm *comm, enum call call, int64_t count, int root)
{
    struct datatype *type = datatype_predefined(NUMBER_MPI_DOUBLE);
    struct op *sum = op_predefined(NUMBER_MPI_SUM);
    struct form form = {0};
    int rank = comm->team.rank;
    in[count - 1] = out[count - 1] = rank;
    int error = call == BARRIER  ? comm_barrier(comm, form)
                : call == BCAST  ? comm_bcast(out, count, type, root, comm, form)
                : call == REDUCE ? comm_reduce(in, out, count, type, sum, root, comm, form)
                                 : comm_allreduce(in, out, count, type, sum, comm, form);
    require(!error, "the call succeeds");
    bool has_sum = call == ALLREDUCE || (call == REDUCE && rank == root);
    require(out[count - 1] == (has_sum         ? RANKS * (RANKS - 1) / 2.
                               : call == BCAST ? root
                                               : rank),
            "the result is right");
}

/* Goes round the ring of slots several times, with one root and then with many. */
static void count_small(struct comm *comm, enum call call)
{
    int64_t most = 0;
    begin_counting();
    for (int i = 0; i < 2 * CALLS; i++) {
        int mixed = i % 19 ? 1 + i / 5 % 2 : i % 2 * ALLREDUCE;
        perform(comm, call == CALL_KINDS ? (enum call)mixed : call, 1,
                i < CALLS ? 0 : i * 37 % RANKS);
        most = larger(most, lines_take_touches().of_others);
    }
    judge(NAMES[call], "lines of others that a rank touches in a call",
          (double)gather(most, NUMBER_MPI_MAX), 1, MOST_LINES);
    judge("", "writers of a line", (double)gather(line_counts.most_writers, NUMBER_MPI_MAX), 1,
          MOST_WRITERS);
}

/* In vectors, for the part that gets the most. */
static double count_large(struct comm *comm, enum call call, int root, const int64_t *lines,
                          int parts, int64_t *foreign_writes)
{
    perform(comm, call, LARGE_COUNT, root);
    begin_counting();
    perform(comm, call, LARGE_COUNT, root);
    int64_t most = 0;
    for (int part = 0; part < parts; part++)
        most = larger(most, gather(lines[part], NUMBER_MPI_SUM));
    *foreign_writes += gather(line_counts.foreign_writes, NUMBER_MPI_SUM);
    return (double)most * CACHE_LINE / LARGE_BYTES;
}

/* The mean of each rank's updates of its neighbour, after the first. Each `period`-th has 64
 * elements, and the others have one. */
static double count_accumulates(int size, int period)
{
    struct datatype *type = datatype_predefined(NUMBER_MPI_DOUBLE);
    struct comm *comm;
    struct window *window;
    double *base;
    lines_are_followed = false;
    comm_split(&comm_world, job.rank / size, 0, &comm);
    lines_are_followed = true;
    window_allocate(LONG_ACCUMULATE * (int64_t)sizeof *base, sizeof *base, NULL, comm, &base,
                    &window);
    window_lock_all(0, window);
    int64_t lines = 0;
    for (int i = 0; i <= ACCUMULATES; i++) {
        int64_t count = period && i % period == 0 ? LONG_ACCUMULATE : 1;
        require(!window_get_accumulate(in, count, type, out, count, type,
                                       (comm->team.rank + 1) % size, 0, count, type,
                                       op_predefined(NUMBER_MPI_SUM), window),
                "the accumulate succeeds");
        int64_t touched = lines_take_touches().shared;
        lines += i ? touched : 0;
    }
    window_unlock_all(window);
    window_free(&window);
    comm_free(&comm);
    return (double)gather(lines, NUMBER_MPI_MAX) / ACCUMULATES;
}

/* After a long update, single words take a lock's line too, until they have paid a quarter of a
 * line each for the next look at all the ranks' lines. */
static void judge_accumulates(const char *subject, int period)
{
    double on_few = count_accumulates(4, period);
    judge(subject, "shared lines touched, on 4 ranks", on_few, 1, MOST_LINES);
    judge("", "on 128 ranks", count_accumulates(RANKS, period), 1, on_few + (period != 1) * 1.25);
}

static void share_shadow(void)
{
    struct shareable_place place = {0};
    struct attachment *attachment;
    void *shadow = job.rank ? NULL : shareable_allocate_sparse(lines_shadow_bytes(), CACHE_LINE);
    if (shadow)
        shareable_locate(shadow, lines_shadow_bytes(), &place);
    collective_bcast(&comm_world.collective, &place, sizeof place, 0);
    if (job.rank)
        shadow = shareable_attach(&place, lines_shadow_bytes(), &attachment);
    require(shadow, "all ranks share the model");
    for (int i = 0; i < CALLS_BEFORE_BOARD; i++)
        collective_barrier(&comm_world.collective);
    lines_open(shadow, job.rank);
}

/* The first rank tells the others whether the cores are crowded, as they really are. */
static struct comm *uncrowded_comm(bool deals_in_turn)
{
    struct comm *comm;
    int key = deals_in_turn ? job.rank % (RANKS / SOCKETS) : 0;
    comm_split(&comm_world, 0, key, &comm);
    job.crowded = job.rank;
    for (int i = 0; i <= CALLS_BEFORE_BOARD; i++)
        collective_barrier(&comm->collective);
    job.crowded = true;
    return comm;
}

int main(void)
{
    require(runtime_init(MPI_THREAD_SINGLE, NULL) == MPI_SUCCESS, "the job starts");
    require(job.size == RANKS, "there is a rank for each pretend core");
    variable_set("HWLOC_SYNTHETIC", PRETEND_HOST);
    is_pretending = true;
    job.crowded = true;
    share_shadow();
    struct comm *comm = uncrowded_comm(false), *dealt = uncrowded_comm(true);
    if (job.rank == 0)
        printf("%-83s %7s %7s\n", PRETEND_HOST, "count", "bound");

    int64_t scheduled = counters.collectives_scheduled, foreign_writes = 0;
    for (enum call call = 0; call <= CALL_KINDS; call++)
        count_small(comm, call);
    const char *measure = "vectors into a NUMA node";
    const int64_t *nodes = line_counts.lines_into_node, *sockets = line_counts.lines_into_socket;
    judge("bcast of 1 MiB", measure,
          count_large(comm, BCAST, 0, nodes, NUMA_NODES, &foreign_writes), 1, 1.02);
    judge("  from rank 77", measure,
          count_large(comm, BCAST, 77, nodes, NUMA_NODES, &foreign_writes), 1, 1.02);
    judge("  ranks dealt to sockets in turn", measure,
          count_large(dealt, BCAST, 5, nodes, NUMA_NODES, &foreign_writes), 1, 1.02);
    measure = "vectors each way between sockets";
    judge("allreduce of 1 MiB", measure,
          count_large(comm, ALLREDUCE, 0, sockets, SOCKETS, &foreign_writes), 1, 2);
    judge("reduce of 1 MiB", measure,
          count_large(comm, REDUCE, 77, sockets, SOCKETS, &foreign_writes), 1, 2);
    judge("all of 1 MiB", "stores to another NUMA node's memory", (double)foreign_writes, 0, 0);
    require(counters.collectives_scheduled == scheduled, "no collective went as messages");

    judge_accumulates("accumulate of 1 double", 0);
    judge_accumulates("accumulate of 64 doubles", 1);
    judge_accumulates("  one in 10, among those of 1", 10);
    judge_accumulates("  one in 600", 600);
    lines_are_followed = false;
    comm_free(&comm);
    comm_free(&dealt);
    return runtime_finalize() || has_failed;
}
