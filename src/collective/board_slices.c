/* Reductions of long vectors, of which each member combines a share. */
#include "collective/board_combine.h"

/* How many pieces the last phase is behind the first, at most. The rest of the ring is slack. */
enum { LONGEST_LAG = BOARD_CHUNKS - 3 };

/* Hierarchical reduce-scatter and allgather, pipelined. A piece is cut into slices, and for each
 * slice one member holds each node of the hierarchy. A slice climbs from holder to holder, and its
 * result comes down the same way, always in one place of the holders' chunks. So it crosses each
 * border between parts of the host once in each direction.
 *
 * For d levels, phase 0 of a piece posts the input, phases 1 to d combine a level each, and the
 * next d - 1 bring the result down, unless each member wants only a part. The last copies it out.
 * A stamp tells which phase its writer has done. Later phases work on earlier pieces. */
struct pipeline {
    const struct board_reduction *reduction;
    const struct hierarchy *hierarchy;
    int slices, pieces, last_phase;
    int64_t length;     /* of a slice, in elements */
    int64_t first, end; /* the elements that this member wants */
    bool to_all;
    int root; /* of a reduce; otherwise -1 */
};

struct slice {
    int64_t offset;       /* in a chunk, in bytes */
    int64_t first, count; /* in the vector, in elements; the count may be negative past its end */
};

static struct slice slice_of(const struct pipeline *pipeline, int piece, int slice)
{
    int64_t first = ((int64_t)piece * pipeline->slices + slice) * pipeline->length;
    return (struct slice){slice * pipeline->length * pipeline->reduction->type->extent, first,
                          smaller(pipeline->length, pipeline->reduction->count - first)};
}

static int holder_at(const struct pipeline *pipeline, int level, int piece, int slice)
{
    return hierarchy_holder(pipeline->hierarchy, pipeline->hierarchy->path[level], piece, slice);
}

static const char *input_of(const struct pipeline *pipeline, struct slice slice)
{
    return pipeline->reduction->in + slice.first * pipeline->reduction->type->extent;
}

static int post_input(const struct pipeline *pipeline, int piece, int index, struct slice slice)
{
    struct board *board = pipeline->reduction->board;
    int holder = holder_at(pipeline, pipeline->hierarchy->own_depth - 1, piece, index);
    if (holder == board->group.rank)
        return MPI_SUCCESS;
    reduction_copy(pipeline->reduction, board_chunk(board, board->group.rank, piece) + slice.offset,
                   input_of(pipeline, slice), slice.count, COPY_PLAIN);
    member_list_add(board_name_readers(board, piece), holder);
    return MPI_SUCCESS;
}

static void name_readers(const struct pipeline *pipeline, const struct operands *operands,
                         int level, int index)
{
    struct board *board = pipeline->reduction->board;
    struct member_list *readers = board_name_readers(board, operands->piece);
    int above = level ? holder_at(pipeline, level - 1, operands->piece, index) : pipeline->root;
    if (above >= 0 && above != board->group.rank)
        member_list_add(readers, above);
    if (above < 0 && !pipeline->to_all)
        readers->count = MOST_LISTED + 1;
    for (int i = 0; pipeline->to_all && i < operands->count; i++)
        if (i != operands->own_index)
            member_list_add(readers, operands->members[i]);
}

static int combine_level(const struct pipeline *pipeline, int piece, int index, struct slice slice,
                         int phase)
{
    const struct hierarchy *hierarchy = pipeline->hierarchy;
    struct board *board = pipeline->reduction->board;
    int level = hierarchy->depth - phase, members[HIERARCHY_RADIX];
    if (level >= hierarchy->own_depth ||
        holder_at(pipeline, level, piece, index) != board->group.rank)
        return MPI_SUCCESS;
    const struct hierarchy_node *node = hierarchy->path[level];
    for (int i = 0; i < node->child_count; i++)
        members[i] = hierarchy_holder(hierarchy, &node->children[i], piece, index);
    char *place = board_chunk(board, board->group.rank, piece) + slice.offset;
    struct operands operands = {members,
                                node->child_count,
                                hierarchy->branches[level],
                                piece,
                                level == hierarchy->own_depth - 1 ? input_of(pipeline, slice)
                                                                  : place,
                                slice.offset,
                                IN_HALVES};
    int error = operands_await(pipeline->reduction, &operands, phase - 1);
    if (error)
        return error;
    operands_combine(pipeline->reduction, &operands, place, slice.count);
    name_readers(pipeline, &operands, level, index);
    return MPI_SUCCESS;
}

/* Copies elements of a slice's result from its holder at `level`. */
static int fetch(const struct pipeline *pipeline, int piece, int index, struct slice slice,
                 int level, char *to)
{
    struct board *board = pipeline->reduction->board;
    int holder = holder_at(pipeline, level, piece, index);
    bool is_own = holder == board->group.rank;
    int error = is_own ? MPI_SUCCESS
                       : board_expect(board, holder, piece, pipeline->hierarchy->depth + level,
                                      pipeline->reduction->total);
    if (!error)
        reduction_copy(pipeline->reduction, to, board_chunk(board, holder, piece) + slice.offset,
                       slice.count, is_own ? COPY_PLAIN : COPY_ACROSS);
    return error;
}

static int bring_down(const struct pipeline *pipeline, int piece, int index, struct slice slice,
                      int phase)
{
    struct board *board = pipeline->reduction->board;
    int level = phase - pipeline->hierarchy->depth, rank = board->group.rank;
    if (level >= pipeline->hierarchy->own_depth ||
        holder_at(pipeline, level, piece, index) != rank ||
        holder_at(pipeline, level - 1, piece, index) == rank)
        return MPI_SUCCESS;
    return fetch(pipeline, piece, index, slice, level - 1,
                 board_chunk(board, rank, piece) + slice.offset);
}

static int copy_out(const struct pipeline *pipeline, int piece, int index, struct slice slice)
{
    int64_t extent = pipeline->reduction->type->extent,
            first = larger(slice.first, pipeline->first);
    struct slice wanted = {slice.offset + (first - slice.first) * extent, first,
                           smaller(slice.first + slice.count, pipeline->end) - first};
    if (wanted.count <= 0)
        return MPI_SUCCESS;
    return fetch(pipeline, piece, index, wanted,
                 pipeline->to_all ? pipeline->hierarchy->own_depth - 1 : 0,
                 pipeline->reduction->out + (first - pipeline->first) * extent);
}

static int run_phase(const struct pipeline *pipeline, int piece, int phase)
{
    struct board *board = pipeline->reduction->board;
    int error = phase ? MPI_SUCCESS : board_claim(board, piece, BOARD_CHUNK_BYTES);
    /* Each member starts at another slice, so that they do not all queue for the same lines. */
    for (; !error && board->cursor < pipeline->slices; board->cursor += !error) {
        int index = (board->cursor + board->group.rank) % pipeline->slices;
        struct slice slice = slice_of(pipeline, piece, index);
        if (slice.count <= 0)
            continue;
        if (!phase)
            error = post_input(pipeline, piece, index, slice);
        else if (phase <= pipeline->hierarchy->depth)
            error = combine_level(pipeline, piece, index, slice, phase);
        else if (phase < pipeline->last_phase)
            error = bring_down(pipeline, piece, index, slice, phase);
        else
            error = copy_out(pipeline, piece, index, slice);
    }
    if (error)
        return error;
    board->cursor = 0;
    board_attend_to_network(board);
    if (!phase)
        board_publish(board, piece, pipeline->reduction->total);
    else if (phase < pipeline->last_phase)
        board_tell(board, &board_own_slot(board, piece)->stamp,
                   board_stamp(board, piece) + (uint64_t)phase);
    else
        board_finish(board, piece);
    return MPI_SUCCESS;
}

/* The elements for each of `parts` parts of a chunk, in whole lines if they allow, given that a
 * part needs `share` at most. */
static int64_t part_length(const struct board_reduction *reduction, int parts, int64_t share)
{
    int64_t extent = reduction->type->extent,
            longest = board_chunk_room(reduction->board) / parts / extent;
    int64_t per_line = larger(1, CACHE_LINE / extent);
    return smaller((share + per_line - 1) / per_line, longest / per_line) * per_line;
}

/* Integers give the same bits in any order, so they may follow the hardware however ranks lie. */
static enum hierarchy_shape shape_for(const struct board_reduction *reduction)
{
    return reduction->kernel && reduction->type->element < ELEMENT_BFLOAT ? HIERARCHY_BY_PLACE
                                                                          : HIERARCHY_BY_RANK;
}

static int64_t share_of(const struct operation *operation, int member)
{
    const struct spread *spread = operation->receive.spread;
    return spread ? numbers_at(spread->counts, member) : operation->receive.data.count;
}

int board_reduce_in_slices(struct board_reduction *reduction, const struct operation *operation)
{
    struct board *board = reduction->board;
    const struct hierarchy *hierarchy = board_hierarchy(board, shape_for(reduction));
    int slices = hierarchy->widest_group;
    int64_t length = part_length(reduction, slices, (reduction->count - 1) / slices + 1);
    bool to_all = operation->kind == OPERATION_ALLREDUCE;
    struct pipeline pipeline = {reduction,
                                hierarchy,
                                slices,
                                .pieces = (int)((reduction->count - 1) / (length * slices) + 1),
                                .last_phase = to_all ? 2 * hierarchy->depth : hierarchy->depth + 1,
                                .length = length,
                                .to_all = to_all,
                                .root = operation->kind == OPERATION_REDUCE ? operation->root : -1};
    for (int i = 0; operation->kind == OPERATION_REDUCE_SCATTER && i < board->group.rank; i++)
        pipeline.first += share_of(operation, i);
    pipeline.end = pipeline.first + (reduction->out ? operation->receive.data.count : 0);
    reduction->post_bytes = BOARD_CHUNK_BYTES;

    int phases = pipeline.last_phase + 1, lag = (int)smaller(pipeline.last_phase, LONGEST_LAG);
    for (; board->step < (pipeline.pieces + lag) * phases; board->step++) {
        int phase = board->step % phases;
        int piece = board->step / phases - phase * lag / pipeline.last_phase;
        int error = piece >= 0 && piece < pipeline.pieces ? run_phase(&pipeline, piece, phase)
                                                          : MPI_SUCCESS;
        if (error)
            return error;
    }
    if (to_all)
        board_all_arrived(board);
    return MPI_SUCCESS;
}

static int post_shares(const struct board_reduction *reduction, const struct operation *operation,
                       int64_t length, int parts, int piece)
{
    struct board *board = reduction->board;
    int rank = board->group.rank, error = board_claim(board, piece, reduction->post_bytes);
    if (error)
        return error;
    int64_t extent = reduction->type->extent, first = 0;
    char *post = board_own_post(board, piece, reduction->post_bytes, true);
    for (int member = 0; member < board->group.size; first += share_of(operation, member++)) {
        int64_t count = smaller(length, share_of(operation, member) - piece * length);
        if (count > 0 && member != rank)
            reduction_copy(reduction, post + member % parts * length * extent,
                           reduction->in + (first + piece * length) * extent, count, COPY_PLAIN);
    }
    board_publish(board, piece, reduction->total);
    return MPI_SUCCESS;
}

/* Direct reduce-scatter, pipelined: a post has a part of each member's block, and each member
 * combines its own parts. One step, in which a member copies n bytes and reduces n. */
int board_scatter_directly(struct board_reduction *reduction, const struct operation *operation)
{
    struct board *board = reduction->board;
    int rank = board->group.rank, size = board->group.size;
    int64_t extent = reduction->type->extent, longest = 0, first = 0;
    for (int member = 0; member < size; member++) {
        longest = larger(longest, share_of(operation, member));
        first += member < rank ? share_of(operation, member) : 0;
    }
    int parts = size == 2 ? 1 : size; /* both of a pair use the same lines of a shuttle */
    bool is_tiny = longest * extent * parts <= BOARD_SLOT_BYTES;
    int64_t length = is_tiny ? longest : part_length(reduction, parts, longest);
    int pieces = length >= longest ? 1 : (int)((longest - 1) / length + 1);
    reduction->post_bytes = length * extent * parts;
    for (int piece = board->step; piece < pieces; board->step = ++piece) {
        int error = MPI_SUCCESS;
        for (int ahead = piece; !error && ahead < pieces && ahead <= piece + 1; ahead++)
            if (!board_has_posted(board, ahead))
                error = post_shares(reduction, operation, length, parts, ahead);
        struct operands operands = {NULL, size, rank, piece,
                                    .offset = rank % parts * length * extent};
        if (error || (error = operands_await(reduction, &operands, 0)))
            return error;
        int64_t count = smaller(length, share_of(operation, rank) - piece * length);
        if (count > 0) {
            operands.own = reduction->in + (first + piece * length) * extent;
            char *out = reduction->out + piece * length * extent;
            if (reduction->in == reduction->out && first) /* the two may overlap */
                operands.own =
                    memmove(out, operands.own, (size_t)board_span(reduction->type, count));
            operands_combine(reduction, &operands, out, count);
        }
        board_keep_shuttle(board, board_other(board, 0), piece);
        board_all_arrived(board);
        if (piece + 1 < pieces)
            board_finish(board, piece);
    }
    return MPI_SUCCESS;
}
