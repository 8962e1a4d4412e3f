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
    /* A writer may be this many calls ahead. On crowded cores it must make the most of its turn. */
    BOARD_SLOTS = 16,
    BOARD_CROWDED_SLOTS = 64,
    BOARD_SIDE_SLOTS = 4,             /* see `side_ring` */
    BOARD_CHUNKS = 8,                 /* for what does not fit in a slot */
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
    int64_t total : 56;  /* the writer's idea of the call's size in bytes, for readers to check */
    int64_t shuttle : 8; /* see pair_take_shuttle() */
    char bytes[BOARD_SLOT_BYTES];
};

struct board_member {
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t finished; /* it needs no post up to this stamp */
    /* A bit, by rank modulo 64, for each that sleeps until this member writes. Written only about
     * sleeping, so that a glance costs nothing. */
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t sleepers;
    struct post slots[];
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

/* Which blocks of a "v" collective were too long for the board, for each member or neighbour. */
enum { LEFT_TO_SEND = 1, LEFT_TO_RECEIVE = 2, BOARD_MOST_NEIGHBORS = 16 };

struct slot_ring {
    unsigned first, mask;
    unsigned turn; /* where in it the first piece of a call goes */
};

/* One member's view. */
struct board {
    struct subgroup group;
    struct board_member *own;
    char *members;
    size_t member_stride;
    char *chunks; /* NULL on a board for small data only */
    bool crowded; /* the same for all members */

    /* The call under way. */
    bool may_wait;
    bool has_leftovers;
    int step, cursor;
    int error;     /* one that does not end the call early */
    uint64_t call; /* the stamp of its first piece */
    struct slot_ring ring;
    /* For barriers and short allreduces in a hierarchy. Each shows that the one before has been
     * read, so with slots of their own they never ask for room. */
    struct slot_ring side_ring;

    uint64_t safe; /* all others are known to have finished with posts up to this stamp */
    uint64_t posted[BOARD_CROWDED_SLOTS + BOARD_SIDE_SLOTS];
    uint8_t chunk_users[BOARD_CHUNKS]; /* the slot whose post was last in each */
    struct pair pair;

    /* What a pending call waits for. */
    struct sign awaited;
    int awaited_member;
    unsigned vain_looks;

    uint64_t *known_finished; /* for each member */
    uint8_t *leftovers;
    struct locality *localities;
    struct hierarchy *hierarchies[HIERARCHY_SHAPES]; /* each is made on first use */
    struct audience *audiences;                      /* for each slot */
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

/* Whether it is a barrier or an allreduce of one slot. Behind only such calls, one of these may
 * post its part before its turn, `ahead` calls after the one under way. */
bool board_may_post_early(const struct board *board, const struct operation *operation);
void board_post_early(struct board *board, const struct operation *operation, int ahead);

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

ALWAYS_INLINE void board_skip_calls(struct board *board, int count)
{
    board->call += (uint64_t)count << (BOARD_PIECE_BITS + BOARD_PHASE_BITS);
    board->ring.turn += (unsigned)count;
}

ALWAYS_INLINE unsigned board_slot_index(const struct board *board, int piece)
{
    return board->ring.first + ((board->ring.turn + (unsigned)piece) & board->ring.mask);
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
           ((size_t)member * BOARD_CHUNKS + board_slot_index(board, piece) % BOARD_CHUNKS) *
               BOARD_CHUNK_BYTES;
}

ALWAYS_INLINE char *board_chunk_or_shuttle(const struct board *board, int member, int piece,
                                           int shuttle)
{
    return shuttle ? board->chunks + (size_t)shuttle * BOARD_CHUNK_BYTES - BOARD_CHUNK_BYTES / 2
                   : board_chunk(board, member, piece);
}

/* Where this member writes its post, in a call whose pieces have up to `bytes`. Call it once for
 * the post of an `exchange`, which the other of two members answers with a like one. */
ALWAYS_INLINE char *board_own_post(struct board *board, int piece, int64_t bytes, bool exchange)
{
    if (bytes <= BOARD_SLOT_BYTES)
        return board_own_slot(board, piece)->bytes;
    return board_chunk_or_shuttle(board, board->group.rank, piece,
                                  exchange ? pair_take_shuttle(&board->pair) : 0);
}

/* Where a published one lies. */
ALWAYS_INLINE const char *board_post(const struct board *board, int member, int piece,
                                     int64_t bytes)
{
    const struct post *slot = board_slot(board, member, piece);
    return bytes <= BOARD_SLOT_BYTES
               ? slot->bytes
               : board_chunk_or_shuttle(board, member, piece, (int)slot->shuttle);
}

ALWAYS_INLINE enum copy_hint board_reading_hint(const struct board *board, int member, int piece)
{
    return board_slot(board, member, piece)->shuttle ? COPY_OWNING : COPY_ACROSS;
}

/* After reading a post, keeps the shuttle that it may have come in. */
ALWAYS_INLINE void board_keep_shuttle(struct board *board, int member, int piece)
{
    int shuttle = (int)board_slot(board, member, piece)->shuttle;
    if (shuttle)
        board->pair.held[board->pair.held_count++] = shuttle;
}

ALWAYS_INLINE bool board_has_posted(const struct board *board, int piece)
{
    return board->posted[board_slot_index(board, piece)] >= board_stamp(board, piece);
}

ALWAYS_INLINE int board_free_slot(struct board *board, unsigned slot)
{
    return UNLIKELY(board->posted[slot] > board->safe) ? board_wait_for_room(board, slot)
                                                       : MPI_SUCCESS;
}

/* Waits until nobody needs what lies where this member would post `bytes`. */
ALWAYS_INLINE int board_claim(struct board *board, int piece, int64_t bytes)
{
    unsigned slot = board_slot_index(board, piece);
    int error = board_free_slot(board, slot);
    if (UNLIKELY(error) || bytes <= BOARD_SLOT_BYTES)
        return error;
    uint8_t *user = &board->chunk_users[slot % BOARD_CHUNKS];
    if (*user % BOARD_CHUNKS != slot % BOARD_CHUNKS || !(error = board_free_slot(board, *user)))
        *user = (uint8_t)slot;
    return error;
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
    slot->shuttle = board->pair.outgoing;
    board->pair.outgoing = 0;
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

/* Between pieces, since a leader may have a segment of the same call on the network. */
ALWAYS_INLINE void board_attend_to_network(const struct board *board)
{
    if (board->group.rank == 0 && board->group.size < board->group.team->map.size)
        progress_poll();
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
        prefetch_to_read(board_slot(board, member, piece));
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

/* A larger block that has one reader does better as a message, and sooner between two members,
 * above all if it cannot go in a shuttle. */
static inline int64_t board_longest_block(const struct board *board, enum operation_kind kind)
{
    return board->group.size > 2 ? 16 << 10 : operation_is_exchange(kind) ? 8 << 10 : 4 << 10;
}

/* board_moves.c, board_irregular.c and board_reductions.c */
bool board_can_move(const struct board *board, const struct operation *operation);
int board_move(struct board *board, const struct operation *operation);
bool board_can_move_irregularly(const struct board *board, const struct operation *operation);
int board_move_irregularly(struct board *board, const struct operation *operation);
int board_barrier(struct board *board);
bool board_can_reduce(const struct board *board, const struct operation *operation);
int board_reduce(struct board *board, const struct operation *operation);
