/* The barrier, and reductions and scans of vectors so short that a member combines whole ones. */
#include "collective/board_combine.h"

enum { WHOLE_BYTES = 16 << 10 }; /* the most that a member reads in one step */

ALWAYS_INLINE int post_vector(const struct board_reduction *reduction, int piece,
                              const char *vector)
{
    struct board *board = reduction->board;
    if (board_has_posted(board, piece))
        return MPI_SUCCESS;
    int error = board_claim(board, piece, reduction->post_bytes);
    if (UNLIKELY(error))
        return error;
    char *post = board_own_post(board, piece, reduction->post_bytes, false);
    if (vector != post)
        reduction_copy(reduction, post, vector, reduction->count, COPY_PLAIN);
    board_publish(board, piece, reduction->total);
    return MPI_SUCCESS;
}

/* Flat: each member that gets a result reads the first `count` members' vectors, in one step. With
 * no elements it is a barrier. */
ALWAYS_INLINE int combine_flat(const struct board_reduction *reduction, bool writes, int count,
                               enum grouping grouping)
{
    struct board *board = reduction->board;
    struct operands operands = {NULL, count, board->group.rank, 0, reduction->in, 0, grouping};
    int error = writes ? post_vector(reduction, 0, reduction->in) : MPI_SUCCESS;
    if (UNLIKELY(error) || !count || UNLIKELY(error = operands_await(reduction, &operands, 0)))
        return error;
    operands_combine(reduction, &operands, reduction->out, reduction->count);
    /* A post that came early does not show that its writer is done with the calls before. */
    if (count == board->group.size &&
        (board->may_wait || count == 2 || reduction->total > BOARD_SLOT_BYTES))
        board_all_arrived(board);
    return MPI_SUCCESS;
}

/* Combines what the speakers of a node's children have posted. */
static int combine_node(const struct board_reduction *reduction, const struct hierarchy *hierarchy,
                        int level, int root, const char *own, char *out)
{
    const struct hierarchy_node *node = hierarchy->path[level];
    int members[HIERARCHY_RADIX];
    for (int i = 0; i < node->child_count; i++)
        members[i] = hierarchy_speaker(hierarchy, &node->children[i], root);
    struct operands operands = {members, node->child_count, hierarchy->branches[level], .own = own};
    int error = operands_await(reduction, &operands, 0);
    if (!error)
        operands_combine(reduction, &operands, out, reduction->count);
    return error;
}

/* Combines the nodes of this member's path up to level `top` into `out`, from the bottom. Returns
 * in `value` where the result is. */
static int climb(const struct board_reduction *reduction, const struct hierarchy *hierarchy,
                 int top, int root, char *out, const char **value)
{
    for (struct board *board = reduction->board;; board->step++) {
        int level = hierarchy->own_depth - 1 - board->step;
        *value = board->step ? out : reduction->in;
        int error = level < top ? MPI_SUCCESS
                                : combine_node(reduction, hierarchy, level, root, *value, out);
        if (error || level < top)
            return error;
    }
}

/* The same, and posts the result for the speaker of the node above. */
static int climb_and_post(const struct board_reduction *reduction,
                          const struct hierarchy *hierarchy, int top, int root)
{
    struct board *board = reduction->board;
    if (board_has_posted(board, 0))
        return MPI_SUCCESS;
    const char *value;
    char *post = board_own_post(board, 0, reduction->post_bytes, false);
    int error = board_claim(board, 0, reduction->post_bytes);
    if (error || (error = climb(reduction, hierarchy, top, root, post, &value)))
        return error;
    return post_vector(reduction, 0, value);
}

/* A reduce up the hierarchy: one step for each level. */
static int reduce_by_levels(const struct board_reduction *reduction, int root)
{
    struct board *board = reduction->board;
    const struct hierarchy *hierarchy = board_hierarchy(board, HIERARCHY_SHALLOW);
    int top = hierarchy_top_level(hierarchy, board->group.rank, root);
    if (!top)
        return climb(reduction, hierarchy, top, root, reduction->out, &(const char *){0});
    int error = climb_and_post(reduction, hierarchy, top, root);
    if (!error)
        member_list_add(board_name_readers(board, 0),
                        hierarchy_speaker(hierarchy, hierarchy->path[top - 1], root));
    return error;
}

/* The speakers just below the top all read each other's posts, and the result comes down in a
 * second post: 2 d - 1 steps for d levels. */
static int allreduce_by_levels(const struct board_reduction *reduction)
{
    struct board *board = reduction->board;
    const struct hierarchy *hierarchy = board_hierarchy(board, HIERARCHY_SHALLOW);
    int rank = board->group.rank, top = (int)larger(1, hierarchy_top_level(hierarchy, rank, 0));
    int error = climb_and_post(reduction, hierarchy, top, 0);
    if (error)
        return error;
    struct member_list *readers = board_name_readers(board, 0);
    const struct hierarchy_node *above = hierarchy->path[top - 1];
    readers->count = 0;
    for (int i = 0; i < (top == 1 ? above->child_count : 1); i++)
        readers->members[readers->count++] = hierarchy->members[above->children[i].first];
    if (top == 1) {
        error = combine_node(reduction, hierarchy, 0, 0,
                             board_post(board, rank, 0, reduction->post_bytes), reduction->out);
        readers->members[hierarchy->branches[0]] = readers->members[--readers->count];
    } else if (!(error = board_expect(board, readers->members[0], 1, 0, reduction->total))) {
        reduction_copy(reduction, reduction->out,
                       board_post(board, readers->members[0], 1, reduction->post_bytes),
                       reduction->count, COPY_PLAIN);
    }
    if (error)
        return error;
    board_all_arrived(board); /* so there is room for the next post */
    if (top < hierarchy->own_depth && !(error = post_vector(reduction, 1, reduction->out)))
        hierarchy_list_children(hierarchy, top, 0, board_name_readers(board, 1));
    return error;
}

static int allreduce_on_side_ring(const struct board_reduction *reduction)
{
    struct board *board = reduction->board;
    struct slot_ring ring = board->ring;
    board->ring = board->side_ring;
    int error = allreduce_by_levels(reduction);
    board->ring = ring;
    board->side_ring.turn += error == BOARD_PENDING ? 0 : 2;
    return error;
}

ALWAYS_INLINE int allreduce_whole(const struct board_reduction *reduction)
{
    return board_is_flat(reduction->board)
               ? combine_flat(reduction, true, reduction->board->group.size, IN_HALVES)
               : allreduce_on_side_ring(reduction);
}

int board_barrier(struct board *board)
{
    return allreduce_whole(&(struct board_reduction){.board = board});
}

static int64_t total_of(const struct operation *operation)
{
    struct buffer in = operation->send.data;
    return operation->kind == OPERATION_BARRIER ? 0 : in.count * in.type->extent;
}

bool board_may_post_early(const struct board *board, const struct operation *operation)
{
    return board->group.size > 2 && board_is_flat(board) &&
           (operation->kind == OPERATION_BARRIER || operation->kind == OPERATION_ALLREDUCE) &&
           total_of(operation) <= BOARD_SLOT_BYTES;
}

void board_post_early(struct board *board, const struct operation *operation, int ahead)
{
    struct buffer in = operation->send.data;
    struct sign awaited = board->awaited;
    int awaited_member = board->awaited_member;
    if ((unsigned)ahead > board->ring.mask)
        return;
    board->may_wait = false;
    board_skip_calls(board, ahead);
    post_vector(&(struct board_reduction){board, .type = in.type, .count = in.count,
                                          .total = total_of(operation)},
                0, in.address);
    board_skip_calls(board, -ahead);
    board->awaited = awaited;
    board->awaited_member = awaited_member;
}

static int reduce_whole(const struct board_reduction *reduction, int root)
{
    const struct subgroup *group = &reduction->board->group;
    if (!board_is_flat(reduction->board))
        return reduce_by_levels(reduction, root);
    return combine_flat(reduction, group->rank != root, group->rank == root ? group->size : 0,
                        IN_HALVES);
}

static int scan_whole(const struct board_reduction *reduction, bool exclusive)
{
    const struct subgroup *group = &reduction->board->group;
    return combine_flat(reduction, group->rank < group->size - 1, group->rank + !exclusive,
                        exclusive ? AS_EXCLUSIVE_SCAN : AS_SCAN);
}

static bool is_short(const struct board *board, int64_t total)
{
    int read = board_is_flat(board) ? board->group.size : HIERARCHY_RADIX;
    return total <= BOARD_SLOT_BYTES || total * read <= WHOLE_BYTES;
}

bool board_can_reduce(const struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    const struct datatype *type = operation->send.data.type;
    int64_t total = operation->send.data.count * type->extent;
    if (!op_kernel_for(operation->op, type) &&
        (!type->contiguous || type->true_lower_bound || type->extent != type->size ||
         type->extent > COMBINED_BYTES))
        return false;
    if (!board->chunks && (total > BOARD_SLOT_BYTES || kind == OPERATION_REDUCE_SCATTER))
        return false;
    if (kind == OPERATION_SCAN || kind == OPERATION_EXSCAN)
        return board_is_flat(board) && is_short(board, total);
    if (kind == OPERATION_REDUCE && board->group.size == 2)
        return total <= board_longest_block(board, kind);
    return total < BOARD_MOST_BYTES / (kind == OPERATION_REDUCE_SCATTER ? HIERARCHY_RADIX : 1);
}

int board_reduce(struct board *board, const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    struct buffer in = operation->send.data;
    bool gets_result = kind != OPERATION_REDUCE || board->group.rank == operation->root;
    int64_t total = in.count * in.type->extent;
    struct board_reduction reduction = {
        board,    operation->op, op_kernel_for(operation->op, in.type),
        in.type,  in.address,    gets_result ? operation->receive.data.address : NULL,
        in.count, total,         total};
    if (kind == OPERATION_REDUCE_SCATTER && board->group.size <= HIERARCHY_RADIX)
        return board_scatter_directly(&reduction, operation);
    if (kind == OPERATION_REDUCE_SCATTER || !is_short(board, total))
        return board_reduce_in_slices(&reduction, operation);
    if (kind == OPERATION_ALLREDUCE)
        return allreduce_whole(&reduction);
    return kind == OPERATION_REDUCE ? reduce_whole(&reduction, operation->root)
                                    : scan_whole(&reduction, kind == OPERATION_EXSCAN);
}
