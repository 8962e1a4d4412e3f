/* A job's profile, added up from its ledgers. Numbers are doubles, since a rank that crashed may
 * have left any value. Times are in nanoseconds. */
#pragma once

#include "profile/ledger.h"
#include "tools/mpiexec/world.h"

#include <stdio.h>

/* The heat map has no more rows than this; beyond it, neighbouring ranks share one. */
enum { MAP_SIDE = 256 };

/* One MPI program that a rank ran. */
struct profiled_run {
    const struct rank *rank;
    const struct ledger *ledger;
    int64_t ended; /* 0 until it hangs up */
};

struct volume_sum {
    double messages, bytes;
};

struct call_sum {
    char name[LEDGER_NAME_BYTES];
    double count, time, waiting, bytes;
    double least, most; /* of the time, among the ranks that called it */
    int callers, most_row;
};

/* The worlds' ranks follow each other, each in a row. */
struct row {
    const struct rank *rank;
    char program[LEDGER_NAME_BYTES];
    bool is_profiled, is_unfinished;
    double elapsed, inside, waiting;
    int stopped_in; /* the call that it never left, or -1 */
};

struct sums {
    struct row *rows;
    int row_count, profiled_count, unfinished_count;
    double elapsed, inside, waiting; /* of all rows */
    struct call_sum calls[LEDGER_CALLS];
    int call_count;
    struct volume_sum sizes[TRAFFIC_KINDS][SIZE_CLASSES];
    int rows_per_cell, side;
    struct volume_sum map[TRAFFIC_KINDS][MAP_SIDE * MAP_SIDE]; /* at sender * side + receiver */
};

/* Sorts `runs`. Release the result with sums_free(). */
struct sums *sums_add_up(struct profiled_run *runs, int count);
void sums_free(struct sums *sums);

void sums_write_page(const struct sums *sums, const struct plan *plan, FILE *file);
