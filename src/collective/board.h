/* A board is memory that a subgroup on one host shares, on which blocking collectives run with no
 * messages. Each member writes only to its own part: it posts data in a ring of slots, stamped with
 * the number of the call and of the piece within it, and tells how far it has read. Since all
 * members count the same calls, each knows where to look and for which stamp. */
#pragma once

#include "collective/board_pair.h"
#include "collective/schedule.h"
#include "hardware/demote.h"

enum {
    BOARD_SLOTS = 8,
    BOARD_LINE_PAIR = 2 * CACHE_LINE, /* processors fetch lines in pairs */
    BOARD_SLOT_BYTES = BOARD_LINE_PAIR - 16,
    BOARD_CHUNK_BYTES = 64 << 10,
    BOARD_PIECE_BITS = 24,
    BOARD_LAST_PIECE = (1 << BOARD_PIECE_BITS) - 1,
    BOARD_RADIX = 16, /* the most posts that a member reads in one stage of a small allreduce */
};

struct post {
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t stamp;
    int64_t total; /* the writer's idea of the call's size in bytes, for readers to check */
    char bytes[BOARD_SLOT_BYTES];
};

struct board_member {
    struct post slots[BOARD_SLOTS];
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t finished; /* it needs no post up to this stamp */
    /* Written only about sleeping, so that a glance costs nothing. */
    _Alignas(BOARD_LINE_PAIR) atomic_int sleepers; /* others that sleep until this member writes */
    atomic_int awaited;                            /* 1 + the member that it sleeps on, or 0 */
};

/* One member's view. */
struct board {
    struct subgroup group;
    struct board_member *members;
    char *chunks;  /* one for each slot; NULL on a board for small data only */
    int stages;    /* of a small allreduce */
    bool crowded;  /* the same for all members */
    uint64_t call; /* the stamp of this call's first piece */
    unsigned turn; /* and its slot */
    uint64_t safe; /* all others are known to have finished with posts up to this stamp */
    uint64_t posted[BOARD_SLOTS];
    struct pair pair;

    struct board_header *header;
    struct attachment *attachment; /* NULL at member 0, who owns the memory */
    struct link link;
};

/* All members call it. NULL, for all alike, if any is unwilling or cannot have the memory. */
struct board *board_open(const struct subgroup *group, bool willing);
void board_close(struct board *board);

/* Frees the boards that were closed before the other members had left them. */
void boards_close(void);

/* The answer is the same for all members. */
bool board_takes(const struct board *board, const struct operation *operation);
int board_run(struct board *board, const struct operation *operation);

/* The rest is for the algorithms. */

void board_wait_for_room(struct board *board, uint64_t stamp);
bool board_wait_for_post(struct board *board, int member, int piece);
bool board_wait_for_word(struct board *board, int member, const _Atomic uint64_t *word);
COLD void board_wake_sleepers(struct board *board);

ALWAYS_INLINE unsigned board_slot_index(const struct board *board, int piece)
{
    return (board->turn + (unsigned)piece) % BOARD_SLOTS;
}

ALWAYS_INLINE struct post *board_slot(const struct board *board, int member, int piece)
{
    return &board->members[member].slots[board_slot_index(board, piece)];
}

ALWAYS_INLINE char *board_chunk(const struct board *board, int member, int piece)
{
    return board->chunks +
           ((size_t)member * BOARD_SLOTS + board_slot_index(board, piece)) * BOARD_CHUNK_BYTES;
}

/* Where a post lies, in a call whose pieces have up to `bytes`. */
ALWAYS_INLINE char *board_post(const struct board *board, int member, int piece, int64_t bytes)
{
    return bytes <= BOARD_SLOT_BYTES ? board_slot(board, member, piece)->bytes
                                     : board_chunk(board, member, piece);
}

/* Waits until nobody needs what this member's slot holds, and returns where to write. */
ALWAYS_INLINE char *board_claim(struct board *board, int piece, int64_t bytes)
{
    uint64_t earlier = board->posted[board_slot_index(board, piece)];
    if (UNLIKELY(earlier > board->safe))
        board_wait_for_room(board, earlier);
    return board_post(board, board->group.rank, piece, bytes);
}

/* Release: pairs with the acquires in board_await() and in board.c. */
ALWAYS_INLINE void board_tell(struct board *board, _Atomic uint64_t *word, uint64_t stamp)
{
    atomic_store_explicit(word, stamp, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* a fence is spared as in progress/sleeper.h */
    if (UNLIKELY(atomic_load_explicit(&board->members[board->group.rank].sleepers,
                                      memory_order_relaxed)))
        board_wake_sleepers(board);
}

ALWAYS_INLINE void board_publish(struct board *board, int piece, int64_t total)
{
    struct post *slot = board_slot(board, board->group.rank, piece);
    uint64_t stamp = board->call + (uint64_t)piece;
    board->posted[board_slot_index(board, piece)] = stamp;
    slot->total = total;
    board_tell(board, &slot->stamp, stamp);
    demote_when_idle((size_t)total);
}

/* Waits for a post and returns its total, or -1 if the member ended the call without it. */
ALWAYS_INLINE int64_t board_await(struct board *board, int member, int piece)
{
    const struct post *slot = board_slot(board, member, piece);
    /* Acquire: pairs with the release in board_tell(). */
    if (atomic_load_explicit(&slot->stamp, memory_order_acquire) != board->call + (uint64_t)piece &&
        !board_wait_for_post(board, member, piece))
        return -1;
    return slot->total;
}

/* This member has read all that it needs of the posts up to `piece`. */
ALWAYS_INLINE void board_finish(struct board *board, int piece)
{
    board_tell(board, &board->members[board->group.rank].finished, board->call + (uint64_t)piece);
}

/* Every member is known to have begun this call, and so to have finished the earlier ones. */
ALWAYS_INLINE void board_all_arrived(struct board *board)
{
    if (board->safe < board->call)
        board->safe = board->call - 1;
}

/* The bytes that elements take in memory. The last may end before its extent does. */
ALWAYS_INLINE int64_t board_span(const struct datatype *type, int64_t count)
{
    return (count - 1) * type->extent + type->true_extent;
}

/* A post has one part for all its readers, or one for each other member. */
static inline int board_parts(const struct board *board, enum operation_kind kind)
{
    return kind == OPERATION_SCATTER || kind == OPERATION_ALLTOALL ? board->group.size - 1 : 1;
}

/* board_moves.c and board_reductions.c */
int board_move(struct board *board, const struct operation *operation);
int board_barrier(struct board *board);
int board_reduce(struct board *board, const struct operation *operation);
bool board_can_reduce(const struct board *board, const struct operation *operation);
COLD int board_mismatch(int64_t own_total, int64_t their_total);
