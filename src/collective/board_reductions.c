/* Barrier, reduce and allreduce on a board. Posts hold elements as they lie in memory. */
#include "collective/board.h"

enum {
    COMBINED_BYTES = 2048,  /* at a time, so that partial results fit on the stack */
    WHOLE_BYTES = 16 << 10, /* up to this much in all, a reader combines whole vectors */
};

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

/* Vectors to combine in order: `own`, and one piece of the others' posts. */
struct operands {
    const int *members; /* NULL for all */
    int count, own_index, piece;
    const char *own;
    int64_t offset; /* within the posts */
};

ALWAYS_INLINE void copy_elements(const struct board_reduction *reduction, char *to,
                                 const char *from, int64_t count)
{
    copy_bytes(to, from, (size_t)board_span(reduction->type, count), COPY_PLAIN);
}

ALWAYS_INLINE void apply(const struct board_reduction *reduction, const char *left,
                         const char *right, char *out, int64_t count)
{
    if (LIKELY(reduction->kernel))
        reduction->kernel(left, right, out, count);
    else
        op_apply(reduction->op, reduction->type, left, right, out, count);
}

ALWAYS_INLINE const char *operand(const struct board_reduction *reduction,
                                  const struct operands *operands, int index)
{
    if (index == operands->own_index)
        return operands->own;
    int member = operands->members ? operands->members[index] : index;
    return board_post(reduction->board, member, operands->piece, reduction->post_bytes) +
           operands->offset;
}

/* Returns where the result is. `out` is written only after all operands have been read, but for
 * the last two, so it may be one of them. */
static const char *combine_range(const struct board_reduction *reduction,
                                 const struct operands *operands, int first, int end, char *out,
                                 int64_t count)
{
    if (end - first == 1)
        return operand(reduction, operands, first);
    _Alignas(CACHE_LINE) char partial[COMBINED_BYTES];
    int middle = tree_middle(first, end);
    const char *left = combine_range(reduction, operands, first, middle, partial, count);
    apply(reduction, left, combine_range(reduction, operands, middle, end, out, count), out, count);
    return out;
}

static void combine_many(const struct board_reduction *reduction, struct operands operands,
                         char *out, int64_t count)
{
    int64_t extent = reduction->type->extent, most = COMBINED_BYTES / extent;
    for (; count > 0; count -= most) {
        combine_range(reduction, &operands, 0, operands.count, out, smaller(count, most));
        if (count <= most)
            break;
        operands.own += most * extent;
        operands.offset += most * extent;
        out += most * extent;
    }
}

ALWAYS_INLINE void combine(const struct board_reduction *reduction, const struct operands *operands,
                           char *out, int64_t count)
{
    if (operands->count == 2)
        apply(reduction, operand(reduction, operands, 0), operand(reduction, operands, 1), out,
              count);
    else
        combine_many(reduction, *operands, out, count);
}

/* Waits for the others' posts, and returns `total` if they all agree with it. */
ALWAYS_INLINE int64_t await_operands(struct board *board, const struct operands *operands,
                                     int64_t total)
{
    /* Asking for all the lines first lets their misses overlap. */
    for (int i = 0; operands->count > 2 && i < operands->count; i++)
        __builtin_prefetch(
            board_slot(board, operands->members ? operands->members[i] : i, operands->piece));
    for (int i = 0; i < operands->count; i++) {
        if (i == operands->own_index)
            continue;
        int64_t theirs =
            board_await(board, operands->members ? operands->members[i] : i, operands->piece);
        if (UNLIKELY(theirs != total))
            return theirs;
    }
    return total;
}

ALWAYS_INLINE struct operands everyone(const struct board *board, int piece, const char *own)
{
    return (struct operands){NULL, board->group.size, board->group.rank, piece, own, 0};
}

ALWAYS_INLINE void post_vector(const struct board_reduction *reduction, int piece)
{
    char *post = board_claim(reduction->board, piece, reduction->post_bytes);
    if (reduction->count)
        copy_elements(reduction, post, reduction->in, reduction->count);
    board_publish(reduction->board, piece, reduction->total);
}

/* One member from each of the BOARD_RADIX ranges that [*first, *end) forks into, or all members if
 * they are no more. Narrows the range to the part that has this member. */
static struct operands choose_members(const struct board *board, int *first, int *end,
                                      int members[static BOARD_RADIX])
{
    int rank = board->group.rank, count = *end - *first, own_index = 0;
    if (count <= BOARD_RADIX) {
        for (int i = 0; i < count; i++)
            members[i] = *first + i;
        own_index = rank - *first;
        *end = (*first = rank) + 1;
        return (struct operands){.members = members, .count = count, .own_index = own_index};
    }
    int starts[BOARD_RADIX + 1] = {[0] = *first, [BOARD_RADIX] = *end};
    for (int width = BOARD_RADIX; width > 1; width /= 2)
        for (int i = 0; i < BOARD_RADIX; i += width)
            starts[i + width / 2] = tree_middle(starts[i], starts[i + width]);
    while (starts[own_index + 1] <= rank)
        own_index++;
    *first = starts[own_index];
    *end = starts[own_index + 1];
    for (int i = 0; i < BOARD_RADIX; i++)
        members[i] = (int)smaller(starts[i] + rank - *first, starts[i + 1] - 1);
    return (struct operands){.members = members, .count = BOARD_RADIX, .own_index = own_index};
}

/* Recursive multiplying, with the radix k = BOARD_RADIX: log_k p stages, in each of which a member
 * reads k vectors. Every member of [first, end) gets their combined one. With no elements it is a
 * barrier. */
static int combine_in_stages(struct board_reduction *reduction, int first, int end, int stage)
{
    struct board *board = reduction->board;
    int members[BOARD_RADIX];
    struct operands operands = choose_members(board, &first, &end, members);
    int error = end - first > 1 ? combine_in_stages(reduction, first, end, stage - 1) : MPI_SUCCESS;
    if (error)
        return error;
    operands.piece = stage;
    operands.own = reduction->in;
    post_vector(reduction, stage);
    int64_t theirs = await_operands(board, &operands, reduction->total);
    if (theirs != reduction->total)
        return board_mismatch(reduction->total, theirs);
    if (reduction->count)
        combine(reduction, &operands, reduction->out, reduction->count);
    reduction->in = reduction->out;
    return MPI_SUCCESS;
}

static int allreduce_in_stages(struct board_reduction *reduction)
{
    struct board *board = reduction->board;
    int error = combine_in_stages(reduction, 0, board->group.size, board->stages - 1);
    if (!error)
        board_all_arrived(board);
    return error;
}

/* Flat: each member that gets the result reads all p vectors, in one step. */
ALWAYS_INLINE int combine_flat(const struct board_reduction *reduction, bool writes, bool reads)
{
    if (writes)
        post_vector(reduction, 0);
    if (!reads)
        return MPI_SUCCESS;
    struct operands operands = everyone(reduction->board, 0, reduction->in);
    int64_t theirs = await_operands(reduction->board, &operands, reduction->total);
    if (UNLIKELY(theirs != reduction->total))
        return board_mismatch(reduction->total, theirs);
    if (reduction->count)
        combine(reduction, &operands, reduction->out, reduction->count);
    board_all_arrived(reduction->board);
    return MPI_SUCCESS;
}

int board_barrier(struct board *board)
{
    struct board_reduction nothing = {.board = board};
    return board->stages > 1 ? allreduce_in_stages(&nothing) : combine_flat(&nothing, true, true);
}

/* Elements of one piece. */
struct slice {
    int64_t offset, in_vector, count; /* the first two in bytes */
};

/* Those that members [first_member, end_member) combine, `length` each. */
static struct slice slice_of(const struct board_reduction *reduction, int64_t length, int piece,
                             int first_member, int end_member)
{
    int64_t extent = reduction->type->extent, within = first_member * length;
    int64_t first = piece * length * reduction->board->group.size + within;
    return (struct slice){within * extent, first * extent,
                          smaller((end_member - first_member) * length, reduction->count - first)};
}

/* Copies all slices of a piece but its own into this member's chunk, or their results out. */
static void copy_slices(const struct board_reduction *reduction, int64_t length, int piece,
                        bool posting)
{
    int rank = reduction->board->group.rank, size = reduction->board->group.size;
    char *chunk = board_chunk(reduction->board, rank, piece);
    for (int after = 0; after < 2; after++) {
        struct slice slice =
            slice_of(reduction, length, piece, after ? rank + 1 : 0, after ? size : rank);
        if (slice.count > 0 && posting)
            copy_elements(reduction, chunk + slice.offset, reduction->in + slice.in_vector,
                          slice.count);
        else if (slice.count > 0)
            copy_elements(reduction, reduction->out + slice.in_vector, chunk + slice.offset,
                          slice.count);
    }
}

/* The result takes the place of each reader's input, on lines that this member has just fetched.
 * The root of a reduce posts its input too, so it has such a place. */
static void combine_own_slice(const struct board_reduction *reduction, struct slice own, int piece,
                              int root)
{
    const struct board *board = reduction->board;
    struct operands operands = everyone(board, piece, reduction->in + own.in_vector);
    operands.offset = own.offset;
    char *out = reduction->out ? reduction->out + own.in_vector
                               : board_chunk(board, root, piece) + own.offset;
    combine(reduction, &operands, out, own.count);
    for (int member = 0; root < 0 && member < board->group.size; member++)
        if (member != board->group.rank)
            copy_elements(reduction, board_chunk(board, member, piece) + own.offset, out,
                          own.count);
}

/* Direct reduce-scatter and allgather, pipelined: a member copies 2n bytes and reduces n. Each
 * combines one slice of each piece. Its stamp for a piece says that it has posted that
 * one, and has put its results into the one before. `root` is -1 if all get the result. */
static int combine_in_slices(struct board_reduction *reduction, int root)
{
    struct board *board = reduction->board;
    int rank = board->group.rank, size = board->group.size;
    int64_t extent = reduction->type->extent, longest = BOARD_CHUNK_BYTES / size / extent;
    int64_t per_line = larger(1, CACHE_LINE / extent), share = (reduction->count - 1) / size + 1;
    int64_t length = smaller((share + per_line - 1) / per_line, larger(1, longest / per_line));
    length = smaller(length * per_line, longest);
    int pieces = (int)((reduction->count - 1) / (length * size) + 1);
    reduction->post_bytes = BOARD_CHUNK_BYTES;

    for (int piece = 0; piece <= pieces + (reduction->out != NULL); piece++) {
        board_claim(board, piece, BOARD_CHUNK_BYTES);
        if (piece < pieces)
            copy_slices(reduction, length, piece, true);
        if (piece) {
            struct slice own = slice_of(reduction, length, piece - 1, rank, rank + 1);
            struct operands operands = everyone(board, piece - 1, NULL);
            int64_t theirs = await_operands(board, &operands, reduction->total);
            if (theirs != reduction->total)
                return board_mismatch(reduction->total, theirs);
            if (own.count > 0)
                combine_own_slice(reduction, own, piece - 1, root);
        }
        if (piece <= pieces)
            board_publish(board, piece, reduction->total);
        if (piece >= 2 && reduction->out)
            copy_slices(reduction, length, piece - 2, false);
        if (piece)
            board_finish(board, piece - 1);
    }
    return MPI_SUCCESS;
}

bool board_can_reduce(const struct board *board, const struct operation *operation)
{
    const struct datatype *type = operation->send.data.type;
    int64_t total = operation->send.data.count * type->extent;
    if (!op_kernel_for(operation->op, type) &&
        (!type->contiguous || type->true_lower_bound || type->extent != type->size ||
         type->extent > COMBINED_BYTES))
        return false;
    return total <= BOARD_SLOT_BYTES ||
           (board->chunks && type->extent * board->group.size <= BOARD_CHUNK_BYTES &&
            total < (int64_t)BOARD_CHUNK_BYTES << (BOARD_PIECE_BITS - 4));
}

int board_reduce(struct board *board, const struct operation *operation)
{
    struct buffer in = operation->send.data;
    bool to_all = operation->kind == OPERATION_ALLREDUCE;
    bool reads = to_all || board->group.rank == operation->root, writes = to_all || !reads;
    int64_t total = in.count * in.type->extent;
    struct board_reduction reduction = {
        board,    operation->op, op_kernel_for(operation->op, in.type),
        in.type,  in.address,    reads ? operation->receive.data.address : NULL,
        in.count, total,         total};
    bool staged = to_all && board->stages > 1;
    int64_t read_bytes = total * (staged ? BOARD_RADIX : board->group.size);
    if (board->group.size > 2 && read_bytes > WHOLE_BYTES && total > BOARD_SLOT_BYTES)
        return combine_in_slices(&reduction, to_all ? -1 : operation->root);
    return staged ? allreduce_in_stages(&reduction) : combine_flat(&reduction, writes, reads);
}
