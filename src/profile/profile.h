/* What entry points tell the profile. bindings/generator/profiling.py writes the calls. */
#pragma once

#include "base/numbers.h"
#include "comm/comm.h"
#include "profile/ledger.h"

struct datatype;
struct window;

/* Says whether mpiexec wants this rank profiled, and if so starts. */
bool profile_open(void);
void profile_set_in_use(bool is_in_use);
void profile_close(void);

/* A line for an observer on another host, with its newline; or "". To be freed. */
char *profile_write_ledger(void);

/* One call, on its entry point's stack. */
struct profiled {
    struct ledger_call *call;
    struct visit *visit;     /* NULL inside another call, which has the time */
    struct visit spare;      /* for when the ledger has no place left */
    struct request *keep_by; /* a persistent request, whose starts move the data that is told */
};

/* `number` is the entry point's own, and starts at 0. */
void profile_begin(struct profiled *profiled, int *number, const char *name);

/* False if the job is not profiled. A call that `found_nothing` is a test, and was all waiting. */
bool profile_end(struct profiled *profiled, bool found_nothing);

/* The rest tell of the data of a call that has ended and succeeded. */

/* Ranks may be MPI_PROC_NULL. */
void profile_send(struct profiled *profiled, enum traffic kind, const struct comm *comm, int rank,
                  int64_t count, const struct datatype *type);
void profile_access(struct profiled *profiled, const struct window *window, int rank, int64_t count,
                    const struct datatype *type, bool writes, bool reads);

/* A block for each rank, or for each neighbour. The arrays hold where they are not NULL. */
struct profiled_blocks {
    bool to_neighbors;
    int64_t count;
    struct numbers counts;
    const struct datatype *type;
    struct datatype *const *types;
};

void profile_blocks(struct profiled *profiled, const struct comm *comm,
                    const struct profiled_blocks *blocks);

/* A contribution to a collective, with no one receiver. */
void profile_share(struct profiled *profiled, int64_t count, const struct datatype *type);
void profile_shares(struct profiled *profiled, const struct comm *comm, struct numbers counts,
                    const struct datatype *type);

void profile_file(struct profiled *profiled, int64_t count, const struct datatype *type);
void profile_starts(struct profiled *profiled, int count, struct request *const *requests);

/* Before a request is freed, since another thread's may then take its address. */
void profile_forget(struct request *request);
