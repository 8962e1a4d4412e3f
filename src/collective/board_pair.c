#include "collective/board.h"

enum { SHORTEST_PIECE = 16 << 10, LONGEST_PIECE = BOARD_CHUNK_BYTES / 2, PIECES_WANTED = 4 };

void pair_open(struct board *board, struct pair_line *line, bool reduces_in_line)
{
    struct pair *pair = &board->pair;
    *pair = (struct pair){.line = line, .reduces_in_line = reduces_in_line};
    for (int shuttle = 1 + board->group.rank; shuttle <= PAIR_SHUTTLES; shuttle += 2)
        pair->held[pair->held_count++] = shuttle;
}

/* The other member's stamp and value, after a moment's wait if need be. Acquires: pair with the
 * release in board_tell(). */
ALWAYS_INLINE uint64_t watch(struct board *board, struct pair_word *word, uint64_t *value)
{
    uint64_t stamp = atomic_load_explicit(&word->stamp, memory_order_acquire);
    *value = atomic_load_explicit(&word->value, memory_order_relaxed);
    if (stamp >= board->call || board->crowded || !board->may_wait)
        return stamp;
    word += holdoff_wait(board->pair.holdoff);
    for (int polls = 0; polls < OWNING_POLLS; polls++) {
        stamp = load_and_own(&word->stamp);
        *value = atomic_load_explicit(&word->value, memory_order_relaxed);
        if (stamp >= board->call) {
            holdoff_learn(&board->pair.holdoff, polls);
            break;
        }
        word += wait_cycles(CYCLES_BETWEEN_POLLS);
    }
    return stamp;
}

/* Exchange in one cache line: a barrier, at the cost of one line's transfer each way. It puts the
 * other member's `bytes` in place of this one's. */
ALWAYS_INLINE int swap_word(struct board *board, uint64_t *value, int64_t bytes)
{
    int rank = board->group.rank;
    struct pair_word *words = board->pair.line->words[board->pair.swaps % 2];
    if (LIKELY(!board->step)) {
        atomic_store_explicit(&words[rank].value, *value, memory_order_relaxed);
        board_tell(board, &words[rank].stamp, board->call + (uint64_t)bytes);
    }
    uint64_t stamp = watch(board, &words[!rank], value);
    if (UNLIKELY(stamp < board->call)) {
        board->step = 1;
        int error = board_wait_for_word(board, !rank, &words[!rank].stamp);
        if (error)
            return error;
        stamp = watch(board, &words[!rank], value);
    }
    uint64_t offered = stamp - board->call;
    if (UNLIKELY(offered > sizeof *value))
        return board_other_call();
    board->pair.swaps++;
    board_all_arrived(board);
    return LIKELY((int64_t)offered == bytes) ? MPI_SUCCESS
                                             : board_mismatch(bytes, (int64_t)offered);
}

static int allreduce_word(struct board *board, const struct operation *operation, int64_t total)
{
    struct buffer in = operation->send.data;
    uint64_t values[2] = {0};
    int rank = board->group.rank;
    size_t bytes = (size_t)board_span(in.type, in.count);
    copy_tiny(&values[rank], in.address, bytes < sizeof *values ? bytes : sizeof *values);
    values[!rank] = values[rank];
    int error = swap_word(board, &values[!rank], total);
    if (LIKELY(!error))
        op_apply(operation->op, in.type, &values[0], &values[1], operation->receive.data.address,
                 in.count);
    return error;
}

/* Pipelined exchange of whole vectors: each member writes n bytes and reduces n. */
static int allreduce_in_shuttles(struct board *board, const struct operation *operation,
                                 int64_t total)
{
    struct buffer in = operation->send.data, out = operation->receive.data;
    int64_t wanted = larger(total / PIECES_WANTED, SHORTEST_PIECE);
    int64_t length = smaller(wanted & -CACHE_LINE, LONGEST_PIECE) / in.type->extent;
    int rank = board->group.rank, pieces = (int)((in.count - 1) / length + 1);
    for (int piece = board->step; piece <= pieces; board->step = ++piece) {
        int64_t first = piece * length;
        int error = MPI_SUCCESS;
        if (piece < pieces && !board_has_posted(board, piece)) {
            if (UNLIKELY(error = board_claim(board, piece, total)))
                return error;
            copy_bytes(board_own_post(board, piece, total, true),
                       buffer_slice(in, first, first).address,
                       (size_t)board_span(in.type, smaller(length, in.count - first)), COPY_PLAIN);
            board_publish(board, piece, total);
        }
        if (!piece)
            continue;
        if (UNLIKELY(error = board_expect(board, !rank, piece - 1, 0, total)))
            return error;
        struct buffer own = buffer_slice(in, first - length, smaller(first, in.count));
        const char *theirs = board_post(board, !rank, piece - 1, total);
        op_apply(operation->op, in.type, rank ? theirs : own.address, rank ? own.address : theirs,
                 buffer_slice(out, first - length, first).address, own.count);
        board_keep_shuttle(board, !rank, piece - 1);
        board_all_arrived(board);
        board_finish(board, piece - 1);
    }
    return MPI_SUCCESS;
}

static int64_t total_of(const struct operation *operation)
{
    return operation->send.data.count * operation->send.data.type->extent;
}

bool pair_takes(const struct board *board, const struct operation *operation)
{
    if (operation->kind != OPERATION_ALLREDUCE)
        return operation->kind == OPERATION_BARRIER;
    return total_of(operation) > BOARD_SLOT_BYTES ||
           (board->pair.reduces_in_line && total_of(operation) <= (int64_t)sizeof(uint64_t));
}

int pair_run(struct board *board, const struct operation *operation)
{
    if (operation->kind == OPERATION_BARRIER)
        return swap_word(board, &(uint64_t){0}, 0);
    int64_t total = total_of(operation);
    return total > BOARD_SLOT_BYTES ? allreduce_in_shuttles(board, operation, total)
                                    : allreduce_word(board, operation, total);
}
