/* Broadcast, gather, scatter, allgather and all-to-all on a board. They differ only in who writes,
 * who reads, and whether a post has one part for all readers or one for each. */
#include "collective/board.h"

enum { SHORTEST_PIECE = 8 << 10, LONGEST_PIECE = 32 << 10, PIECES_WANTED = 8 };

/* How blocks of `total` bytes are cut: a post holds `part` bytes of each of `parts` blocks. */
struct cutting {
    int64_t total, part;
    int parts, pieces;
};

static struct cutting cut(int64_t total, int parts)
{
    if (total * parts <= SHORTEST_PIECE)
        return (struct cutting){total, total, parts, 1};
    int64_t wanted = smaller(larger(total / PIECES_WANTED, SHORTEST_PIECE), LONGEST_PIECE);
    int64_t part = smaller(smaller(wanted, BOARD_CHUNK_BYTES / parts) & -CACHE_LINE, total);
    return (struct cutting){total, part, parts, (int)((total + part - 1) / part)};
}

static void pack(struct data data, int64_t offset, char *packed, int64_t bytes)
{
    if (!data.type->contiguous)
        datatype_pack(data.type, data.buffer, offset, packed, bytes);
    else if (bytes)
        memcpy(packed, datatype_first_byte(data.type, data.buffer) + offset, (size_t)bytes);
}

static void unpack(struct data data, int64_t offset, const char *packed, int64_t bytes)
{
    if (!data.type->contiguous)
        datatype_unpack(data.type, data.buffer, offset, packed, bytes);
    else if (bytes)
        memcpy(datatype_first_byte(data.type, data.buffer) + offset, packed, (size_t)bytes);
}

static struct data block_at(struct data first, int index)
{
    return data_slice(first, index * first.count, (index + 1) * first.count);
}

static void write_piece(struct board *board, const struct cutting *cutting, struct data send,
                        int piece)
{
    char *post = board_claim(board, piece, cutting->part * cutting->parts);
    int64_t offset = piece * cutting->part, bytes = smaller(cutting->part, cutting->total - offset);
    for (int i = 0; i < cutting->parts; i++)
        if (cutting->parts == 1 || i != board->party.rank)
            pack(block_at(send, i), offset, post + i * cutting->part, bytes);
    board_publish(board, piece, cutting->total);
}

static void read_piece(const struct board *board, const struct cutting *cutting, int member,
                       int piece, struct data block)
{
    const char *post = board_post(board, member, piece, cutting->part * cutting->parts);
    int64_t offset = piece * cutting->part;
    unpack(block, offset, post + (cutting->parts > 1 ? board->party.rank * cutting->part : 0),
           smaller(cutting->part, cutting->total - offset));
}

/* As with messages, the root may send less than there is room for. */
static int read_from_root(struct board *board, struct data block, int parts, int root)
{
    int64_t total = board_await(board, root, 0);
    if (total < 0 || total > data_bytes(block))
        return board_mismatch(data_bytes(block), total);
    struct cutting cutting = cut(total, parts);
    read_piece(board, &cutting, root, 0, block);
    for (int piece = 1; piece < cutting.pieces; piece++) {
        board_finish(board, piece - 1);
        if (board_await(board, root, piece) != total)
            return board_mismatch(total, -1);
        read_piece(board, &cutting, root, piece, block);
    }
    return MPI_SUCCESS;
}

/* Each reader starts at another member, so that they do not all queue for the same lines. */
static int read_from_all(struct board *board, const struct cutting *cutting, struct data receive,
                         int piece)
{
    int rank = board->party.rank, size = board->party.size;
    for (int member = rank; (member = member + 1 < size ? member + 1 : 0) != rank;) {
        int64_t total = board_await(board, member, piece);
        if (LIKELY(total == cutting->total)) {
            read_piece(board, cutting, member, piece, block_at(receive, member));
            continue;
        }
        if (total < 0 || total > cutting->total || cutting->pieces > 1)
            return board_mismatch(cutting->total, total);
        struct cutting shorter = {total, total, cutting->parts, 1};
        read_piece(board, &shorter, member, piece, block_at(receive, member));
    }
    board_all_arrived(board);
    return MPI_SUCCESS;
}

static int copy_own_block(const struct board *board, const struct operation *operation, int parts)
{
    int rank = board->party.rank;
    return data_copy(
        block_at(operation->receive.data, operation->kind == OPERATION_SCATTER ? 0 : rank),
        block_at(operation->send.data, parts > 1 ? rank : 0));
}

static int only_write(struct board *board, const struct operation *operation, int parts)
{
    struct cutting cutting = cut(data_bytes(operation->send.data), parts);
    board_finish(board, (1 << BOARD_PIECE_BITS) - 2);
    for (int piece = 0; piece < cutting.pieces; piece++)
        write_piece(board, &cutting, operation->send.data, piece);
    return operation->kind == OPERATION_SCATTER ? copy_own_block(board, operation, parts)
                                                : MPI_SUCCESS;
}

/* Writing stays a piece ahead of reading, and the own block is copied while the others write. */
static int read_and_write(struct board *board, const struct operation *operation, int parts,
                          bool writes)
{
    struct data send = operation->send.data, receive = operation->receive.data;
    struct cutting cutting = cut(data_bytes(receive), parts);
    struct cutting sent = cut(writes ? data_bytes(send) : 0, parts);
    if (writes)
        write_piece(board, &sent, send, 0);
    int error = copy_own_block(board, operation, parts);
    for (int piece = 0; piece < cutting.pieces && !error; piece++) {
        if (piece)
            board_finish(board, piece - 1);
        if (piece + 1 < sent.pieces)
            write_piece(board, &sent, send, piece + 1);
        error = read_from_all(board, &cutting, receive, piece);
    }
    return error;
}

int board_move(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int parts = kind == OPERATION_SCATTER || kind == OPERATION_ALLTOALL ? board->party.size : 1;
    bool is_root = board->party.rank == operation->root;
    int error;
    if (kind == OPERATION_BCAST || kind == OPERATION_SCATTER)
        error = is_root ? only_write(board, operation, parts)
                        : read_from_root(board, operation->receive.data, parts, operation->root);
    else if (kind == OPERATION_GATHER && !is_root)
        error = only_write(board, operation, parts);
    else
        error = read_and_write(board, operation, parts, kind != OPERATION_GATHER);
    board_end_call(board);
    return error;
}
