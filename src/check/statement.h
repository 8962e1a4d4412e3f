/* One rank's statement of a collective call, and how those of all ranks are compared. Ranks are
 * numbered as in the communicator's scope. */
#pragma once

#include "check/findings.h"
#include "collective/operation.h"
#include "comm/collectives.h"

enum { EVERY_RANK = -1, NO_ROOT = -1 };

/* Data that goes to a rank, or that is expected from one. */
struct share {
    int rank; /* or EVERY_RANK of the group that is addressed */
    int edge; /* tells apart several between two neighbours */
    struct contents contents;
};

struct statement {
    struct site site;
    int remote_start, remote_size; /* the group that it addresses */
    bool has_root;
    int root;             /* NO_ROOT if it only knows that another of its own group is */
    int root_argument;    /* as the program gave it */
    char operation[48];   /* or "" */
    char argument[96];    /* what else must be the same on all ranks, or "" */
    int sent, expected;   /* how many shares */
    struct share *shares; /* the sent ones first; set by the rank that holds the statement */
};

/* With NULL for `operation` it names only the call. The caller frees the shares. */
struct statement statement_of(const char *call, struct comm *comm,
                              const struct operation *operation);

/* Reports a fault if the statements of all members disagree. */
void statements_compare(struct comm *comm, const struct statement *statements);

/* The comm_inspector. */
int inspect_collective(struct comm *comm, const struct operation *operation, bool empty,
                       struct form form);
