/* The type signature of some data, in a form that another process can compare and print. */
#pragma once

#include "datatype/datatype.h"

enum { SHOWN_RUNS = 4 };

struct contents {
    int64_t bytes;
    uint64_t hash;
    int64_t counts[SHOWN_RUNS]; /* of the first runs of one basic type */
    uint16_t types[SHOWN_RUNS];
    bool has_more_runs, is_packed, is_untyped;
};

/* Of the first `bytes` packed bytes of `count` elements, but it prints as all of them. */
struct contents contents_of(const struct datatype *type, int64_t count, int64_t bytes);

enum likeness {
    CONTENTS_MATCH,
    CONTENTS_UNTYPED, /* MPI_BYTE stands for another type, which is wrong but does no harm here */
    CONTENTS_DIFFER_IN_TYPE,
    CONTENTS_DIFFER_IN_SIZE,
};

enum likeness contents_compare(const struct contents *sent, const struct contents *received);

struct phrase {
    char text[256];
};

/* "1 MPI_INT, 3 MPI_DOUBLE" */
struct phrase contents_describe(const struct contents *contents);
