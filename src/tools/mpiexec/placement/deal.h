/* Deals a program's ranks to the slots of a list of hosts. */
#pragma once

#include "tools/mpiexec/placement/request.h"

/* The slots of one entry of a list. Several may name one host. */
struct entry_slots {
    int host;  /* among the job's */
    int slots; /* for one lap */
    int most;  /* ranks that it may ever have, or 0 */
    int used;
    int64_t limit; /* ranks that it may have by the end of this lap; at first, its slots */
};

/* Writes each rank's host. A host gets `turn` ranks at a time. False if the slots run out. */
bool deal_ranks(struct entry_slots *entries, int entry_count, int turn, enum excess excess,
                int *hosts, int count);

/* Orders the ranks so that each host has `turn` in a row, in the order of their first ranks. */
void deal_renumber(int *hosts, int count, int host_count, int turn);
