/* One call of a collective, described in the same way for all its forms. Its arguments are already
 * checked, and MPI_IN_PLACE has been replaced by the buffer that it stands for. */
#pragma once

#include "collective/collective.h"
#include "datatype/op.h"

/* Elements in memory. */
struct data {
    void *buffer;
    int64_t count;
    struct datatype *type;
};

/* Where the blocks of a "v" or "w" collective lie. */
struct spread {
    struct numbers counts, displacements;
    struct datatype *const *types; /* only in a "w" collective, whose displacements are bytes */
};

/* One block, or one for each rank or neighbour: `data` is the first, and equal ones follow it
 * unless there is a spread. */
struct blocks {
    struct data data;
    const struct spread *spread;
};

struct neighborhood {
    int source_count, destination_count;
    const int *sources, *destinations; /* which may be MPI_PROC_NULL */
    bool grid;                         /* they come in pairs: the lower, then the upper neighbour */
};

enum operation_kind {
    OPERATION_BARRIER,
    OPERATION_BCAST, /* `send` and `receive` are the same */
    OPERATION_GATHER,
    OPERATION_SCATTER,
    OPERATION_ALLGATHER,
    OPERATION_ALLTOALL,
    OPERATION_REDUCE,
    OPERATION_ALLREDUCE,
    OPERATION_REDUCE_SCATTER, /* `send` has all the elements; a spread in `receive`, the counts */
    OPERATION_SCAN,
    OPERATION_EXSCAN,
    OPERATION_NEIGHBOR_ALLGATHER,
    OPERATION_NEIGHBOR_ALLTOALL,
};

/* What does not matter on this rank may hold anything. */
struct operation {
    uint8_t kind;   /* enum operation_kind */
    bool irregular; /* a "v" or "w" collective, though only the root may have a spread */
    bool in_place;  /* an all-to-all whose `send` and `receive` are the same */
    bool across;    /* between the groups of an intercommunicator */
    int root;
    struct blocks send, receive;
    union {
        struct op *op;
        const struct neighborhood *neighborhood;
    };
};

int collective_run(struct collective *collective, const struct operation *operation);

/* The request needs nothing of `operation` but the buffers. A persistent one starts inactive.
 * With NULL for `operation`, it has nothing to do. */
int collective_start(struct collective *collective, const struct operation *operation,
                     bool persistent, struct request **request);

static inline int64_t data_bytes(struct data data)
{
    return data.count * data.type->size;
}

static inline struct data data_of_bytes(const void *buffer, int64_t bytes)
{
    return (struct data){(void *)buffer, bytes, datatype_predefined(NUMBER_MPI_BYTE)};
}

/* `buffer` may be MPI_BOTTOM, hence no pointer arithmetic. */
static inline void *displace(const void *buffer, int64_t bytes)
{
    return (void *)((uintptr_t)buffer + (uintptr_t)bytes);
}

/* Elements [first, end), which may lie beyond data.count. */
static inline struct data data_slice(struct data data, int64_t first, int64_t end)
{
    return (struct data){displace(data.buffer, first * data.type->extent), end - first, data.type};
}

static inline struct data blocks_at(const struct blocks *blocks, int index)
{
    const struct spread *spread = blocks->spread;
    struct data data = blocks->data;
    if (!spread)
        return data_slice(data, index * data.count, (index + 1) * data.count);
    int64_t count = numbers_at(spread->counts, index);
    int64_t first = numbers_at(spread->displacements, index);
    if (!count)
        return data_of_bytes(NULL, 0); /* its type need not be valid */
    if (spread->types)
        return (struct data){displace(data.buffer, first), count, spread->types[index]};
    return data_slice(data, first, first + count);
}

/* Copies what fits; MPI_ERR_TRUNCATE if that is not all. */
int data_copy(struct data to, struct data from);

/* The error of a rank that has room for fewer bytes than another sent it. */
COLD int data_truncated(int64_t room);
