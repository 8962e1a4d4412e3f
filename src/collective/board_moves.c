/* Broadcast, gather, scatter, allgather and all-to-all on a board: copy-in, copy-out, in a
 * pipeline. Each block is written once and read once by each of its readers. They differ only in
 * who writes, who reads, and whether a post has one part for all readers or one for each. A
 * broadcast goes down the hierarchy instead, and so enters each part of the host once. */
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

ALWAYS_INLINE int64_t part_bytes(const struct cutting *cutting, int piece)
{
    return smaller(cutting->part, cutting->total - piece * cutting->part);
}

ALWAYS_INLINE const char *post_of(const struct board *board, const struct cutting *cutting,
                                  int member, int piece)
{
    return board_post(board, member, piece, cutting->part * cutting->parts);
}

ALWAYS_INLINE int write_piece(struct board *board, const struct cutting *cutting,
                              const struct operation *operation, int piece)
{
    if (board_has_posted(board, piece))
        return MPI_SUCCESS;
    int error = board_claim(board, piece, cutting->part * cutting->parts), rank = board->group.rank;
    if (UNLIKELY(error))
        return error;
    char *post = board_own_post(board, piece, cutting->part * cutting->parts,
                                operation_is_exchange(operation->kind));
    for (int i = 0; i < cutting->parts; i++)
        buffer_read(operation_block_for(operation, i + (i >= rank)), piece * cutting->part,
                    post + i * cutting->part, part_bytes(cutting, piece), COPY_PLAIN);
    board_publish(board, piece, cutting->total);
    return MPI_SUCCESS;
}

ALWAYS_INLINE void read_piece(struct board *board, const struct cutting *cutting, int member,
                              int piece, struct buffer block)
{
    int rank = board->group.rank, part = cutting->parts > 1 ? rank - (rank > member) : 0;
    buffer_write(block, piece * cutting->part,
                 post_of(board, cutting, member, piece) + part * cutting->part,
                 part_bytes(cutting, piece), board_reading_hint(board, member, piece));
    board_keep_shuttle(board, member, piece);
}

/* A member's place in a broadcast that goes down a hierarchy. */
struct descent {
    const struct hierarchy *hierarchy; /* NULL if all read from the root */
    int level;                         /* the highest at which it speaks */
};

static void name_readers(struct board *board, const struct operation *operation,
                         struct descent descent, int piece)
{
    if (descent.hierarchy)
        hierarchy_list_children(descent.hierarchy, descent.level, operation->root,
                                board_name_readers(board, piece));
    else if (operation->kind == OPERATION_GATHER)
        member_list_add(board_name_readers(board, piece), operation->root);
}

static int only_write(struct board *board, const struct operation *operation, int parts,
                      struct descent descent)
{
    struct cutting cutting = cut(buffer_bytes(operation->send.data), parts);
    for (; board->step < cutting.pieces; board->step++) {
        if (board->step)
            board_attend_to_network(board);
        int error = write_piece(board, &cutting, operation, board->step);
        if (UNLIKELY(error))
            return error;
        name_readers(board, operation, descent, board->step);
    }
    return MPI_SUCCESS;
}

static int pass_on(struct board *board, const struct cutting *cutting, int writer, int piece)
{
    int error = board_claim(board, piece, cutting->part);
    if (error)
        return error;
    copy_bytes(board_own_post(board, piece, cutting->part, false),
               post_of(board, cutting, writer, piece), (size_t)part_bytes(cutting, piece),
               COPY_ACROSS);
    board_publish(board, piece, cutting->total);
    return MPI_SUCCESS;
}

/* As with messages, the writer may send less than there is room for. A member that has too little
 * still passes everything on. */
static int read_from_one(struct board *board, const struct operation *operation, int parts,
                         struct descent descent)
{
    const struct hierarchy *hierarchy = descent.hierarchy;
    struct buffer block = operation->receive.data;
    int writer = operation->root;
    if (hierarchy)
        writer = hierarchy_speaker(hierarchy, hierarchy->path[descent.level - 1], writer);
    bool passes_on = hierarchy && descent.level < hierarchy->own_depth;
    for (int piece = board->step;; board->step = ++piece) {
        int error = board_await(board, writer, piece);
        if (UNLIKELY(error))
            return error;
        struct cutting cutting = cut(board_slot(board, writer, piece)->total, parts);
        if (UNLIKELY(cutting.total < 0))
            return board_other_call();
        if (passes_on && (error = pass_on(board, &cutting, writer, piece)))
            return error;
        if (passes_on)
            name_readers(board, operation, descent, piece);
        bool fits = cutting.total <= buffer_bytes(block);
        if (LIKELY(fits))
            read_piece(board, &cutting, passes_on ? board->group.rank : writer, piece, block);
        if (piece + 1 >= cutting.pieces)
            return fits ? MPI_SUCCESS : buffer_truncated(buffer_bytes(block));
        board_finish(board, piece);
        board_attend_to_network(board);
    }
}

static int read_from_all(struct board *board, const struct operation *operation, int parts,
                         int piece)
{
    board_prefetch_posts(board, piece);
    for (; board->cursor < board->group.size - 1; board->cursor++) {
        int member = board_other(board, board->cursor);
        struct buffer block = blocks_at(&operation->receive, member);
        struct cutting cutting = cut(buffer_bytes(block), parts);
        if (piece >= cutting.pieces)
            continue;
        int error = board_await(board, member, piece);
        if (UNLIKELY(error))
            return error;
        int64_t total = board_slot(board, member, piece)->total;
        if (UNLIKELY(total != cutting.total)) {
            if (total < 0 || total > cutting.total || cutting.pieces > 1)
                return board_mismatch(cutting.total, total);
            cutting.total = cutting.part = total;
        }
        read_piece(board, &cutting, member, piece, block);
    }
    board->cursor = 0;
    board_all_arrived(board);
    return MPI_SUCCESS;
}

ALWAYS_INLINE int most_pieces(const struct board *board, const struct blocks *blocks, int parts)
{
    if (!blocks->spread)
        return cut(buffer_bytes(blocks->data), parts).pieces;
    int most = 0;
    for (int member = 0; member < board->group.size; member++)
        most = (int)larger(most, cut(buffer_bytes(blocks_at(blocks, member)), parts).pieces);
    return most;
}

/* Writing stays a piece ahead of reading, and the own block is copied while the others write. */
static int read_and_write(struct board *board, const struct operation *operation, int parts,
                          bool writes)
{
    struct cutting sent = cut(writes ? buffer_bytes(operation->send.data) : 0, parts);
    int error = MPI_SUCCESS;
    if (!board->step) {
        if ((writes && (error = write_piece(board, &sent, operation, 0))) ||
            (error = operation_copy_own_block(operation, board->group.rank)))
            return error;
        board->step = 1;
    }
    for (int pieces = most_pieces(board, &operation->receive, parts); board->step <= pieces;
         board->step++) {
        int piece = board->step - 1;
        if (piece)
            board_finish(board, piece - 1);
        if ((piece + 1 < sent.pieces &&
             (error = write_piece(board, &sent, operation, piece + 1))) ||
            (error = read_from_all(board, operation, parts, piece)))
            return error;
    }
    return MPI_SUCCESS;
}

bool board_can_move(const struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int64_t bytes = operation_longest_block(operation, &board->group);
    int blocks = board_parts(board, kind);
    if (!board->chunks)
        return bytes * blocks <= BOARD_SLOT_BYTES;
    bool has_many_readers =
        board->group.size > 2 && (kind == OPERATION_BCAST || kind == OPERATION_ALLGATHER);
    return has_many_readers ? bytes < BOARD_MOST_BYTES
                            : bytes <= board_longest_block(board, kind) &&
                                  blocks <= BOARD_CHUNK_BYTES / CACHE_LINE;
}

static struct descent descent_from(struct board *board, int root)
{
    if (board->group.size == 2 || board->crowded)
        return (struct descent){0};
    const struct hierarchy *hierarchy = board_hierarchy(board, HIERARCHY_BY_PLACE);
    if (hierarchy->depth == 1)
        return (struct descent){0};
    return (struct descent){hierarchy, hierarchy_top_level(hierarchy, board->group.rank, root)};
}

int board_move(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int parts = board_parts(board, kind);
    bool is_root = board->group.rank == operation->root;
    struct descent descent = {0};
    if (kind == OPERATION_BCAST)
        descent = descent_from(board, operation->root);
    else if (kind != OPERATION_SCATTER)
        return kind == OPERATION_GATHER && !is_root
                   ? only_write(board, operation, parts, descent)
                   : read_and_write(board, operation, parts, kind != OPERATION_GATHER);
    if (!is_root)
        return read_from_one(board, operation, parts, descent);
    int error = only_write(board, operation, parts, descent);
    return error || kind == OPERATION_BCAST ? error
                                            : operation_copy_own_block(operation, operation->root);
}
