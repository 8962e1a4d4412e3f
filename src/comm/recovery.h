/* The calls of user-level failure mitigation. docs/fault-tolerance.md has their meaning. */
#pragma once

#include "comm/comm.h"

static inline bool comm_is_revoked(const struct comm *comm)
{
    return comm->annotated.object.trouble & TROUBLE_REVOKED;
}

/* What a call on a revoked communicator does. One with a `request` fails only when that ends. */
COLD int comm_refuse_revoked(struct comm *comm, struct request **request);

int comm_revoke(struct comm *comm);
int comm_test_revoked(struct comm *comm, int *flag);

int comm_get_failed(struct comm *comm, struct group **failed);
int comm_acknowledge(struct comm *comm, int most, int *acknowledged);
int comm_get_acknowledged(struct comm *comm, struct group **failed);

int comm_agree(struct comm *comm, int *flag);
int comm_start_agree(struct comm *comm, int *flag, struct request **request);
int comm_shrink(struct comm *comm, struct comm **result);
int comm_start_shrink(struct comm *comm, struct comm **result, struct request **request);
