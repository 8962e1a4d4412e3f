/* Broadcast, gather, scatter, allgather and all-to-all on a board: flat copy-in, copy-out, in a
 * pipeline. One step; each block is written once and read once by each of its readers. They differ
 * only in who writes, who reads, and whether a post has one part for all readers or one for each.
 */
#include "collective/board.h"

enum { SHORTEST_PIECE = 8 << 10, LONGEST_PIECE = 32 << 10, PIECES_WANTED = 4 };

/* How blocks of `total` bytes are cut: a post holds `part` bytes of each of `parts` blocks. */
struct cutting {
    int64_t total, part;
    int parts, pieces;
};

ALWAYS_INLINE struct cutting cut(int64_t total, int parts)
{
    if (total * parts <= SHORTEST_PIECE)
        return (struct cutting){total, total, parts, 1};
    int64_t wanted = smaller(larger(total / PIECES_WANTED, SHORTEST_PIECE), LONGEST_PIECE);
    int64_t part = smaller(smaller(wanted, BOARD_CHUNK_BYTES / parts) & -CACHE_LINE, total);
    return (struct cutting){total, part, parts, (int)((total + part - 1) / part)};
}

ALWAYS_INLINE struct buffer block_at(struct buffer first, int index)
{
    return buffer_slice(first, index * first.count, (index + 1) * first.count);
}

/* What this member sends to `reader`. */
ALWAYS_INLINE struct buffer block_for(const struct operation *operation, int reader)
{
    bool personal = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_ALLTOALL;
    return block_at(operation->send.data, personal ? reader : 0);
}

/* Where what `writer` sends goes. */
ALWAYS_INLINE struct buffer block_from(const struct operation *operation, int writer)
{
    bool single = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_BCAST;
    return block_at(operation->receive.data, single ? 0 : writer);
}

static int copy_own_block(const struct board *board, const struct operation *operation)
{
    int rank = board->group.rank;
    return buffer_copy(block_from(operation, rank), block_for(operation, rank));
}

static void write_piece(struct board *board, const struct cutting *cutting,
                        const struct operation *operation, int piece)
{
    char *post = board_claim(board, piece, cutting->part * cutting->parts);
    int64_t offset = piece * cutting->part, bytes = smaller(cutting->part, cutting->total - offset);
    for (int i = 0; i < cutting->parts; i++)
        buffer_read(block_for(operation, i + (i >= board->group.rank)), offset,
                    post + i * cutting->part, bytes, COPY_PLAIN);
    board_publish(board, piece, cutting->total);
}

ALWAYS_INLINE void read_piece(const struct board *board, const struct cutting *cutting, int member,
                              int piece, struct buffer block)
{
    const char *post = board_post(board, member, piece, cutting->part * cutting->parts);
    int rank = board->group.rank, part = cutting->parts > 1 ? rank - (rank > member) : 0;
    int64_t offset = piece * cutting->part, bytes = smaller(cutting->part, cutting->total - offset);
    buffer_write(block, offset, post + part * cutting->part, bytes, COPY_ACROSS);
}

static int only_write(struct board *board, const struct operation *operation, int parts)
{
    struct cutting cutting = cut(buffer_bytes(operation->send.data), parts);
    if (cutting.pieces > 1) /* the other writers of a gather need not wait for this one */
        board_finish(board, BOARD_LAST_PIECE - 1);
    for (int piece = 0; piece < cutting.pieces; piece++)
        write_piece(board, &cutting, operation, piece);
    return MPI_SUCCESS;
}

/* As with messages, the writer may send less than there is room for. */
static int read_from_one(struct board *board, const struct operation *operation, int parts,
                         int writer)
{
    struct buffer block = block_from(operation, writer);
    int64_t total = board_await(board, writer, 0), room = buffer_bytes(block);
    if (total < 0 || total > room)
        return board_mismatch(room, total);
    struct cutting cutting = cut(total, parts);
    read_piece(board, &cutting, writer, 0, block);
    for (int piece = 1; piece < cutting.pieces; piece++) {
        board_finish(board, piece - 1);
        if (board_await(board, writer, piece) != total)
            return board_mismatch(total, -1);
        read_piece(board, &cutting, writer, piece, block);
    }
    return MPI_SUCCESS;
}

/* Each reader starts at another member, so that they do not all queue for the same lines. */
static int read_from_all(struct board *board, const struct cutting *cutting,
                         const struct operation *operation, int piece)
{
    int rank = board->group.rank, size = board->group.size;
    for (int member = 0; size > 2 && member < size; member++)
        __builtin_prefetch(board_slot(board, member, piece));
    for (int member = rank; (member = member + 1 < size ? member + 1 : 0) != rank;) {
        struct cutting theirs = *cutting;
        theirs.total = board_await(board, member, piece);
        if (UNLIKELY(theirs.total != cutting->total)) {
            if (theirs.total < 0 || theirs.total > cutting->total || cutting->pieces > 1)
                return board_mismatch(cutting->total, theirs.total);
            theirs.part = theirs.total;
        }
        read_piece(board, &theirs, member, piece, block_from(operation, member));
    }
    board_all_arrived(board);
    return MPI_SUCCESS;
}

/* Writing stays a piece ahead of reading, and the own block is copied while the others write. */
static int read_and_write(struct board *board, const struct operation *operation, int parts,
                          bool writes)
{
    struct cutting cutting = cut(buffer_bytes(operation->receive.data), parts);
    struct cutting sent = cut(writes ? buffer_bytes(operation->send.data) : 0, parts);
    if (writes)
        write_piece(board, &sent, operation, 0);
    int error = copy_own_block(board, operation);
    for (int piece = 0; piece < cutting.pieces && !error; piece++) {
        if (piece)
            board_finish(board, piece - 1);
        if (piece + 1 < sent.pieces)
            write_piece(board, &sent, operation, piece + 1);
        error = read_from_all(board, &cutting, operation, piece);
    }
    return error;
}

int board_move(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int parts = board_parts(board, kind);
    bool is_root = board->group.rank == operation->root;
    if (kind != OPERATION_BCAST && kind != OPERATION_SCATTER)
        return kind == OPERATION_GATHER && !is_root
                   ? only_write(board, operation, parts)
                   : read_and_write(board, operation, parts, kind != OPERATION_GATHER);
    if (!is_root)
        return read_from_one(board, operation, parts, operation->root);
    only_write(board, operation, parts);
    return kind == OPERATION_BCAST ? MPI_SUCCESS : copy_own_block(board, operation);
}
