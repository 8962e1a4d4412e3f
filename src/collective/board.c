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

struct board_header {
    _Alignas(BOARD_LINE_PAIR) atomic_int visitors; /* other members that may still use the board */
    struct desk desks[];
};

/* What member 0 tells the others. */
struct invitation {
    struct shareable_place place;
    bool made, chunked, crowded;
};

static struct lock lock;
static struct list closed; /* boards of this process that others have yet to leave */
static int chunked_boards;

static size_t desks_end(int size)
{
    return sizeof(struct board_header) + (size_t)size * sizeof(struct desk);
}

static size_t board_bytes(int size, bool chunked)
{
    return chunked
               ? round_up(desks_end(size), PAGE) + (size_t)size * BOARD_SLOTS * BOARD_CHUNK_BYTES
               : desks_end(size);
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
        header = shareable_allocate(board_bytes(size, true), PAGE);
    invitation->chunked = header;
    chunked_boards += invitation->chunked;
    lock_release(&lock);
    if (!header && !(header = shareable_allocate(board_bytes(size, false), BOARD_LINE_PAIR)))
        return NULL;
    memset(header, 0, desks_end(size));
    atomic_store_explicit(&header->visitors, size - 1, memory_order_relaxed);
    invitation->made =
        shareable_locate(header, board_bytes(size, invitation->chunked), &invitation->place);
    invitation->crowded = job.crowded;
    return header;
}

static void share_invitation(const struct party *party, int tag, struct invitation *invitation)
{
    struct schedule schedule;
    schedule_open(&schedule, tag, true);
    plan_bcast(&schedule, party, data_of_bytes(invitation, sizeof *invitation), 0);
    schedule_run(&schedule);
    schedule_close(&schedule);
}

static bool all_agree(const struct party *party, int tag, bool agrees)
{
    struct schedule schedule;
    struct data vote = {&agrees, 1, datatype_predefined(NUMBER_MPI_C_BOOL)};
    schedule_open(&schedule, tag, true);
    schedule.op = op_predefined(NUMBER_MPI_LAND);
    plan_allreduce(&schedule, party, vote, vote);
    schedule_run(&schedule);
    schedule_close(&schedule);
    return agrees;
}

/* For a board that nobody has used. */
static void abandon(struct board *board)
{
    if (board->header && board->party.rank == 0) {
        atomic_store_explicit(&board->header->visitors, 0, memory_order_relaxed);
        board_close(board);
        return;
    }
    if (board->header)
        shareable_release(board->attachment);
    free(board);
}

struct board *board_open(const struct party *party, int tag, bool willing)
{
    struct board *board = allocate_aligned(sizeof *board);
    struct invitation invitation;
    memset(&invitation, 0, sizeof invitation); /* its padding is sent too */
    if (party->rank == 0 && willing)
        board->header = make_memory(party->size, &invitation);
    share_invitation(party, tag, &invitation);
    if (party->rank && invitation.made && willing)
        board->header = shareable_attach(
            &invitation.place, board_bytes(party->size, invitation.chunked), &board->attachment);
    board->party = *party;
    if (board->header && invitation.chunked)
        board->chunks = (char *)board->header + round_up(desks_end(party->size), PAGE);
    if (!all_agree(party, tag, board->header)) {
        abandon(board);
        return NULL;
    }
    board->desks = board->header->desks;
    board->call = 1 << BOARD_PIECE_BITS;
    board->crowded = invitation.crowded;
    /* On crowded cores a stage costs a turn of the scheduler, and reading every post costs less. */
    board->stages = 1;
    for (int64_t reach = BOARD_RADIX; !board->crowded && reach < party->size; reach *= BOARD_RADIX)
        board->stages++;
    return board;
}

void board_close(struct board *board)
{
    if (board->party.rank) {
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

/* Waits until `word`, on the desk of `member`, reaches `stamp`, or that member has finished with
 * `give_up`. Returns the word. Acquires: pair with the release in board_tell(). */
static uint64_t wait_for(struct board *board, int member, const _Atomic uint64_t *word,
                         uint64_t stamp, uint64_t give_up)
{
    struct desk *own = &board->desks[board->party.rank], *theirs = &board->desks[member];
    struct wait wait = {.word = word};
    bool drowsy = false, hopeless = false;
    while ((wait.seen = atomic_load_explicit(word, memory_order_acquire)) < stamp && !hopeless) {
        if (UNLIKELY(wait.announcement) && !drowsy) {
            drowsy = true;
            atomic_store(&own->awaited, member + 1);
            atomic_fetch_add(&theirs->sleepers, 1);
            continue;
        }
        hopeless =
            drowsy && atomic_load_explicit(&theirs->finished, memory_order_acquire) >= give_up;
        if (!hopeless)
            progress_wait(&wait);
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
    for (int member = 0; member < board->party.size; member++) {
        if (member == board->party.rank)
            continue;
        uint64_t finished =
            wait_for(board, member, &board->desks[member].finished, stamp, UINT64_MAX);
        least = finished < least ? finished : least;
    }
    board->safe = least;
}

bool board_wait_for_post(struct board *board, int member, int piece)
{
    uint64_t stamp = board->call + (uint64_t)piece;
    return wait_for(board, member, &board_slot(board, member, piece)->stamp, stamp,
                    board->call + (1 << BOARD_PIECE_BITS) - 1) == stamp;
}

void board_wake_sleepers(struct board *board)
{
    const struct party *party = &board->party;
    for (int member = 0; member < party->size; member++)
        if (atomic_load(&board->desks[member].awaited) == party->rank + 1)
            peer_wake(team_peer(party->team, rank_map_index(&party->ranks, member)));
}

int board_mismatch(int64_t own_total, int64_t their_total)
{
    if (their_total > own_total)
        return data_truncated(own_total);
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
    if (kind == OPERATION_REDUCE || kind == OPERATION_ALLREDUCE)
        return board_can_reduce(board, operation);
    if (kind > OPERATION_ALLTOALL || operation->irregular)
        return false;
    bool sends = kind != OPERATION_SCATTER || board->party.rank == operation->root;
    int64_t bytes = data_bytes(sends ? operation->send.data : operation->receive.data);
    int blocks = kind == OPERATION_SCATTER || kind == OPERATION_ALLTOALL ? board->party.size : 1;
    if (!board->chunks)
        return bytes * blocks <= BOARD_SLOT_BYTES;
    return blocks <= BOARD_CHUNK_BYTES / CACHE_LINE &&
           bytes * blocks < (int64_t)BOARD_CHUNK_BYTES << (BOARD_PIECE_BITS - 4);
}

int board_run(struct board *board, const struct operation *operation)
{
    switch (operation->kind) {
    case OPERATION_BARRIER:
        return board_barrier(board);
    case OPERATION_REDUCE:
    case OPERATION_ALLREDUCE:
        return board_reduce(board, operation);
    default:
        return board_move(board, operation);
    }
}
