/* A board is memory that a subgroup on one host shares, on which collectives run with no messages.
 * Each member writes only to its own part: it posts data in a ring of slots, stamped with the
 * number of the call and of the piece within it, and tells how far it has read. Since all members
 * count the same calls, each knows where to look and for which stamp.
 *
 * One call runs at a time. Where a nonblocking one would have to wait, its algorithm returns
 * BOARD_PENDING, and is later entered again from the top: `step` and `cursor` say where it was. */
#pragma once

#include "collective/board_pair.h"
#include "collective/hierarchy.h"
#include "collective/schedule.h"
#include "hardware/demote.h"

enum {
    BOARD_SLOTS = 8,
    BOARD_LINE_PAIR = 2 * CACHE_LINE, /* processors fetch lines in pairs */
    BOARD_SLOT_BYTES = BOARD_LINE_PAIR - 16,
    BOARD_CHUNK_BYTES = 64 << 10,
    /* A stamp is a call, a piece, and a phase in the work on that piece. */
    BOARD_PHASE_BITS = 4,
    BOARD_PIECE_BITS = 20,
    BOARD_LAST_PIECE = (1 << BOARD_PIECE_BITS) - 1,
    BOARD_PENDING = -1, /* in place of an error class */
};

/* Of a call, so that its pieces can be numbered. */
#define BOARD_MOST_BYTES ((int64_t)BOARD_CHUNK_BYTES << (BOARD_PIECE_BITS - 3))

struct post {
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t stamp;
    int64_t total; /* the writer's idea of the call's size in bytes, for readers to check */
    char bytes[BOARD_SLOT_BYTES];
};

struct board_member {
    struct post slots[BOARD_SLOTS];
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t finished; /* it needs no post up to this stamp */
    /* A bit, by rank modulo 64, for each that sleeps until this member writes. Written only about
     * sleeping, so that a glance costs nothing. */
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t sleepers;
};

/* A word of another member's that will reach a stamp. */
struct sign {
    const _Atomic uint64_t *word;
    uint64_t stamp;
};

/* The readers of a post, where they are not everyone. */
struct audience {
    uint64_t stamp; /* of that post */
    struct member_list readers;
};

/* Which blocks of a "v" collective were too long for the board, for each other member. */
enum { LEFT_TO_SEND = 1, LEFT_TO_RECEIVE = 2 };

/* One member's view. */
struct board {
    struct subgroup group;
    struct board_member *own;
    char *members;
    size_t member_stride;
    char *chunks; /* one for each slot; NULL on a board for small data only */
    bool crowded; /* the same for all members */

    /* The call under way. */
    bool may_wait;
    bool has_leftovers;
    int step, cursor;
    int error;     /* one that does not end the call early */
    uint64_t call; /* the stamp of its first piece */
    unsigned turn; /* and that piece's slot */

    uint64_t safe; /* all others are known to have finished with posts up to this stamp */
    uint64_t posted[BOARD_SLOTS];
    struct pair pair;

    /* What a pending call waits for. */
    struct sign awaited;
    int awaited_member;
    unsigned vain_looks;

    uint64_t *known_finished; /* for each member */
    uint8_t *leftovers;       /* likewise */
    struct locality *localities;
    struct hierarchy *hierarchies[HIERARCHY_SHAPES]; /* each is made on first use */
    struct audience audiences[BOARD_SLOTS];
};

/* board_memory.c. All members open a board together, by running what board_plan_opening() adds to a
 * schedule, which must end with that. board_confirm() then gives the board, or NULL for all alike
 * if any is unwilling or cannot have the memory. A `minor` board does not take the last chunks. */
struct board *board_plan_opening(struct schedule *schedule, const struct subgroup *group,
                                 bool minor);
struct board *board_confirm(struct board *board, int opening_error);
void board_close(struct board *board);

/* Frees the boards that were closed before the other members had left them. */
void boards_close(void);

/* The answer is the same for all members. */
bool board_takes(const struct board *board, const struct operation *operation);
/* The same for a board that is yet to be made. */
bool board_would_take(const struct subgroup *group, const struct operation *operation);

/* Runs a call to its end, or without `may_wait` until it returns BOARD_PENDING; it must then be
 * repeated before any other. If the board `has_leftovers` at the end, even after an error, the
 * caller runs board_plan_leftovers() too. */
int board_run(struct board *board, const struct operation *operation, bool may_wait);
void board_plan_leftovers(struct schedule *schedule, const struct board *board,
                          const struct operation *operation);

/* For a pending call: whether repeating it may get it further, and how to sleep until then. */
bool board_is_worth_repeating(struct board *board);
bool board_prepare_to_sleep(struct board *board);
struct need board_need(const struct board *board);

/* The rest is for the algorithms. What returns an int returns an error class or BOARD_PENDING. */

int board_wait_for_room(struct board *board, unsigned slot);
int board_wait_for_post(struct board *board, int member, int piece, int phase);
int board_wait_for_word(struct board *board, int member, const _Atomic uint64_t *word);
COLD void board_wake_sleepers(struct board *board);
COLD int board_mismatch(int64_t own_total, int64_t their_total);
COLD int board_other_call(void);

static inline const struct hierarchy *board_hierarchy(struct board *board,
                                                      enum hierarchy_shape shape)
{
    if (UNLIKELY(!board->hierarchies[shape]))
        board->hierarchies[shape] =
            hierarchy_create(shape, board->localities, board->group.size, board->group.rank);
    return board->hierarchies[shape];
}

/* Whether short data is read straight from every member. On crowded cores each level of a
 * hierarchy would cost a turn of the scheduler. */
ALWAYS_INLINE bool board_is_flat(const struct board *board)
{
    return board->group.size <= HIERARCHY_RADIX || board->crowded;
}

ALWAYS_INLINE struct board_member *board_member(const struct board *board, int member)
{
    return (struct board_member *)(board->members + (size_t)member * board->member_stride);
}

ALWAYS_INLINE uint64_t board_stamp(const struct board *board, int piece)
{
    return board->call + ((uint64_t)piece << BOARD_PHASE_BITS);
}

ALWAYS_INLINE unsigned board_slot_index(const struct board *board, int piece)
{
    return (board->turn + (unsigned)piece) % BOARD_SLOTS;
}

ALWAYS_INLINE struct post *board_slot(const struct board *board, int member, int piece)
{
    return &board_member(board, member)->slots[board_slot_index(board, piece)];
}

ALWAYS_INLINE struct post *board_own_slot(const struct board *board, int piece)
{
    return &board->own->slots[board_slot_index(board, piece)];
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

ALWAYS_INLINE bool board_has_posted(const struct board *board, int piece)
{
    return board->posted[board_slot_index(board, piece)] >= board_stamp(board, piece);
}

/* Waits until nobody needs what this member's slot and chunk hold. */
ALWAYS_INLINE int board_claim(struct board *board, int piece)
{
    unsigned slot = board_slot_index(board, piece);
    return UNLIKELY(board->posted[slot] > board->safe) ? board_wait_for_room(board, slot)
                                                       : MPI_SUCCESS;
}

/* Release: pairs with the acquires in board_await_phase() and in board.c. */
ALWAYS_INLINE void board_tell(struct board *board, _Atomic uint64_t *word, uint64_t stamp)
{
    atomic_store_explicit(word, stamp, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* a fence is spared as in progress/sleeper.h */
    if (UNLIKELY(atomic_load_explicit(&board->own->sleepers, memory_order_relaxed)))
        board_wake_sleepers(board);
}

ALWAYS_INLINE void board_publish(struct board *board, int piece, int64_t total)
{
    struct post *slot = board_own_slot(board, piece);
    uint64_t stamp = board_stamp(board, piece);
    board->posted[board_slot_index(board, piece)] = stamp;
    slot->total = total;
    board_tell(board, &slot->stamp, stamp);
    demote_when_idle((size_t)larger(total, 0));
}

/* Says that only those whom the caller adds to the list read this member's post. */
ALWAYS_INLINE struct member_list *board_name_readers(struct board *board, int piece)
{
    struct audience *audience = &board->audiences[board_slot_index(board, piece)];
    if (audience->stamp != board_stamp(board, piece))
        audience->readers.count = 0;
    audience->stamp = board_stamp(board, piece);
    return &audience->readers;
}

ALWAYS_INLINE int board_await_phase(struct board *board, int member, int piece, int phase)
{
    /* Acquire: pairs with the release in board_tell(). */
    uint64_t stamp =
        atomic_load_explicit(&board_slot(board, member, piece)->stamp, memory_order_acquire);
    return stamp == board_stamp(board, piece) + (uint64_t)phase
               ? MPI_SUCCESS
               : board_wait_for_post(board, member, piece, phase);
}

ALWAYS_INLINE int board_await(struct board *board, int member, int piece)
{
    return board_await_phase(board, member, piece, 0);
}

/* Waits for a post whose writer must agree on the call's size. */
ALWAYS_INLINE int board_expect(struct board *board, int member, int piece, int phase, int64_t total)
{
    int error = board_await_phase(board, member, piece, phase);
    if (UNLIKELY(error))
        return error;
    int64_t theirs = board_slot(board, member, piece)->total;
    return LIKELY(theirs == total) ? MPI_SUCCESS : board_mismatch(total, theirs);
}

/* This member has read all that it needs of the posts up to `piece`. */
ALWAYS_INLINE void board_finish(struct board *board, int piece)
{
    board_tell(board, &board->own->finished, board_stamp(board, piece));
}

/* Every member is known to have begun this call, and so to have finished the earlier ones. */
ALWAYS_INLINE void board_all_arrived(struct board *board)
{
    if (board->safe < board->call)
        board->safe = board->call - 1;
}

/* Asking for all the lines first lets their misses overlap. */
ALWAYS_INLINE void board_prefetch_posts(const struct board *board, int piece)
{
    for (int member = 0; board->group.size > 2 && member < board->group.size; member++)
        __builtin_prefetch(board_slot(board, member, piece));
}

/* The others in turn, each member starting elsewhere, so that they do not queue for one line. */
ALWAYS_INLINE int board_other(const struct board *board, int index)
{
    int member = board->group.rank + 1 + index;
    return member < board->group.size ? member : member - board->group.size;
}

/* The bytes that elements take in memory. The last may end before its extent does. */
ALWAYS_INLINE int64_t board_span(const struct datatype *type, int64_t count)
{
    return (count - 1) * type->extent + type->true_extent;
}

/* The upper halves of a pair's chunks are its shuttles. */
static inline int64_t board_chunk_room(const struct board *board)
{
    return board->group.size == 2 ? BOARD_CHUNK_BYTES / 2 : BOARD_CHUNK_BYTES;
}

/* A post has one part for all its readers, or one for each other member. */
static inline int board_parts(const struct board *board, enum operation_kind kind)
{
    return kind == OPERATION_SCATTER || kind == OPERATION_ALLTOALL ? board->group.size - 1 : 1;
}

/* A larger block that has one reader does better as a message, and sooner between two members. */
static inline int64_t board_longest_block(const struct board *board)
{
    return board->group.size == 2 ? 4 << 10 : 16 << 10;
}

/* board_moves.c, board_irregular.c and board_reductions.c */
bool board_can_move(const struct board *board, const struct operation *operation);
int board_move(struct board *board, const struct operation *operation);
bool board_can_move_irregularly(const struct board *board);
int board_move_irregularly(struct board *board, const struct operation *operation);
int board_barrier(struct board *board);
bool board_can_reduce(const struct board *board, const struct operation *operation);
int board_reduce(struct board *board, const struct operation *operation);
