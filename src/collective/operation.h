/* One call of a collective, described in the same way for all its forms. Its arguments are already
 * checked, and MPI_IN_PLACE has been replaced by the buffer that it stands for. */
#pragma once

#include "collective/collective.h"
#include "datatype/buffer.h"
#include "datatype/op.h"

/* Where the blocks of a "v" or "w" collective lie. */
struct spread {
    struct numbers counts, displacements;
    struct datatype *const *types; /* only in a "w" collective, whose displacements are bytes */
};

/* One block, or one for each rank or neighbour: `data` is the first, and equal ones follow it
 * unless there is a spread. */
struct blocks {
    struct buffer data;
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

static inline struct buffer blocks_at(const struct blocks *blocks, int index)
{
    const struct spread *spread = blocks->spread;
    struct buffer data = blocks->data;
    if (!spread)
        return buffer_slice(data, index * data.count, (index + 1) * data.count);
    int64_t count = numbers_at(spread->counts, index);
    int64_t first = numbers_at(spread->displacements, index);
    if (!count)
        return buffer_of_bytes(NULL, 0); /* its type need not be valid */
    if (spread->types)
        return (struct buffer){displace(data.address, first), count, spread->types[index]};
    return buffer_slice(data, first, first + count);
}

/* Copies what fits; MPI_ERR_TRUNCATE if that is not all. */
int buffer_copy(struct buffer to, struct buffer from);

/* The error of a rank that has room for fewer bytes than another sent it. */
COLD int buffer_truncated(int64_t room);

static inline bool operation_reduces(const struct operation *operation)
{
    return operation->kind >= OPERATION_REDUCE && operation->kind <= OPERATION_EXSCAN;
}

static inline bool operation_is_among_neighbors(const struct operation *operation)
{
    return operation->kind >= OPERATION_NEIGHBOR_ALLGATHER;
}

/* Whether ranks give to those from whom they get. */
static inline bool operation_is_exchange(enum operation_kind kind)
{
    return kind == OPERATION_ALLGATHER || kind == OPERATION_ALLTOALL ||
           kind >= OPERATION_NEIGHBOR_ALLGATHER;
}

/* Unless it is a reduction: what this rank sends to `reader`, a rank or the index of a neighbour.
 */
ALWAYS_INLINE struct buffer operation_block_for(const struct operation *operation, int reader)
{
    bool personal = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_ALLTOALL ||
                    operation->kind == OPERATION_NEIGHBOR_ALLTOALL;
    return personal ? blocks_at(&operation->send, reader) : operation->send.data;
}

/* Where what `writer` sends goes. */
ALWAYS_INLINE struct buffer operation_block_from(const struct operation *operation, int writer)
{
    bool single = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_BCAST;
    return single ? operation->receive.data : blocks_at(&operation->receive, writer);
}

static inline int operation_copy_own_block(const struct operation *operation, int rank)
{
    return buffer_copy(operation_block_from(operation, rank), operation_block_for(operation, rank));
}
