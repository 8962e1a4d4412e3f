/* An operation that outlasts its call. The program may free its datatypes and its reduction
 * meanwhile, and a binding its copies of the arrays. */
#pragma once

#include "collective/operation.h"

/* It must stay in place. What does not matter on this rank is zeroed. */
struct kept_operation {
    struct operation operation;
    struct spread sent, received;
    struct neighborhood neighborhood; /* its arrays are the communicator's */
    int size;                         /* of the spreads */
};

/* For an operation among `size` ranks, or among neighbours on a grid. */
void kept_copy(struct kept_operation *kept, const struct operation *operation, int rank, int size);
void kept_release(struct kept_operation *kept);
