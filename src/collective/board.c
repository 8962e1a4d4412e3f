/* Making and freeing boards, and waiting on them. */
#include "collective/board.h"

#include "base/allocate.h"
#include "base/report.h"
#include "collective/plan.h"
#include "memory/shareable.h"

#include <inttypes.h>
#include <stdlib.h>

/* Chunks take only address space until they are used, but then stay. So that memory has a bound, a
 * process that leads this many boards with chunks makes further ones without. */
enum { CHUNKED_BOARD_LIMIT = 64, PAGE = 4096 };

/* A larger block that has one reader does better as a message, and sooner between two members. */
enum { PERSONAL_BYTES = 16 << 10, PAIR_BYTES = 4 << 10 };

struct board_header {
    _Alignas(BOARD_LINE_PAIR) atomic_int visitors; /* other members that may still use the board */
    struct pair_line pair_line;
    struct board_member members[];
};

/* What member 0 tells the others. */
struct invitation {
    struct shareable_place place;
    bool made, chunked, crowded, reduces_in_line;
};

static struct lock lock;
static struct list closed; /* boards of this process that others have yet to leave */
static int chunked_boards;

static size_t members_end(int size)
{
    return sizeof(struct board_header) + (size_t)size * sizeof(struct board_member);
}

static size_t chunks_start(int size)
{
    return round_up(members_end(size), PAGE);
}

static size_t board_bytes(int size, bool chunked)
{
    return chunked ? chunks_start(size) + (size_t)size * BOARD_SLOTS * BOARD_CHUNK_BYTES
                   : members_end(size);
}

/* Acquire: pairs with the release in board_close(). */
static bool is_deserted(const struct board *board)
{
    return !atomic_load_explicit(&board->header->visitors, memory_order_acquire);
}

/* Looks at a few of the closed boards, in rotation. Under the lock. */
static void free_deserted(int looks)
{
    for (; looks && closed.first; looks--) {
        struct board *board = CONTAINER_OF(closed.first, struct board, link);
        list_remove(&closed, &board->link);
        if (!is_deserted(board)) {
            list_append(&closed, &board->link);
            continue;
        }
        chunked_boards -= board->chunks != NULL;
        shareable_free(board->header);
        free(board);
    }
}

static struct board_header *make_memory(int size, struct invitation *invitation)
{
    lock_acquire(&lock);
    free_deserted(2);
    struct board_header *header = NULL;
    if (chunked_boards < CHUNKED_BOARD_LIMIT)
        header = shareable_allocate_sparse(board_bytes(size, true), PAGE);
    invitation->chunked = header;
    chunked_boards += invitation->chunked;
    lock_release(&lock);
    if (!header && !(header = shareable_allocate_sparse(board_bytes(size, false), BOARD_LINE_PAIR)))
        return NULL;
    memset(header, 0, members_end(size));
    atomic_store_explicit(&header->visitors, size - 1, memory_order_relaxed);
    invitation->made =
        shareable_locate(header, board_bytes(size, invitation->chunked), &invitation->place);
    invitation->crowded = job.crowded;
    /* In one line the members work in turn, which pays only if a read takes the line along. */
    invitation->reduces_in_line = !processor.shares_read_lines;
    return header;
}

static void share_invitation(const struct subgroup *group, struct invitation *invitation)
{
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    plan_bcast(&schedule, group, buffer_of_bytes(invitation, sizeof *invitation), 0);
    schedule_run(&schedule);
    schedule_close(&schedule);
}

static bool all_agree(const struct subgroup *group, bool agrees)
{
    struct schedule schedule;
    struct buffer vote = {&agrees, 1, datatype_predefined(NUMBER_MPI_C_BOOL)};
    schedule_open(&schedule, BLOCKING_TAG, true);
    schedule.op = op_predefined(NUMBER_MPI_LAND);
    plan_allreduce(&schedule, group, vote, vote);
    schedule_run(&schedule);
    schedule_close(&schedule);
    return agrees;
}

/* For a board that nobody has used. */
static void abandon(struct board *board)
{
    if (board->header && board->group.rank == 0) {
        atomic_store_explicit(&board->header->visitors, 0, memory_order_relaxed);
        board_close(board);
        return;
    }
    if (board->header)
        shareable_release(board->attachment);
    free(board);
}

struct board *board_open(const struct subgroup *group, bool willing)
{
    struct board *board = allocate_aligned(sizeof *board);
    struct invitation invitation;
    memset(&invitation, 0, sizeof invitation); /* its padding is sent too */
    if (group->rank == 0 && willing)
        board->header = make_memory(group->size, &invitation);
    share_invitation(group, &invitation);
    if (group->rank && invitation.made && willing)
        board->header = shareable_attach(
            &invitation.place, board_bytes(group->size, invitation.chunked), &board->attachment);
    board->group = *group;
    if (board->header && invitation.chunked)
        board->chunks = (char *)board->header + chunks_start(group->size);
    if (!all_agree(group, board->header)) {
        abandon(board);
        return NULL;
    }
    board->members = board->header->members;
    board->call = 1 << BOARD_PIECE_BITS;
    if (group->size == 2)
        pair_open(board, &board->header->pair_line, invitation.reduces_in_line);
    board->crowded = invitation.crowded;
    /* On crowded cores a stage costs a turn of the scheduler, and reading every post costs less. */
    board->stages = 1;
    for (int64_t reach = BOARD_RADIX; !board->crowded && reach < group->size; reach *= BOARD_RADIX)
        board->stages++;
    return board;
}

void board_close(struct board *board)
{
    if (board->group.rank) {
        atomic_fetch_sub_explicit(&board->header->visitors, 1, memory_order_release);
        shareable_release(board->attachment);
        free(board);
        return;
    }
    lock_acquire(&lock);
    list_append(&closed, &board->link);
    free_deserted(2);
    lock_release(&lock);
}

void boards_close(void)
{
    lock_acquire(&lock);
    while (closed.first) {
        struct board *board = CONTAINER_OF(closed.first, struct board, link);
        list_remove(&closed, &board->link);
        /* Freeing could wipe what another member still reads: that goes with the process. */
        if (is_deserted(board))
            shareable_free(board->header);
        chunked_boards -= board->chunks != NULL;
        free(board);
    }
    lock_release(&lock);
}

/* A word of another member's that will reach a stamp. */
struct sign {
    const _Atomic uint64_t *word;
    uint64_t stamp;
};

/* Waits for `sign`, and returns its word. Gives up at `hopeless`, which shows that `member` is in
 * another kind of call. Acquires: pair with the release in board_tell(). */
ALWAYS_INLINE uint64_t wait_for(struct board *board, int member, struct sign sign,
                                struct sign hopeless)
{
    struct board_member *own = &board->members[board->group.rank],
                        *theirs = &board->members[member];
    struct wait wait = {.word = sign.word};
    struct need need;
    bool drowsy = false, last_look = false;
    while ((wait.seen = atomic_load_explicit(sign.word, memory_order_acquire)) < sign.stamp &&
           !last_look) {
        if (UNLIKELY(wait.announcement) && !drowsy) {
            drowsy = true;
            need = need_of(NEED_MEMBER, board->group.team,
                           rank_map_index(&board->group.ranks, member), 0);
            wait.need = &need;
            atomic_store(&own->awaited, member + 1);
            atomic_fetch_add(&theirs->sleepers, 1);
            continue;
        }
        last_look =
            drowsy && atomic_load_explicit(hopeless.word, memory_order_acquire) >= hopeless.stamp;
        last_look = last_look || progress_wait(&wait) != MPI_SUCCESS;
    }
    if (UNLIKELY(drowsy)) {
        atomic_store(&own->awaited, 0);
        atomic_fetch_sub(&theirs->sleepers, 1);
    }
    return wait.seen;
}

void board_wait_for_room(struct board *board, uint64_t stamp)
{
    uint64_t least = UINT64_MAX;
    for (int member = 0; member < board->group.size; member++) {
        if (member == board->group.rank)
            continue;
        struct sign room = {&board->members[member].finished, stamp};
        uint64_t finished = wait_for(board, member, room, room);
        least = finished < least ? finished : least;
    }
    board->safe = least;
}

bool board_wait_for_post(struct board *board, int member, int piece)
{
    struct sign post = {&board_slot(board, member, piece)->stamp, board->call + (uint64_t)piece};
    struct sign gone = {&board->members[member].finished, board->call + BOARD_LAST_PIECE};
    return wait_for(board, member, post, gone) == post.stamp;
}

bool board_wait_for_word(struct board *board, int member, const _Atomic uint64_t *word)
{
    struct sign elsewhere = {&board_slot(board, member, 0)->stamp, board->call};
    return wait_for(board, member, (struct sign){word, board->call}, elsewhere) >= board->call;
}

void board_wake_sleepers(struct board *board)
{
    const struct subgroup *group = &board->group;
    for (int member = 0; member < group->size; member++)
        if (atomic_load(&board->members[member].awaited) == group->rank + 1)
            peer_wake(team_peer(group->team, rank_map_index(&group->ranks, member)));
}

int board_mismatch(int64_t own_total, int64_t their_total)
{
    if (their_total > own_total)
        return buffer_truncated(own_total);
    return FAIL(MPI_ERR_NOT_SAME,
                "another rank did not contribute the %" PRId64 " bytes that this one expects; all "
                "ranks must make the same collective call, with the same root and amount of data",
                own_total);
}

bool board_takes(const struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    if (kind == OPERATION_BARRIER)
        return true;
    if (kind == OPERATION_REDUCE && board->pair.line &&
        buffer_bytes(operation->send.data) > PAIR_BYTES)
        return false;
    if (kind == OPERATION_REDUCE || kind == OPERATION_ALLREDUCE)
        return board_can_reduce(board, operation);
    if (kind > OPERATION_ALLTOALL || operation->irregular)
        return false;
    bool is_root = board->group.rank == operation->root;
    bool only_sends = kind == OPERATION_GATHER ? !is_root : kind == OPERATION_SCATTER && is_root;
    int64_t bytes = buffer_bytes(only_sends ? operation->send.data : operation->receive.data);
    int blocks = board_parts(board, kind);
    if (!board->chunks)
        return bytes * blocks <= BOARD_SLOT_BYTES;
    if (board->pair.line)
        return bytes <= PAIR_BYTES;
    if (kind != OPERATION_BCAST && kind != OPERATION_ALLGATHER && bytes > PERSONAL_BYTES)
        return false;
    return blocks <= BOARD_CHUNK_BYTES / CACHE_LINE &&
           bytes * blocks < (int64_t)BOARD_CHUNK_BYTES << (BOARD_PIECE_BITS - 4);
}

int board_run(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int error = endpoint_failure();
    if (UNLIKELY(error))
        return error;
    if (board->pair.line && pair_takes(board, operation))
        error = pair_run(board, operation);
    else if (kind == OPERATION_BARRIER)
        error = board_barrier(board);
    else if (kind == OPERATION_REDUCE || kind == OPERATION_ALLREDUCE)
        error = board_reduce(board, operation);
    else
        error = board_move(board, operation);
    board_finish(board, BOARD_LAST_PIECE);
    board->call += 1 << BOARD_PIECE_BITS;
    board->turn += (unsigned)board->stages;
    int failure = endpoint_failure();
    return failure ? failure : error;
}
