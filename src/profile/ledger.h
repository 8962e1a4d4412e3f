/* What a profiled rank has done so far. It is in shared memory, and mpiexec reads it once the rank
 * has ended, so a rank that crashes or is killed has a profile too. A rank on another host sends
 * copies. Each table fills from its start, and only the pages in use exist. Times are in
 * nanoseconds, on clock_nanoseconds(). */
#pragma once

#include "transport/peer.h"

enum traffic { TRAFFIC_POINT_TO_POINT, TRAFFIC_ONE_SIDED, TRAFFIC_COLLECTIVE, TRAFFIC_KINDS };

enum {
    LEDGER_CALLS = 512, /* more than there are timed functions */
    LEDGER_VISITS = 128,
    LEDGER_PEERS = 16384,
    LEDGER_NAME_BYTES = 48,
    SIZE_CLASSES = 65, /* by how many bits the size has */
};

struct volume {
    int64_t messages, bytes;
};

struct ledger_call {
    char name[LEDGER_NAME_BYTES];
    int64_t count, time, waiting, bytes;
};

/* A thread's call that has not returned. */
struct visit {
    int call;
    int64_t since; /* 0 if the place is free */
    int64_t waiting;
    int64_t idle_at; /* when it was last seen to wait, or 0 */
};

struct flow {
    struct peer_name peer;
    struct volume sent[TRAFFIC_KINDS];
    struct volume fetched; /* one-sided, from the peer */
};

struct ledger {
    char program[LEDGER_NAME_BYTES];
    bool is_in_use; /* the world or a session is open */
    int64_t began, latest_return;

    /* The time during which any thread was in a call, but for the stretch that is still open. */
    int64_t inside, inside_since;
    int threads_inside;

    int call_count, flow_count;
    struct volume sizes[TRAFFIC_KINDS][SIZE_CLASSES];
    struct visit visits[LEDGER_VISITS];
    struct ledger_call calls[LEDGER_CALLS];
    struct flow flows[LEDGER_PEERS];
};
