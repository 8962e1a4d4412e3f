/* The ranks that mpiexec runs. A world is one MPI_COMM_WORLD; each spawn adds another. */
#pragma once

#include "job/job.h"
#include "tools/mpiexec/output.h"
#include "tools/mpiexec/plan.h"

#include <sys/types.h>

enum rank_stage {
    STAGE_OUTSIDE,  /* it has not used MPI */
    STAGE_JOINED,   /* it may end when it likes, as with sessions */
    STAGE_IN_WORLD, /* between MPI_Init and MPI_Finalize */
    STAGE_LEFT,
};

struct rank {
    struct world *world;
    int number, appnum;
    char name[48];      /* "rank 3", for messages */
    pid_t process;      /* 0 once it has ended */
    bool adopted;       /* mpiexec did not start it, so its connection tells of its end */
    bool has_lost_peer; /* and ends because of that */
    bool is_lost;       /* to a job that goes on without it */
    struct link running;
    struct stream streams[2];

    /* A rank that is a script may run MPI programs one after another. The nth programs of all
     * ranks are a job: their round is n. */
    int round;
    enum rank_stage stage;
    struct connection *connection; /* to the program of this round, while it lives */
    struct words addresses;        /* of each round from 1, as far as they are published */
    struct list fetchers;          /* connections that wait for one of them */
};

struct world {
    int number, size;
    int company; /* ranks of all worlds that ran once it had started */
    struct rank *ranks;
    uint64_t id;
    uint8_t secret[JOB_SECRET_BYTES];
    char *parent_port;     /* encoded; NULL unless spawned */
    int entered_round;     /* the latest in which a rank has called MPI_Init */
    struct rank *absentee; /* of the ranks that have ended, the one with the fewest rounds */
};

INTERNAL struct world **worlds;
INTERNAL int world_count;
INTERNAL struct list running_ranks;
INTERNAL int running_count;
INTERNAL int64_t latest_ending; /* when a rank last ended */

/* The process of a rank that another launcher has started: it runs, and cannot be looked at. */
enum { FAR_PROCESS = -1 };

static inline bool world_is_far(void)
{
    return world_count && worlds[0]->ranks->process == FAR_PROCESS;
}

/* Adds a world whose ranks have no processes yet. */
struct world *world_add(int size);

/* Counts the rank among those that run; or with 0, no longer. */
void rank_set_process(struct rank *rank, pid_t process);

/* Adds a world and starts its ranks. If it cannot, it explains and returns an exit status; should
 * some ranks be running by then, the job is ending too. */
int world_start(struct plan *plan, const char *parent_port);
