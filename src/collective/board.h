/* A board is memory that a party on one host shares, on which blocking collectives run with no
 * messages. Only its owner writes to a member's desk: it posts data in a ring of slots, stamped
 * with the number of the call and of the piece within it, and tells how far it has read. Since all
 * members count the same calls, each knows where to look and for which stamp.
 *
 * A line that a core reads from another's cache moves to it, and writing a line costs most while
 * another core has it. So where a post has one reader who also writes, as between two members, the
 * reader keeps the chunk and writes its own next post there. */
#pragma once

#include "base/polling.h"
#include "base/spill.h"
#include "collective/schedule.h"

enum {
    BOARD_SLOTS = 8,
    BOARD_LINE_PAIR = 2 * CACHE_LINE, /* processors fetch lines in pairs */
    BOARD_SLOT_BYTES = BOARD_LINE_PAIR - 16,
    BOARD_CHUNK_BYTES = 64 << 10,
    BOARD_PIECE_BITS = 24,
    BOARD_LAST_PIECE = (1 << BOARD_PIECE_BITS) - 1,
    BOARD_RADIX = 16, /* the most posts that a member reads in one stage of a small allreduce */
};

enum {
    BOARD_ROVING_CHUNKS = 32, /* those that change hands in a pair, numbered from -1 downward */
    BOARD_OWN_CHUNK = 0,
    BOARD_BY_MESSAGE = 1,         /* no chunk: the data follows in messages */
    BOARD_STREAM_BYTES = 4 << 10, /* less than this never does */
};

struct slot {
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t stamp;
    int64_t total : 48; /* the writer's idea of the call's size in bytes, for readers to check */
    int64_t chunk : 16; /* where a piece lies that is too large for `bytes` */
    char bytes[BOARD_SLOT_BYTES];
};

/* Two members swap a word fastest in one line: whoever takes it to write gets the other's too. */
struct meeting {
    _Alignas(BOARD_LINE_PAIR) struct seat {
        _Atomic uint64_t stamp; /* the call's, plus the number of bytes */
        _Atomic uint64_t word;
    } seats[2][2]; /* by the parity of the meeting, and by member */
};

enum { BOARD_SEAT_BYTES = sizeof(uint64_t) };

struct desk {
    struct slot slots[BOARD_SLOTS];
    _Alignas(BOARD_LINE_PAIR) _Atomic uint64_t finished; /* it needs no post up to this stamp */
    /* Written only about sleeping, so that a glance costs nothing. */
    _Alignas(BOARD_LINE_PAIR) atomic_int sleepers; /* others that sleep until this desk changes */
    atomic_int awaited;                            /* 1 + the member that it sleeps on, or 0 */
};

/* One member's view. */
struct board {
    struct party party;
    struct desk *desks;
    struct meeting *meeting; /* NULL unless there are two members */
    char
        *chunks; /* one for each slot, after the roving ones; NULL on a board for small data only */
    int stages;  /* of a small allreduce */
    bool crowded;          /* the same for all members */
    bool swaps_at_meeting; /* likewise: whether a word of data goes there, and not in a post */
    uint64_t call;         /* the stamp of this call's first piece */
    unsigned turn;         /* and its slot */
    uint64_t safe;         /* all others are known to have finished with posts up to this stamp */
    uint64_t posted[BOARD_SLOTS];
    unsigned meetings;
    struct holdoff holdoff;
    int held_count;
    int16_t held[BOARD_ROVING_CHUNKS]; /* the roving chunks that are this member's, freshest last */

    struct board_header *header;
    struct attachment *attachment; /* NULL at member 0, who owns the memory */
    struct link link;
};

/* All members call it. NULL, for all alike, if any is unwilling or cannot have the memory. */
struct board *board_open(const struct party *party, bool willing);
void board_close(struct board *board);

/* Frees the boards that were closed before the other members had left them. */
void boards_close(void);

/* The answer is the same for all members. */
bool board_takes(const struct board *board, const struct operation *operation);
int board_run(struct board *board, const struct operation *operation);

/* The rest is for the algorithms. */

void board_wait_for_room(struct board *board, uint64_t stamp);
bool board_wait_for_post(struct board *board, int member, int piece);
bool board_wait_at_meeting(struct board *board, const struct seat *seat);
COLD void board_wake_sleepers(struct board *board);

ALWAYS_INLINE unsigned board_slot_index(const struct board *board, int piece)
{
    return (board->turn + (unsigned)piece) % BOARD_SLOTS;
}

ALWAYS_INLINE struct slot *board_slot(const struct board *board, int member, int piece)
{
    return &board->desks[member].slots[board_slot_index(board, piece)];
}

ALWAYS_INLINE char *board_chunk(const struct board *board, int member, int piece, int chunk)
{
    int64_t index = chunk < 0 ? chunk : member * BOARD_SLOTS + (int)board_slot_index(board, piece);
    return board->chunks + index * BOARD_CHUNK_BYTES;
}

/* Where a published post lies, in a call whose pieces have up to `bytes`. */
ALWAYS_INLINE char *board_post(const struct board *board, int member, int piece, int64_t bytes)
{
    struct slot *slot = board_slot(board, member, piece);
    return bytes <= BOARD_SLOT_BYTES ? slot->bytes : board_chunk(board, member, piece, slot->chunk);
}

/* A post that is being written. */
struct draft {
    char *bytes;
    int piece, chunk;
};

/* Waits until nobody needs what this member's slot holds. */
ALWAYS_INLINE struct draft board_claim(struct board *board, int piece, int64_t bytes)
{
    uint64_t earlier = board->posted[board_slot_index(board, piece)];
    if (UNLIKELY(earlier > board->safe))
        board_wait_for_room(board, earlier);
    int rank = board->party.rank;
    if (bytes <= BOARD_SLOT_BYTES)
        return (struct draft){board_slot(board, rank, piece)->bytes, piece, BOARD_OWN_CHUNK};
    int chunk = board->held_count ? board->held[--board->held_count] : BOARD_OWN_CHUNK;
    return (struct draft){board_chunk(board, rank, piece, chunk), piece, chunk};
}

/* Release: pairs with the acquires in board_await() and in board.c. */
ALWAYS_INLINE void board_tell(struct board *board, _Atomic uint64_t *word, uint64_t stamp)
{
    atomic_store_explicit(word, stamp, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* a fence is spared as in transport/sleeper.h */
    if (UNLIKELY(
            atomic_load_explicit(&board->desks[board->party.rank].sleepers, memory_order_relaxed)))
        board_wake_sleepers(board);
}

ALWAYS_INLINE void board_publish(struct board *board, struct draft draft, int64_t total)
{
    struct slot *slot = board_slot(board, board->party.rank, draft.piece);
    uint64_t stamp = board->call + (uint64_t)draft.piece;
    board->posted[board_slot_index(board, draft.piece)] = stamp;
    slot->total = total;
    slot->chunk = draft.chunk;
    board_tell(board, &slot->stamp, stamp);
    if (total >= SHORTEST_SPILLED)
        spill_when_idle();
}

/* Waits for a post and returns its total, or -1 if the member ended the call without it. Call it
 * once for a post, and read that before the next claim, which may reuse its chunk. */
ALWAYS_INLINE int64_t board_await(struct board *board, int member, int piece)
{
    const struct slot *slot = board_slot(board, member, piece);
    /* Acquire: pairs with the release in board_tell(). */
    if (atomic_load_explicit(&slot->stamp, memory_order_acquire) != board->call + (uint64_t)piece &&
        !board_wait_for_post(board, member, piece))
        return -1;
    if (slot->chunk < 0)
        board->held[board->held_count++] = (int16_t)slot->chunk;
    return slot->total;
}

/* For the writer of a pair whose data goes one way. Once it has given its roving chunks away, the
 * transport, which is built for streams, does better: says so to the reader, and returns true. */
bool board_defers_to_messages(struct board *board, int pieces, int64_t total);
int board_send(struct board *board, struct data data);
int board_receive(struct board *board, struct data data);

/* This member has read all that it needs of the posts up to `piece`. */
ALWAYS_INLINE void board_finish(struct board *board, int piece)
{
    board_tell(board, &board->desks[board->party.rank].finished, board->call + (uint64_t)piece);
}

/* Every member is known to have begun this call, and so to have finished the earlier ones. */
ALWAYS_INLINE void board_all_arrived(struct board *board)
{
    if (board->safe < board->call)
        board->safe = board->call - 1;
}

/* A member's seat at the next meeting. */
ALWAYS_INLINE struct seat *board_seat(const struct board *board, int member)
{
    return &board->meeting->seats[board->meetings % 2][member];
}

/* The other member's stamp and word, after a moment's wait if need be. Acquires: pair with the
 * release in board_tell(). */
ALWAYS_INLINE uint64_t board_watch_seat(struct board *board, struct seat *seat, uint64_t *word)
{
    uint64_t stamp = atomic_load_explicit(&seat->stamp, memory_order_acquire);
    *word = atomic_load_explicit(&seat->word, memory_order_relaxed);
    if (stamp >= board->call || board->crowded)
        return stamp;
    seat += holdoff_wait(board->holdoff);
    for (int polls = 0; polls < OWNING_POLLS; polls++) {
        stamp = load_and_own(&seat->stamp);
        *word = atomic_load_explicit(&seat->word, memory_order_relaxed);
        if (stamp >= board->call) {
            holdoff_learn(&board->holdoff, polls);
            break;
        }
        seat += wait_cycles(CYCLES_BETWEEN_POLLS);
    }
    return stamp;
}

/* Offers the first `bytes` of `*word`, and puts the other member's offer in their place. Returns
 * the size of that, or -1 if the other makes another kind of call. */
ALWAYS_INLINE int64_t board_meet(struct board *board, uint64_t *word, int64_t bytes)
{
    struct seat *own = board_seat(board, board->party.rank);
    struct seat *theirs = board_seat(board, !board->party.rank);
    atomic_store_explicit(&own->word, *word, memory_order_relaxed);
    board_tell(board, &own->stamp, board->call + (uint64_t)bytes);
    uint64_t stamp = board_watch_seat(board, theirs, word);
    if (UNLIKELY(stamp < board->call) && board_wait_at_meeting(board, theirs))
        stamp = board_watch_seat(board, theirs, word);
    uint64_t offered = stamp - board->call;
    if (UNLIKELY(offered > BOARD_SEAT_BYTES))
        return -1;
    board->meetings++;
    board_all_arrived(board);
    return (int64_t)offered;
}

ALWAYS_INLINE void board_end_call(struct board *board)
{
    board_finish(board, BOARD_LAST_PIECE);
    board->call += 1 << BOARD_PIECE_BITS;
    board->turn += (unsigned)board->stages;
}

/* A post has one part for all its readers, or one for each other member. */
static inline int board_parts(const struct board *board, enum operation_kind kind)
{
    return kind == OPERATION_SCATTER || kind == OPERATION_ALLTOALL ? board->party.size - 1 : 1;
}

/* board_moves.c and board_reductions.c */
int board_move(struct board *board, const struct operation *operation);
int board_barrier(struct board *board);
int board_reduce(struct board *board, const struct operation *operation);
bool board_can_reduce(const struct board *board, const struct operation *operation);
COLD int board_mismatch(int64_t own_total, int64_t their_total);
