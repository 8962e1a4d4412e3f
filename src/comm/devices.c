/* A collective's algorithm must be the same on all ranks, but only a rank itself knows where its
 * buffers are, and some may have no driver. So a rank with a device adapts alone: twins suit every
 * algorithm that only moves data, and a reduction, or whatever is short, runs on mirrors in host
 * memory. Before a long blocking one the ranks vote, and if any has a device they all use messages,
 * which go from device to device and are reduced there. */
#include "comm/devices.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "collective/plan.h"
#include "device/twin.h"

#include <stdlib.h>

/* Where no rank has a driver, the votes grow rarer down to one in this many. */
enum { LONGEST_VOTE_GAP = 256 };

enum device_vote { VOTE_NO_DRIVER, VOTE_HOST, VOTE_DEVICE };

/* The send or receive side of an operation. */
struct collective_side {
    struct blocks *blocks;
    int count; /* of blocks that matter on this rank */
    struct datatype *twin;
    struct spread spread; /* of a "w" collective, with twins among its types */
    struct buffer whole;  /* all its blocks, if they are regular */
    struct mirror mirror;
};

struct placed_collective {
    struct request request; /* only if it has one, and mirrors */
    struct request *inner;
    struct operation operation;
    struct collective_side send, receive;
    bool has_result;
};

static void count_blocks(struct placed_collective *placed, const struct comm *comm)
{
    struct operation *operation = &placed->operation;
    int root = operation->root, size = comm->team.map.size, sent = 1, received = 1;
    bool is_root = root == (comm->inter ? MPI_ROOT : comm->team.rank);
    switch (operation->kind) {
    case OPERATION_BARRIER:
        sent = received = 0;
        break;
    case OPERATION_BCAST:
        sent = received = root != MPI_PROC_NULL;
        break;
    case OPERATION_GATHER:
    case OPERATION_REDUCE:
        sent = root >= 0;
        received = !is_root ? 0 : operation->kind == OPERATION_GATHER ? size : 1;
        break;
    case OPERATION_SCATTER:
        sent = is_root ? size : 0;
        received = root >= 0;
        break;
    case OPERATION_ALLGATHER:
    case OPERATION_ALLTOALL:
        sent = operation->kind == OPERATION_ALLTOALL ? size : 1;
        received = size;
        break;
    case OPERATION_NEIGHBOR_ALLGATHER:
    case OPERATION_NEIGHBOR_ALLTOALL:
        sent = operation->neighborhood->destination_count;
        sent = operation->kind == OPERATION_NEIGHBOR_ALLTOALL ? sent : sent > 0;
        received = operation->neighborhood->source_count;
        break;
    default:
        break;
    }
    placed->send = (struct collective_side){.blocks = &operation->send, .count = sent};
    placed->receive = (struct collective_side){.blocks = &operation->receive, .count = received};
    placed->has_result = !(operation->kind == OPERATION_BCAST && is_root) &&
                         !(operation->kind == OPERATION_EXSCAN && comm->team.rank == 0);
}

static int twin_each_block(struct collective_side *side)
{
    const struct spread *given = side->blocks->spread;
    struct datatype **types = allocate((size_t)side->count, sizeof *types);
    int error = MPI_SUCCESS;
    for (int i = 0; i < side->count; i++) {
        if (!error)
            error = twin_consider(&types[i], given->types[i], blocks_at(side->blocks, i), false);
        if (!types[i] && (types[i] = given->types[i]))
            object_retain(types[i]);
    }
    side->spread = (struct spread){given->counts, given->displacements, types};
    side->blocks->spread = &side->spread;
    return error;
}

/* The spread of a reduce-scatter has the counts of all ranks, and its `data` this one's. */
static int find_twin(struct collective_side *side, bool is_regular)
{
    struct blocks *blocks = side->blocks;
    if (!side->count)
        return MPI_SUCCESS;
    if (is_regular || !blocks->spread) {
        side->whole = buffer_slice(blocks->data, 0, blocks->data.count * side->count);
        return twin_consider(&side->twin, blocks->data.type, side->whole, false);
    }
    if (blocks->spread->types)
        return twin_each_block(side);
    int error = MPI_SUCCESS;
    for (int i = 0; i < side->count && !error; i++)
        error = twin_consider(&side->twin, blocks->data.type, blocks_at(blocks, i), false);
    return error;
}

/* Algorithms know a block that is already in place by its address and type. */
static void share_twin(const struct collective_side *from, struct collective_side *to)
{
    if (!from->twin || to->blocks->data.type != from->twin->original)
        return;
    object_retain(from->twin);
    object_release(to->twin);
    to->twin = from->twin;
}

static void close_side(struct collective_side *side)
{
    mirror_close(&side->mirror, side->whole, 0);
    object_release(side->twin);
    for (int i = 0; side->spread.types && i < side->count; i++)
        object_release(side->spread.types[i]);
    free((void *)side->spread.types);
}

static void use_twin(struct collective_side *side)
{
    if (side->twin)
        side->whole.type = side->blocks->data.type = side->twin;
}

/* The size by which all ranks alike decide on a vote, or 0. Other long operations are messages
 * anyway, or their size is not known to all. */
static int64_t common_bytes(const struct operation *operation)
{
    bool shares_memory = operation_reduces(operation) || operation->kind == OPERATION_BCAST ||
                         (operation->kind == OPERATION_ALLGATHER && !operation->irregular);
    return shares_memory && !operation->across ? buffer_bytes(operation->send.data) : 0;
}

static int vote(struct comm *comm, enum device_vote own, bool *any_device)
{
    if (comm->votes_to_skip) {
        comm->votes_to_skip--;
        return MPI_SUCCESS;
    }
    int64_t outcome = own;
    int error = collective_allreduce(&comm->collective, &outcome, 1, NUMBER_MPI_MAX);
    comm->vote_gap =
        outcome == VOTE_NO_DRIVER ? smaller(2 * comm->vote_gap + 1, LONGEST_VOTE_GAP) : 0;
    comm->votes_to_skip = comm->vote_gap;
    *any_device = !error && outcome == VOTE_DEVICE;
    return error;
}

static int run_by_messages(struct collective *collective, const struct operation *operation)
{
    struct subgroup group = subgroup_of(&collective->team);
    struct schedule schedule;
    schedule_open(&schedule, BLOCKING_TAG, true);
    schedule.op = operation_reduces(operation) ? operation->op : NULL;
    counter_add(&counters.collectives_scheduled, 1);
    plan_flat(&schedule, &group, operation);
    int error = schedule_run(&schedule);
    schedule_close(&schedule);
    return error;
}

static bool is_short(const struct collective_side *side)
{
    return !side->twin || (!side->blocks->spread &&
                           datatype_room(side->twin, side->whole.count).bytes < DEVICE_VOTE_BYTES);
}

/* One copy each way is faster than one for each block. */
static bool wants_mirrors(const struct placed_collective *placed, struct form form)
{
    const struct operation *operation = &placed->operation;
    if (!placed->send.twin && !placed->receive.twin)
        return false;
    return operation_reduces(operation) ||
           (!form.request && !operation->irregular && !operation->across &&
            (operation->kind == OPERATION_ALLGATHER || operation->kind == OPERATION_ALLTOALL ||
             operation->kind == OPERATION_GATHER || operation->kind == OPERATION_SCATTER) &&
            is_short(&placed->send) && is_short(&placed->receive));
}

static void point_at_mirror(struct collective_side *side, const struct mirror *mirror)
{
    side->blocks->data.type = side->twin->original;
    side->blocks->data.address = mirror->buffer.address;
}

static int open_mirror(struct collective_side *side)
{
    if (!side->twin)
        return MPI_SUCCESS;
    side->blocks->data.type = side->twin->original;
    if (!side->count || !side->whole.count)
        return MPI_SUCCESS;
    int error = mirror_open(&side->mirror, side->whole, false, false);
    point_at_mirror(side, &side->mirror);
    return error;
}

/* What is in place stays so. */
static int open_mirrors(struct placed_collective *placed)
{
    struct collective_side *send = &placed->send, *receive = &placed->receive;
    bool is_in_place = receive->twin && send->twin == receive->twin && receive->count &&
                       send->whole.address == receive->whole.address &&
                       send->whole.count >= receive->whole.count;
    int error = open_mirror(send);
    if (error || !is_in_place)
        return error ? error : open_mirror(receive);
    receive->mirror.buffer = send->mirror.buffer;
    point_at_mirror(receive, &send->mirror);
    return MPI_SUCCESS;
}

static void fill_mirror(const struct collective_side *send)
{
    struct buffer copy = send->mirror.buffer, data = send->whole;
    if (copy.type)
        datatype_copy(copy.type, copy.address, data.type, data.address, buffer_bytes(data));
}

static void copy_result_back(const struct placed_collective *placed)
{
    struct buffer copy = placed->receive.mirror.buffer, data = placed->receive.whole;
    if (copy.type && placed->has_result)
        datatype_copy(data.type, data.address, copy.type, copy.address, buffer_bytes(data));
}

static void end_inner(struct request *inner, void *context)
{
    struct placed_collective *placed = context;
    placed->request.status.error = request_finish(&inner, NULL);
    placed->inner = inner;
    if (placed->request.status.error)
        object_release(request_take_failed_owner());
    else
        copy_result_back(placed);
    request_complete(&placed->request);
}

static void follow_inner(struct placed_collective *placed)
{
    if (!request_watch(placed->inner, end_inner, placed))
        end_inner(placed->inner, placed);
}

static int restart(struct request *request)
{
    struct placed_collective *placed = (struct placed_collective *)request;
    fill_mirror(&placed->send);
    int error = request_start(placed->inner);
    if (!error)
        follow_inner(placed);
    return error;
}

static int free_placed(struct request *request)
{
    struct placed_collective *placed = (struct placed_collective *)request;
    if (placed->inner)
        request_free(&placed->inner);
    close_side(&placed->send);
    close_side(&placed->receive);
    return request_destroy(request);
}

static struct need need_of_inner(const struct request *request)
{
    const struct request *inner = ((const struct placed_collective *)request)->inner;
    return inner ? request_need(inner) : need_of(NEED_UNKNOWN, NULL, 0, 0);
}

/* The request takes over the sides. */
static int start_on_mirrors(struct comm *comm, struct placed_collective *placed, struct form form)
{
    static const struct request_kind kinds[] = {
        {.free = free_placed, .need = need_of_inner, .must_finish = true},
        {.free = free_placed, .start = restart, .need = need_of_inner, .must_finish = true}};
    struct request *inner = NULL;
    int error = collective_start(&comm->collective, &placed->operation, form.persistent, &inner);
    if (error)
        return error;
    struct placed_collective *kept =
        request_create(sizeof *kept, &kinds[form.persistent], comm->team.owner);
    placed->request = kept->request;
    placed->inner = inner;
    *kept = *placed;
    placed->send = placed->receive = (struct collective_side){0};
    *form.request = &kept->request;
    if (!form.persistent)
        follow_inner(kept);
    return MPI_SUCCESS;
}

static int perform_placed(struct comm *comm, struct placed_collective *placed, struct form form)
{
    const struct operation *operation = &placed->operation;
    if (!form.request && common_bytes(operation) >= DEVICE_VOTE_BYTES && comm->members.size > 1) {
        bool any_device = false;
        int error = vote(comm,
                         placed->send.twin || placed->receive.twin ? VOTE_DEVICE
                         : driver_was_found()                      ? VOTE_HOST
                                                                   : VOTE_NO_DRIVER,
                         &any_device);
        if (error || any_device)
            return error ? error : run_by_messages(&comm->collective, operation);
    }
    if (!wants_mirrors(placed, form))
        return form.request
                   ? collective_start(&comm->collective, operation, form.persistent, form.request)
                   : collective_run(&comm->collective, operation);
    int error = open_mirrors(placed);
    if (!error && !form.persistent)
        fill_mirror(&placed->send);
    if (error || form.request)
        return error ? error : start_on_mirrors(comm, placed, form);
    if (!(error = collective_run(&comm->collective, operation)))
        copy_result_back(placed);
    return error;
}

int comm_perform_anywhere(struct comm *comm, const struct operation *operation, struct form form)
{
    struct placed_collective placed = {.operation = *operation};
    count_blocks(&placed, comm);
    int error = find_twin(&placed.send, operation_reduces(operation));
    if (!error && (placed.has_result || operation->kind != OPERATION_EXSCAN))
        error = find_twin(&placed.receive, operation_reduces(operation));
    bool sends_from_device = placed.send.twin, receives_on_device = placed.receive.twin;
    if (operation_reduces(operation) || (sends_from_device && receives_on_device)) {
        share_twin(&placed.send, &placed.receive);
        share_twin(&placed.receive, &placed.send);
    }
    use_twin(&placed.send);
    use_twin(&placed.receive);
    if (!error)
        error = perform_placed(comm, &placed, form);
    close_side(&placed.send);
    close_side(&placed.receive);
    return error;
}
