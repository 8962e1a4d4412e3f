/* Broadcast, gather, scatter, allgather and all-to-all on a board. They differ only in who writes,
 * who reads, and whether a post has one part for all readers or one for each. */
#include "base/copy.h"
#include "collective/board.h"
#include "memory/shareable.h"
#include "transport/shm/shm.h"

enum { SHORTEST_PIECE = 8 << 10, LONGEST_PIECE = 32 << 10, PIECES_WANTED = 4 };

/* A longer block is written while it is read, which hides the cost of taking its lines. */
enum { LONGEST_OWNED = 64 << 10 };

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

ALWAYS_INLINE void pack(struct data data, int64_t offset, void *packed, int64_t bytes)
{
    if (LIKELY(data.type->contiguous))
        copy_from_buffer(packed, displace(data.buffer, data.type->true_lower_bound + offset),
                         (size_t)bytes, (size_t)data_bytes(data));
    else
        datatype_pack(data.type, data.buffer, offset, packed, bytes);
}

ALWAYS_INLINE void unpack(struct data data, int64_t offset, const void *packed, int64_t bytes)
{
    if (LIKELY(data.type->contiguous))
        copy_into_buffer(displace(data.buffer, data.type->true_lower_bound + offset), packed,
                         (size_t)bytes, (size_t)data_bytes(data));
    else
        datatype_unpack(data.type, data.buffer, offset, packed, bytes);
}

ALWAYS_INLINE struct data block_at(struct data first, int index)
{
    return data_slice(first, index * first.count, (index + 1) * first.count);
}

/* What this member sends to `reader`. */
ALWAYS_INLINE struct data block_for(const struct operation *operation, int reader)
{
    bool personal = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_ALLTOALL;
    return block_at(operation->send.data, personal ? reader : 0);
}

/* Where what `writer` sends goes. */
ALWAYS_INLINE struct data block_from(const struct operation *operation, int writer)
{
    bool single = operation->kind == OPERATION_SCATTER || operation->kind == OPERATION_BCAST;
    return block_at(operation->receive.data, single ? 0 : writer);
}

static int copy_own_block(const struct board *board, const struct operation *operation)
{
    int rank = board->party.rank;
    return data_copy(block_from(operation, rank), block_for(operation, rank));
}

static void write_piece(struct board *board, const struct cutting *cutting,
                        const struct operation *operation, int piece)
{
    struct draft draft = board_claim(board, piece, cutting->part * cutting->parts);
    int64_t offset = piece * cutting->part, bytes = smaller(cutting->part, cutting->total - offset);
    for (int i = 0; i < cutting->parts; i++)
        pack(block_for(operation, i + (i >= board->party.rank)), offset,
             draft.bytes + i * cutting->part, bytes);
    board_publish(board, draft, cutting->total);
}

ALWAYS_INLINE void read_piece(const struct board *board, const struct cutting *cutting, int member,
                              int piece, struct data block)
{
    const char *post = board_post(board, member, piece, cutting->part * cutting->parts);
    int rank = board->party.rank, part = cutting->parts > 1 ? rank - (rank > member) : 0;
    int64_t offset = piece * cutting->part, bytes = smaller(cutting->part, cutting->total - offset);
    bool keeps_chunk = board_slot(board, member, piece)->chunk < 0;
    if (keeps_chunk && cutting->total <= LONGEST_OWNED && block.type->contiguous)
        copy_to_reuse(displace(block.buffer, block.type->true_lower_bound + offset), post,
                      (size_t)bytes);
    else
        unpack(block, offset, post + part * cutting->part, bytes);
}

static int only_write(struct board *board, const struct operation *operation, int parts)
{
    struct cutting cutting = cut(data_bytes(operation->send.data), parts);
    if (board_defers_to_messages(board, cutting.pieces, cutting.total))
        return board_send(board, block_for(operation, !board->party.rank));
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
    struct data block = block_from(operation, writer);
    int64_t total = board_await(board, writer, 0), room = data_bytes(block);
    if (total >= 0 && board_slot(board, writer, 0)->chunk == BOARD_BY_MESSAGE)
        return board_receive(board, block);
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
    int rank = board->party.rank, size = board->party.size;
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
    struct cutting cutting = cut(data_bytes(operation->receive.data), parts);
    struct cutting sent = cut(writes ? data_bytes(operation->send.data) : 0, parts);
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

static int swap_at_meeting(struct board *board, const struct operation *operation)
{
    int other = !board->party.rank, error = copy_own_block(board, operation);
    int64_t room = data_bytes(operation->receive.data);
    int64_t bytes = smaller(data_bytes(operation->send.data), room);
    uint64_t word = 0;
    pack(block_for(operation, other), 0, &word, smaller(bytes, sizeof word));
    int64_t offered = board_meet(board, &word, bytes);
    if (offered < 0 || offered > room)
        return board_mismatch(room, offered);
    unpack(block_from(operation, other), 0, &word, offered);
    return error;
}

static bool both_prefer_single_copy(struct board *board, const struct operation *operation)
{
    struct data block = block_for(operation, !board->party.rank);
    const char *first = datatype_first_byte(block.type, block.buffer);
    size_t bytes = (size_t)data_bytes(block);
    struct shareable_place place;
    bool pays = !operation->in_place && block.type->contiguous &&
                shareable_locate(first, bytes, &place) && shm_single_copy_pays(first, bytes);
    uint64_t theirs = pays;
    return board_meet(board, &theirs, 1) == 1 && pays && theirs;
}

static int swap_by_messages(struct board *board, const struct operation *operation)
{
    const struct party *party = &board->party;
    struct data out = block_for(operation, !party->rank), in = block_from(operation, !party->rank);
    int other = rank_map_index(&party->ranks, !party->rank);
    int own_error = copy_own_block(board, operation);
    int error = message_exchange(out.buffer, out.count, out.type, other, BLOCKING_TAG, in.buffer,
                                 in.count, in.type, other, BLOCKING_TAG, party->team, NULL);
    return error ? error : own_error;
}

static int move(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int parts = board_parts(board, kind), root = operation->root, error;
    bool is_root = board->party.rank == root;
    switch (kind) {
    case OPERATION_BCAST:
    case OPERATION_SCATTER:
        if (!is_root)
            return read_from_one(board, operation, parts, root);
        error = only_write(board, operation, parts);
        return error || kind == OPERATION_BCAST ? error : copy_own_block(board, operation);
    case OPERATION_GATHER:
        if (!is_root)
            return only_write(board, operation, parts);
        if (!board->meeting)
            return read_and_write(board, operation, parts, false);
        int own_error = copy_own_block(board, operation);
        error = read_from_one(board, operation, parts, !root);
        return error ? error : own_error;
    default:
        if (board->swaps_at_meeting && data_bytes(operation->receive.data) <= BOARD_SEAT_BYTES)
            return swap_at_meeting(board, operation);
        if (board->meeting && data_bytes(operation->receive.data) > SHM_WHOLE_PAYLOAD &&
            both_prefer_single_copy(board, operation))
            return swap_by_messages(board, operation);
        return read_and_write(board, operation, parts, true);
    }
}

int board_move(struct board *board, const struct operation *operation)
{
    int error = move(board, operation);
    board_end_call(board);
    return error;
}
