/* Combining vectors that lie on a board. Posts hold elements as they lie in memory. */
#pragma once

#include "collective/board.h"

enum { COMBINED_BYTES = 2048 }; /* at a time, so that partial results fit on the stack */

struct board_reduction {
    struct board *board;
    const struct op *op;
    op_kernel *kernel; /* NULL for a user's operation */
    struct datatype *type;
    const char *in;
    char *out; /* NULL if this member gets no result */
    int64_t count, total;
    int64_t post_bytes;
};

/* Where the parentheses go: as in tree.h, or as in the scan by doubling of reductions.c. */
enum grouping { IN_HALVES, AS_SCAN, AS_EXCLUSIVE_SCAN };

/* Vectors to combine in order: `own`, and one piece of the others' posts. */
struct operands {
    const int *members; /* NULL for 0, 1, 2... */
    int count, own_index, piece;
    const char *own;
    int64_t offset; /* within the posts */
    enum grouping grouping;
};

ALWAYS_INLINE int operands_member(const struct operands *operands, int index)
{
    return operands->members ? operands->members[index] : index;
}

ALWAYS_INLINE const char *operand_at(const struct board_reduction *reduction,
                                     const struct operands *operands, int index)
{
    if (index == operands->own_index)
        return operands->own;
    return board_post(reduction->board, operands_member(operands, index), operands->piece,
                      reduction->post_bytes) +
           operands->offset;
}

/* Waits until the others' posts have reached `phase`. */
ALWAYS_INLINE int operands_await(const struct board_reduction *reduction,
                                 const struct operands *operands, int phase)
{
    struct board *board = reduction->board;
    /* Asking for all the lines first lets their misses overlap. */
    for (int i = 0; operands->count > 2 && i < operands->count; i++)
        prefetch_to_read(board_slot(board, operands_member(operands, i), operands->piece));
    for (int i = 0; i < operands->count; i++) {
        int error = i == operands->own_index
                        ? MPI_SUCCESS
                        : board_expect(board, operands_member(operands, i), operands->piece, phase,
                                       reduction->total);
        if (UNLIKELY(error))
            return error;
    }
    return MPI_SUCCESS;
}

ALWAYS_INLINE void reduction_copy(const struct board_reduction *reduction, char *to,
                                  const char *from, int64_t count, enum copy_hint hint)
{
    if (count > 0)
        copy_bytes(to, from, (size_t)board_span(reduction->type, count), hint);
}

ALWAYS_INLINE void reduction_apply(const struct board_reduction *reduction, const char *left,
                                   const char *right, char *out, int64_t count)
{
    if (LIKELY(reduction->kernel))
        reduction->kernel(left, right, out, count);
    else
        op_apply(reduction->op, reduction->type, left, right, out, count);
}

void operands_combine_many(const struct board_reduction *reduction, struct operands operands,
                           char *out, int64_t count);

/* `out` may be `own`. */
ALWAYS_INLINE void operands_combine(const struct board_reduction *reduction,
                                    const struct operands *operands, char *out, int64_t count)
{
    if (count <= 0)
        return;
    if (operands->count == 2)
        reduction_apply(reduction, operand_at(reduction, operands, 0),
                        operand_at(reduction, operands, 1), out, count);
    else
        operands_combine_many(reduction, *operands, out, count);
}

/* board_slices.c: long vectors. */
int board_reduce_in_slices(struct board_reduction *reduction, const struct operation *operation);
int board_scatter_directly(struct board_reduction *reduction, const struct operation *operation);
