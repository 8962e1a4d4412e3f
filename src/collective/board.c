/* Running a call on a board, and waiting there. */
#include "collective/board.h"

#include "base/report.h"
#include "message/failure.h"

#include <inttypes.h>

enum { SLEEPER_BITS = 64, LOOKS_PER_DOUBT = 64, SLOTS_OWNED_AHEAD = 2, SLOTS_READ_AHEAD = 4 };

/* Acquire: pairs with the release in board_tell(). */
ALWAYS_INLINE bool has_come(struct sign sign)
{
    return atomic_load_explicit(sign.word, memory_order_acquire) >= sign.stamp;
}

struct need board_need(const struct board *board)
{
    return need_of(NEED_MEMBER, board->group.team,
                   rank_map_index(&board->group.ranks, board->awaited_member), 0);
}

/* Says whether that is news to the awaited member. */
static bool ask_to_be_woken(struct board *board)
{
    _Atomic uint64_t *sleepers = &board_member(board, board->awaited_member)->sleepers;
    uint64_t bit = UINT64_C(1) << board->group.rank % SLEEPER_BITS;
    return !(atomic_load(sleepers) & bit) && !(atomic_fetch_or(sleepers, bit) & bit);
}

void board_wake_sleepers(struct board *board)
{
    const struct subgroup *group = &board->group;
    for (uint64_t bits = atomic_exchange(&board->own->sleepers, 0); bits; bits &= bits - 1)
        for (int member = __builtin_ctzll(bits); member < group->size; member += SLEEPER_BITS)
            if (member != group->rank)
                peer_wake(team_peer(group->team, rank_map_index(&group->ranks, member)));
}

bool board_prepare_to_sleep(struct board *board)
{
    return !ask_to_be_woken(board) && !has_come(board->awaited);
}

bool board_is_worth_repeating(struct board *board)
{
    return has_come(board->awaited) || ++board->vain_looks % LOOKS_PER_DOUBT == 0;
}

/* Waits for `sign`. Gives up at `hopeless`, which shows that `member` is in another kind of call.
 * That is looked at only now and then, since a look takes a line from its writer. */
ALWAYS_INLINE int wait_for(struct board *board, int member, struct sign sign, struct sign hopeless)
{
    board->awaited = sign;
    board->awaited_member = member;
    if (!board->may_wait) {
        bool is_hopeless = board->vain_looks >= LOOKS_PER_DOUBT && has_come(hopeless);
        board->vain_looks = 0;
        return has_come(sign) ? MPI_SUCCESS : is_hopeless ? board_other_call() : BOARD_PENDING;
    }
    struct need need;
    struct wait wait = {.word = sign.word};
    /* Acquire: pairs with the release in board_tell(). */
    while ((wait.seen = atomic_load_explicit(sign.word, memory_order_acquire)) < sign.stamp) {
        if (UNLIKELY(wait.announcement)) {
            need = board_need(board);
            wait.need = &need;
            if (ask_to_be_woken(board))
                continue;
            if (has_come(hopeless) && !has_come(sign))
                return board_other_call();
        }
        int error = progress_wait(&wait);
        if (UNLIKELY(error))
            return error;
    }
    return MPI_SUCCESS;
}

static int wait_for_reader(struct board *board, int member, uint64_t stamp)
{
    if (board->known_finished[member] >= stamp)
        return MPI_SUCCESS;
    struct sign room = {&board_member(board, member)->finished, stamp};
    int error = wait_for(board, member, room, room);
    if (!error)
        board->known_finished[member] = atomic_load_explicit(room.word, memory_order_acquire);
    return error;
}

int board_wait_for_room(struct board *board, unsigned slot)
{
    uint64_t stamp = board->posted[slot], least = UINT64_MAX;
    const struct member_list *readers = &board->audiences[slot].readers;
    int error = MPI_SUCCESS;
    if (board->audiences[slot].stamp == stamp && !member_list_is_everyone(readers)) {
        for (int i = 0; i < readers->count && !error; i++)
            error = wait_for_reader(board, readers->members[i], stamp);
        return error;
    }
    for (int i = 0; i < board->group.size - 1; i++) {
        int member = board_other(board, i);
        if ((error = wait_for_reader(board, member, stamp)))
            return error;
        least = board->known_finished[member] < least ? board->known_finished[member] : least;
    }
    board->safe = least;
    return MPI_SUCCESS;
}

int board_wait_for_post(struct board *board, int member, int piece, int phase)
{
    uint64_t stamp = board_stamp(board, piece);
    struct sign post = {&board_slot(board, member, piece)->stamp, stamp + (uint64_t)phase};
    struct sign gone = {&board_member(board, member)->finished,
                        board_stamp(board, BOARD_LAST_PIECE)};
    int error = wait_for(board, member, post, gone);
    if (!error &&
        (atomic_load_explicit(post.word, memory_order_relaxed) - stamp) >> BOARD_PHASE_BITS)
        return board_other_call();
    return error;
}

int board_wait_for_word(struct board *board, int member, const _Atomic uint64_t *word)
{
    struct sign elsewhere = {&board_slot(board, member, 0)->stamp, board->call};
    return wait_for(board, member, (struct sign){word, board->call}, elsewhere);
}

#define SAME_CALL \
    "all ranks must make the same collective call, with the same root and amount of data"

int board_other_call(void)
{
    return FAIL(MPI_ERR_NOT_SAME, "another rank did not contribute to this call; " SAME_CALL);
}

int board_mismatch(int64_t own_total, int64_t their_total)
{
    if (their_total > own_total)
        return buffer_truncated(own_total);
    return FAIL(MPI_ERR_NOT_SAME,
                "another rank did not contribute the %" PRId64
                " bytes that this one expects; " SAME_CALL,
                own_total);
}

/* Only two ranks know the size of each block. */
static bool is_irregular(const struct operation *operation)
{
    return operation_is_among_neighbors(operation) ||
           (operation->irregular && operation->kind != OPERATION_ALLGATHER);
}

bool board_takes(const struct board *board, const struct operation *operation)
{
    if (operation->kind == OPERATION_BARRIER)
        return true;
    if (operation_reduces(operation))
        return board_can_reduce(board, operation);
    return is_irregular(operation) ? board_can_move_irregularly(board, operation)
                                   : board_can_move(board, operation);
}

bool board_would_take(const struct subgroup *group, const struct operation *operation)
{
    return board_takes(&(struct board){.group = *group, .chunks = &(char){0}}, operation);
}

static bool is_known_to_be_read(const struct board *board, unsigned slot)
{
    uint64_t stamp = board->posted[slot];
    if (stamp <= board->safe)
        return true;
    const struct member_list *readers = &board->audiences[slot].readers;
    bool is_read = board->audiences[slot].stamp == stamp && !member_list_is_everyone(readers);
    for (int i = 0; is_read && i < readers->count; i++)
        is_read = board->known_finished[readers->members[i]] >= stamp;
    return is_read;
}

/* A writer that waits for no answer is held up only by its stores, so it takes a later call's slot
 * for ownership now, unless it must suppose that others have yet to read there. */
static void prefetch_later_slot(struct board *board, enum operation_kind kind)
{
    if (kind == OPERATION_BARRIER || kind == OPERATION_ALLREDUCE ||
        kind == OPERATION_REDUCE_SCATTER || operation_is_exchange(kind) ||
        !board_has_posted(board, 0))
        return;
    unsigned slot = board_slot_index(board, SLOTS_OWNED_AHEAD);
    if (is_known_to_be_read(board, slot))
        prefetch_to_own(&board->own->slots[slot]);
}

/* Such a writer gets ahead in a run of like calls. Its readers would then wait for one miss after
 * another, unless they ask for a later call's post now. */
static void prefetch_later_posts(const struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int rank = board->group.rank, first = 0, end = 0;
    if (board->group.size > HIERARCHY_RADIX)
        return;
    const struct hierarchy *places = board->hierarchies[HIERARCHY_BY_PLACE];
    bool is_relayed = places && places->depth > 1;
    if ((kind == OPERATION_BCAST && !is_relayed) || kind == OPERATION_SCATTER)
        end = (first = operation->root) + 1;
    else if (kind == OPERATION_GATHER || kind == OPERATION_REDUCE)
        end = rank == operation->root ? board->group.size : 0;
    else if (kind == OPERATION_SCAN || kind == OPERATION_EXSCAN)
        end = rank;
    for (int member = first; member < end; member++)
        if (member != rank)
            prefetch_to_read(board_slot(board, member, SLOTS_READ_AHEAD));
}

int board_run(struct board *board, const struct operation *operation, bool may_wait)
{
    board->may_wait = may_wait;
    board->has_leftovers = false;
    int error = endpoint_failure();
    if (UNLIKELY(error) ||
        (UNLIKELY(failures_exist()) && (error = team_failure(board->group.team))))
        return error;
    if (board->pair.line && pair_takes(board, operation))
        error = pair_run(board, operation);
    else if (operation->kind == OPERATION_BARRIER)
        error = board_barrier(board);
    else if (operation_reduces(operation))
        error = board_reduce(board, operation);
    else if (is_irregular(operation))
        error = board_move_irregularly(board, operation);
    else
        error = board_move(board, operation);
    /* After a failure nothing runs here again, and the others must not take that for another call.
     */
    if (error && (error == BOARD_PENDING || error_is_failure(error)))
        return error;
    board_finish(board, BOARD_LAST_PIECE);
    prefetch_later_slot(board, operation->kind);
    prefetch_later_posts(board, operation);
    board_skip_calls(board, 1);
    board->step = board->cursor = board->error = 0;
    return error;
}
