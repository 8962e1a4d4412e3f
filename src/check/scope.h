/* What the checks keep for a communicator. */
#pragma once

#include "comm/comm.h"

struct check_scope {
    struct object object;
    bool is_covered;
    /* For the checks' own messages. It has both groups of an intercommunicator, one after the
     * other, and is open only if the communicator is covered. */
    struct team team;
    int local_start, remote_start; /* of this rank's group, and of the one that it addresses */
    unsigned sequence;             /* counts collectives */
};

struct check_scope *scope_of(struct comm *comm);
