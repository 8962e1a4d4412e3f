/* What the checks keep for a communicator. */
#pragma once

#include "check/site.h"
#include "comm/comm.h"

struct check_scope {
    struct object object;
    bool is_covered;
    /* For the checks' own messages. It has both groups of an intercommunicator, one after the
     * other, and is open only if the communicator is covered. */
    struct team team;
    struct team partitions;        /* for their labels; it has the communicator's own ranks */
    int local_start, remote_start; /* of this rank's group, and of the one that it addresses */
    unsigned sequence;             /* counts collectives */
    const char *noun;
    const struct site *maker;
};

struct check_scope *scope_of(struct comm *comm);

/* For the private communicator of a window or a file. */
void scope_stand_for(struct comm *comm, const char *noun, const struct site *maker);

/* Its name, or "the window from MPI_Win_create at heat.c:42". */
struct phrase scope_describe(struct comm *comm);
