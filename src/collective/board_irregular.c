/* MPI_Gatherv, MPI_Scatterv, MPI_Alltoallv, MPI_Alltoallw and the neighbourhood collectives of a
 * grid on a board, in one step. Only a block's two ends know its size, so each post starts with a
 * directory. Short blocks lie in the post, and the directory says which others are left over, to
 * follow as messages. */
#include "collective/board.h"
#include "collective/plan.h"

enum { MOST_MEMBERS = 256, LEFT_OVER = 0x7fff, IRREGULAR_TOTAL = -1 };

struct entry {
    uint16_t offset;
    uint16_t bytes : 15;
    uint16_t in_chunk : 1;
};

/* One for each member or neighbour, but a gather's post is for the root alone. */
ALWAYS_INLINE int entry_count(const struct board *board, const struct operation *operation)
{
    if (operation_is_among_neighbors(operation))
        return operation->neighborhood->destination_count;
    return operation->kind == OPERATION_GATHER ? 1 : board->group.size;
}

/* A post that is being written. */
struct draft {
    char *slot, *chunk; /* the second is NULL until it is needed */
    int64_t in_slot, in_chunk;
    bool is_exchange;
};

ALWAYS_INLINE struct entry add_block(struct board *board, struct draft *draft, struct buffer block)
{
    int64_t bytes = buffer_bytes(block);
    struct entry entry = {(uint16_t)draft->in_slot, (uint16_t)bytes, false};
    if (draft->in_slot + bytes <= BOARD_SLOT_BYTES) {
        draft->in_slot += bytes;
    } else {
        if (!draft->chunk)
            draft->chunk = board_own_post(board, 0, BOARD_CHUNK_BYTES, draft->is_exchange);
        entry = (struct entry){(uint16_t)draft->in_chunk, (uint16_t)bytes, true};
        draft->in_chunk += (int64_t)round_up((size_t)bytes, CACHE_LINE);
    }
    if (bytes)
        buffer_read(block, 0, (entry.in_chunk ? draft->chunk : draft->slot) + entry.offset, bytes,
                    COPY_PLAIN);
    return entry;
}

static void post_blocks(struct board *board, const struct operation *operation)
{
    int rank = board->group.rank, entries = entry_count(board, operation);
    bool among_neighbors = operation_is_among_neighbors(operation);
    struct entry directory[MOST_MEMBERS];
    int64_t directory_bytes = entries * (int64_t)sizeof *directory;
    struct draft draft = {board_own_slot(board, 0)->bytes, NULL, directory_bytes, 0,
                          operation_is_exchange(operation->kind)};
    if (directory_bytes > BOARD_SLOT_BYTES)
        draft = (struct draft){draft.slot, board_chunk(board, rank, 0), 0,
                               (int64_t)round_up((size_t)directory_bytes, CACHE_LINE), false};
    /* The same for both ends, so that an exchange in place goes one way in both directions. */
    int64_t longest =
        smaller(board_longest_block(board, operation->kind),
                (int)(board_chunk_room(board) - draft.in_chunk) / entries & -CACHE_LINE);
    for (int i = 0, earlier = -1; i < entries; i++) {
        int index = operation->kind == OPERATION_GATHER ? operation->root : i;
        int reader = among_neighbors ? operation->neighborhood->destinations[i] : index;
        directory[i] = (struct entry){.bytes = LEFT_OVER};
        if (reader == rank || reader == MPI_PROC_NULL)
            continue;
        if (among_neighbors || operation->kind == OPERATION_GATHER)
            member_list_add(board_name_readers(board, 0), reader);
        struct buffer block = operation_block_for(operation, index);
        bool is_repeated = operation->kind == OPERATION_NEIGHBOR_ALLGATHER && earlier >= 0;
        if (buffer_bytes(block) > longest)
            board->leftovers[index] |= LEFT_TO_SEND;
        else
            directory[i] = is_repeated ? directory[earlier] : add_block(board, &draft, block);
        earlier = i;
    }
    /* Readers poll the slot's line, which is best written all at once. */
    copy_bytes(directory_bytes > BOARD_SLOT_BYTES ? draft.chunk : draft.slot, directory,
               (size_t)directory_bytes, COPY_PLAIN);
    board_publish(board, 0, IRREGULAR_TOTAL);
}

/* Takes this member's block `index` from the writer's entry `position`. */
static int take_block(struct board *board, const struct operation *operation, int writer,
                      int position, int index)
{
    int error = board_expect(board, writer, 0, 0, IRREGULAR_TOTAL);
    if (UNLIKELY(error))
        return error == MPI_ERR_TRUNCATE ? board_other_call() : error;
    const void *directory =
        board_post(board, writer, 0, entry_count(board, operation) * (int64_t)sizeof(struct entry));
    struct entry entry = ((const struct entry *)directory)[position];
    const char *post = board_post(board, writer, 0, entry.in_chunk ? BOARD_CHUNK_BYTES : 0);
    struct buffer block = operation_block_from(operation, index);
    if (entry.bytes == LEFT_OVER)
        board->leftovers[index] |= LEFT_TO_RECEIVE;
    else if (LIKELY(entry.bytes <= buffer_bytes(block)))
        buffer_write(block, 0, post + entry.offset, entry.bytes,
                     board_reading_hint(board, writer, 0));
    else
        board->error = buffer_truncated(buffer_bytes(block));
    return MPI_SUCCESS;
}

/* A sparse all-to-all waits only for those that have something for this member. */
static int take_from_all(struct board *board, const struct operation *operation)
{
    bool gathers = operation->kind == OPERATION_GATHER, has_heard_all = !board->cursor;
    for (; board->cursor < board->group.size - 1; board->cursor++) {
        int writer = board_other(board, board->cursor);
        if (!gathers && !buffer_bytes(blocks_at(&operation->receive, writer))) {
            has_heard_all = false;
            continue;
        }
        int error = take_block(board, operation, writer, gathers ? 0 : board->group.rank, writer);
        if (UNLIKELY(error))
            return error;
        board_keep_shuttle(board, writer, 0);
    }
    if (has_heard_all)
        board_all_arrived(board);
    return MPI_SUCCESS;
}

/* What a rank sends downward arrives from above. */
static int take_from_neighbors(struct board *board, const struct operation *operation)
{
    const struct neighborhood *neighbors = operation->neighborhood;
    for (; board->cursor < neighbors->source_count; board->cursor++) {
        int index = board->cursor, writer = neighbors->sources[index], error = MPI_SUCCESS;
        if (writer == board->group.rank)
            error = buffer_copy(operation_block_from(operation, index),
                                operation_block_for(operation, index ^ 1));
        else if (writer != MPI_PROC_NULL &&
                 (error = take_block(board, operation, writer, index ^ 1, index)))
            return error;
        board->error = error ? error : board->error;
    }
    if (board->group.size == 2) {
        board_keep_shuttle(board, !board->group.rank, 0);
        board_all_arrived(board);
    }
    return MPI_SUCCESS;
}

bool board_can_move_irregularly(const struct board *board, const struct operation *operation)
{
    if (!operation_is_among_neighbors(operation))
        return board->chunks && board->group.size <= MOST_MEMBERS;
    /* Neighbours may swap blocks of two sizes, but the shorter is the same on all ranks. */
    return board->chunks && operation->neighborhood->source_count <= BOARD_MOST_NEIGHBORS &&
           (operation->irregular ||
            smaller(buffer_bytes(operation->send.data), buffer_bytes(operation->receive.data)) <=
                board_longest_block(board, operation->kind));
}

int board_move_irregularly(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    bool among_neighbors = operation_is_among_neighbors(operation);
    int rank = board->group.rank, error = MPI_SUCCESS;
    int others = among_neighbors ? entry_count(board, operation) : board->group.size;
    bool is_center = operation_is_exchange(kind) || rank == operation->root;
    if (!board->step) {
        bool writes = is_center != (kind == OPERATION_GATHER);
        if (writes && (error = board_claim(board, 0, BOARD_CHUNK_BYTES)))
            return error;
        memset(board->leftovers, 0, (size_t)others);
        if (writes)
            post_blocks(board, operation);
        if (is_center && !among_neighbors)
            board->error = operation_copy_own_block(operation, rank);
        board->step = 1;
    }
    if (among_neighbors)
        error = take_from_neighbors(board, operation);
    else if (kind == OPERATION_SCATTER && !is_center)
        error = take_block(board, operation, operation->root, rank, operation->root);
    else if (kind != OPERATION_SCATTER && is_center)
        error = take_from_all(board, operation);
    for (int i = 0; !error && i < others; i++)
        board->has_leftovers |= board->leftovers[i] != 0;
    return error ? error : board->error;
}

/* The same blocks, with nothing in those that the board has carried. */
static void keep_leftovers(struct schedule *schedule, const struct board *board, int direction,
                           struct blocks *blocks, struct spread *spread)
{
    int size = board->group.size;
    int64_t *counts = schedule_bytes(schedule, size * (int64_t)sizeof *counts).address;
    if (!counts)
        return;
    *spread = *blocks->spread;
    for (int member = 0; member < size; member++)
        counts[member] =
            board->leftovers[member] & direction ? numbers_at(spread->counts, member) : 0;
    spread->counts = (struct numbers){counts, true};
    blocks->spread = spread;
}

static void plan_among_neighbors(struct schedule *schedule, const struct board *board,
                                 struct operation rest)
{
    int sources[BOARD_MOST_NEIGHBORS], destinations[BOARD_MOST_NEIGHBORS];
    const struct neighborhood *all = rest.neighborhood;
    int count = all->source_count;
    for (int i = 0; i < count; i++) {
        sources[i] = board->leftovers[i] & LEFT_TO_RECEIVE ? all->sources[i] : MPI_PROC_NULL;
        destinations[i] = board->leftovers[i] & LEFT_TO_SEND ? all->destinations[i] : MPI_PROC_NULL;
    }
    rest.neighborhood = &(struct neighborhood){count, count, sources, destinations, true};
    plan_neighbors(schedule, &board->group, &rest);
}

void board_plan_leftovers(struct schedule *schedule, const struct board *board,
                          const struct operation *operation)
{
    const struct subgroup *group = &board->group;
    struct operation rest = *operation;
    if (operation_is_among_neighbors(operation)) {
        plan_among_neighbors(schedule, board, rest);
        return;
    }
    if (operation->kind == OPERATION_ALLTOALL) {
        struct spread sent, received;
        keep_leftovers(schedule, board, LEFT_TO_SEND, &rest.send, &sent);
        keep_leftovers(schedule, board, LEFT_TO_RECEIVE, &rest.receive, &received);
        plan_swap_blocks(schedule, group, &rest, group->size);
        return;
    }
    for (int member = 0, started = 0; member < group->size; member++) {
        if (board->leftovers[member] & LEFT_TO_SEND)
            schedule_send(schedule, group, member, operation_block_for(operation, member));
        if (board->leftovers[member] & LEFT_TO_RECEIVE)
            schedule_receive(schedule, group, member, operation_block_from(operation, member));
        if (board->leftovers[member] && ++started % PLAN_WINDOW == 0)
            schedule_fence(schedule);
    }
}
