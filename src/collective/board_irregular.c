/* MPI_Gatherv, MPI_Scatterv, MPI_Alltoallv and MPI_Alltoallw on a board, in one step. Only a block's
 * two ends know its size, so each post starts with a directory. Short blocks lie in the post, and
 * the directory says which others are left over, to follow as messages. */
#include "collective/board.h"
#include "collective/plan.h"

enum { MOST_MEMBERS = 256, LEFT_OVER = 0x7fff, IRREGULAR_TOTAL = -1 };

struct entry {
    uint16_t offset;
    uint16_t bytes : 15;
    uint16_t in_chunk : 1;
};

/* A gather's post is for the root alone. */
static int entry_count(const struct board *board, const struct operation *operation)
{
    return operation->kind == OPERATION_GATHER ? 1 : board->group.size;
}

static struct entry *directory_of(const struct board *board, int member, int entries)
{
    return (struct entry *)board_post(board, member, 0, entries * (int64_t)sizeof(struct entry));
}

static char *block_at(const struct board *board, int member, struct entry entry)
{
    return (entry.in_chunk ? board_chunk(board, member, 0) : board_slot(board, member, 0)->bytes) +
           entry.offset;
}

static void post_blocks(struct board *board, const struct operation *operation)
{
    int rank = board->group.rank, entries = entry_count(board, operation);
    struct entry *directory = directory_of(board, rank, entries);
    struct entry slot_directory[BOARD_SLOT_BYTES / sizeof(struct entry)];
    int64_t directory_bytes = entries * (int64_t)sizeof *directory;
    bool is_in_slot = directory_bytes <= BOARD_SLOT_BYTES;
    int64_t in_slot = is_in_slot ? directory_bytes : 0;
    int64_t in_chunk = is_in_slot ? 0 : (int64_t)round_up((size_t)directory_bytes, CACHE_LINE);
    /* The same for both ends, so that an exchange in place goes one way in both directions. */
    int64_t longest = smaller(board_longest_block(board),
                              (int)(BOARD_CHUNK_BYTES - in_chunk) / entries & -CACHE_LINE);
    for (int i = 0; i < entries; i++) {
        int reader = entries == 1 ? operation->root : i;
        struct buffer block = operation_block_for(operation, reader);
        int64_t bytes = reader == rank ? 0 : buffer_bytes(block);
        struct entry entry = {.bytes = LEFT_OVER};
        if (bytes > longest) {
            board->leftovers[reader] |= LEFT_TO_SEND;
        } else if (in_slot + bytes <= BOARD_SLOT_BYTES) {
            entry = (struct entry){(uint16_t)in_slot, (uint16_t)bytes, false};
            in_slot += bytes;
        } else {
            entry = (struct entry){(uint16_t)in_chunk, (uint16_t)bytes, true};
            in_chunk += (int64_t)round_up((size_t)bytes, CACHE_LINE);
        }
        if (bytes && bytes <= longest)
            buffer_read(block, 0, block_at(board, rank, entry), bytes, COPY_PLAIN);
        /* Readers poll the slot's line, which is best written all at once. */
        (is_in_slot ? slot_directory : directory)[i] = entry;
    }
    if (is_in_slot)
        copy_bytes(directory, slot_directory, (size_t)directory_bytes, COPY_PLAIN);
    board_publish(board, 0, IRREGULAR_TOTAL);
    if (entries == 1)
        member_list_add(board_name_readers(board, 0), operation->root);
}

static int take_block(struct board *board, const struct operation *operation, int writer,
                      struct buffer block)
{
    int error = board_expect(board, writer, 0, 0, IRREGULAR_TOTAL);
    if (UNLIKELY(error))
        return error == MPI_ERR_TRUNCATE ? board_other_call() : error;
    int entries = entry_count(board, operation);
    struct entry entry = directory_of(board, writer, entries)[entries == 1 ? 0 : board->group.rank];
    if (entry.bytes == LEFT_OVER)
        board->leftovers[writer] |= LEFT_TO_RECEIVE;
    else if (LIKELY(entry.bytes <= buffer_bytes(block)))
        buffer_write(block, 0, block_at(board, writer, entry), entry.bytes, COPY_ACROSS);
    else
        board->error = buffer_truncated(buffer_bytes(block));
    return MPI_SUCCESS;
}

/* A sparse all-to-all waits only for those that have something for this member. */
static int take_blocks(struct board *board, const struct operation *operation)
{
    bool has_skipped = board->cursor;
    for (; board->cursor < board->group.size - 1; board->cursor++) {
        int writer = board_other(board, board->cursor);
        struct buffer block = blocks_at(&operation->receive, writer);
        bool skips = operation->kind == OPERATION_ALLTOALL && !buffer_bytes(block);
        int error = skips ? MPI_SUCCESS : take_block(board, operation, writer, block);
        if (UNLIKELY(error))
            return error;
        has_skipped |= skips;
    }
    if (!has_skipped)
        board_all_arrived(board);
    return MPI_SUCCESS;
}

bool board_can_move_irregularly(const struct board *board)
{
    return board->chunks && board->group.size <= MOST_MEMBERS;
}

int board_move_irregularly(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    int rank = board->group.rank, size = board->group.size, error = MPI_SUCCESS;
    bool is_center = kind == OPERATION_ALLTOALL || rank == operation->root;
    if (!board->step) {
        bool writes = is_center != (kind == OPERATION_GATHER);
        if (writes && (error = board_claim(board, 0)))
            return error;
        memset(board->leftovers, 0, (size_t)size);
        if (writes)
            post_blocks(board, operation);
        if (is_center)
            board->error = operation_copy_own_block(operation, rank);
        board->step = 1;
    }
    if (kind == OPERATION_SCATTER && !is_center)
        error = take_block(board, operation, operation->root, operation->receive.data);
    else if (kind != OPERATION_SCATTER && is_center)
        error = take_blocks(board, operation);
    for (int member = 0; !error && member < size; member++)
        board->has_leftovers |= board->leftovers[member] != 0;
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

void board_plan_leftovers(struct schedule *schedule, const struct board *board,
                          const struct operation *operation)
{
    const struct subgroup *group = &board->group;
    if (operation->kind == OPERATION_ALLTOALL) {
        struct operation rest = *operation;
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
