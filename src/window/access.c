/* Put, get and the accumulates: their checks, and the choice of a path. */
#include "window/device.h"
#include "window/direct.h"
#include "window/failure.h"
#include "window/remote.h"

#include <inttypes.h>

/* A first operation after a fence opens its epoch. */
static int check_epoch(struct window *window, int rank)
{
    if (rank == MPI_PROC_NULL || epoch_is_open(window, &window->targets[rank]))
        return MPI_SUCCESS;
    lock_acquire(&window->lock);
    bool fenced = window->fence != FENCE_NONE;
    if (fenced)
        atomic_store_explicit(&window->fence, FENCE_EPOCH, memory_order_relaxed);
    lock_release(&window->lock);
    if (fenced)
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_RMA_SYNC,
                "no access epoch is open on rank %d; open one with MPI_Win_fence, MPI_Win_start, "
                "MPI_Win_lock or MPI_Win_lock_all",
                rank);
}

static int measure(const char *name, int64_t count, const struct datatype *type, int64_t *bytes)
{
    int64_t extent = 0;
    if (count < 0 || __builtin_mul_overflow(count, type->size, bytes) ||
        __builtin_mul_overflow(count, type->extent, &extent) || extent > INT64_MAX / 4 ||
        extent < INT64_MIN / 4)
        return FAIL(MPI_ERR_COUNT, "%s is %" PRId64 ", which no buffer of %s can hold", name, count,
                    datatype_label(type));
    return MPI_SUCCESS;
}

static int check_buffer(const char *name, const struct buffer *elements, int64_t bytes)
{
    if (bytes && !datatype_first_byte(elements->type, elements->address))
        return FAIL(MPI_ERR_BUFFER, "%s is NULL, but %" PRId64 " bytes are to be moved", name,
                    bytes);
    return MPI_SUCCESS;
}

static int check_fit(const char *from, int64_t bytes, const char *to, int64_t room)
{
    if (bytes > room)
        return FAIL(MPI_ERR_TRUNCATE,
                    "the %s has %" PRId64
                    " bytes, but the %s's count and datatype hold only %" PRId64,
                    from, bytes, to, room);
    return MPI_SUCCESS;
}

/* Also sets the action's byte counts. */
static int check_sizes(struct action *action)
{
    int64_t target_bytes = 0;
    int64_t room = 0;
    bool is_get = action->verb == VERB_GET;
    int error = measure("target_count", action->count, action->type, &target_bytes);
    if (!error && action->source.type) {
        error = measure("origin_count", action->source.count, action->source.type,
                        &action->source_bytes);
        error = error ? error : check_buffer("origin_addr", &action->source, action->source_bytes);
        if (!error && action->verb != VERB_COMPARE_AND_SWAP)
            error = check_fit("origin", action->source_bytes, "target", target_bytes);
    }
    if (!error && action->result.type) {
        action->result_bytes = target_bytes;
        error = measure(is_get ? "origin_count" : "result_count", action->result.count,
                        action->result.type, &room);
        error =
            error ? error : check_fit("target", target_bytes, is_get ? "origin" : "result", room);
        error = error ? error
                      : check_buffer(is_get ? "origin_addr" : "result_addr", &action->result,
                                     target_bytes);
    }
    return error;
}

static int check_operation(const struct action *action)
{
    /* With no elements, no operation is applied to the type. */
    bool is_idle = !action->count && !action->op->callback.function;
    int error = is_idle ? MPI_SUCCESS : op_check_accumulate(action->op, action->type);
    if (error || !action->source_bytes)
        return error;
    const struct datatype *basic = action->type->basic;
    const struct datatype *given = action->source.type->basic;
    bool computes = action->op != op_predefined(NUMBER_MPI_REPLACE);
    if (action->source_bytes % basic->size || (computes && given && given->size != basic->size))
        return FAIL(MPI_ERR_TYPE,
                    "origin_datatype is made of %s and target_datatype of %s; an accumulate needs "
                    "the same predefined type in both",
                    given ? datatype_label(given) : "several types", datatype_label(basic));
    return MPI_SUCCESS;
}

/* Also sets the action's offset. A remote target checks a dynamic window for itself. */
static int check_range(struct window *window, int rank, int64_t displacement, struct action *action)
{
    const struct target *target = &window->targets[rank];
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        action->offset = displacement;
        if (!target->direct || regions_hold(window, displacement, action->count, action->type))
            return MPI_SUCCESS;
        return FAIL(MPI_ERR_RMA_RANGE,
                    "target_disp is %#" PRIx64
                    ", which reaches outside the memory that rank %d has "
                    "attached to the window",
                    (uint64_t)displacement, rank);
    }
    if (displacement < 0)
        return FAIL(MPI_ERR_DISP, "target_disp is %" PRId64 "; it must not be negative",
                    displacement);
    struct span span = datatype_span(action->type, action->count);
    int64_t first = 0;
    if (__builtin_mul_overflow(displacement, target->unit, &action->offset) ||
        __builtin_add_overflow(action->offset, span.first, &first) || first < 0 ||
        span.bytes > target->size - first)
        return FAIL(MPI_ERR_RMA_RANGE,
                    "%" PRId64 " bytes at target_disp %" PRId64 " (in units of %" PRId64
                    ") reach outside the %" PRId64 " bytes of rank %d's window",
                    span.bytes, displacement, target->unit, target->size, rank);
    return MPI_SUCCESS;
}

ALWAYS_INLINE void dispatch(struct window *window, int rank, struct action *action,
                            struct request **request)
{
    if (window->targets[rank].direct) {
        apply(&window->targets[rank], action);
        stores_unflushed = true;
        counter_add(&counters.window_direct, 1);
    } else {
        remote_issue(remote_of(window, rank), action, request);
    }
}

static NEVER_INLINE int dispatch_anywhere(struct window *window, int rank, struct action *action,
                                          struct request **request)
{
    struct datatype *twins[ACTION_TWINS] = {0};
    int error = action_make_twins(action, rank == window->rank ? own_target(window) : NULL, twins);
    if (!error)
        dispatch(window, rank, action, request);
    for (int i = 0; i < ACTION_TWINS; i++)
        object_release(twins[i]);
    return error;
}

static int perform(struct window *window, int rank, int64_t displacement, struct action *action,
                   struct request **request)
{
    if (rank != MPI_PROC_NULL && (unsigned)rank >= (unsigned)window->size)
        return window_refuse_rank(window, rank);
    int error = rank == MPI_PROC_NULL ? MPI_SUCCESS : check_sizes(action);
    if (!error && action->verb == VERB_ACCUMULATE)
        error = check_operation(action);
    bool moves_data = action->source_bytes || action->result_bytes;
    if (!error && moves_data)
        error = check_range(window, rank, displacement, action);
    if (error || (error = team_failure(&window->team)) || (error = check_epoch(window, rank)))
        return error;
    progress_breathe();
    if (request)
        *request = &request_born_complete;
    if (moves_data && UNLIKELY(driver_was_found()))
        return dispatch_anywhere(window, rank, action, request);
    if (moves_data)
        dispatch(window, rank, action, request);
    return MPI_SUCCESS;
}

int window_start_put(const void *origin, int64_t origin_count, struct datatype *origin_type,
                     int rank, int64_t displacement, int64_t target_count,
                     struct datatype *target_type, struct window *window, struct request **request)
{
    struct action action = {.verb = VERB_PUT,
                            .source = {(void *)origin, origin_count, origin_type},
                            .count = target_count,
                            .type = target_type};
    return perform(window, rank, displacement, &action, request);
}

int window_start_get(void *origin, int64_t origin_count, struct datatype *origin_type, int rank,
                     int64_t displacement, int64_t target_count, struct datatype *target_type,
                     struct window *window, struct request **request)
{
    struct action action = {.verb = VERB_GET,
                            .result = {origin, origin_count, origin_type},
                            .count = target_count,
                            .type = target_type};
    return perform(window, rank, displacement, &action, request);
}

int window_start_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type,
                            int rank, int64_t displacement, int64_t target_count,
                            struct datatype *target_type, struct op *op, struct window *window,
                            struct request **request)
{
    if (op == op_predefined(NUMBER_MPI_NO_OP))
        return FAIL(MPI_ERR_OP, "op is MPI_NO_OP, which only the calls that fetch a result take");
    struct action action = {.verb = VERB_ACCUMULATE,
                            .op = op,
                            .source = {(void *)origin, origin_count, origin_type},
                            .count = target_count,
                            .type = target_type};
    return perform(window, rank, displacement, &action, request);
}

int window_start_get_accumulate(const void *origin, int64_t origin_count,
                                struct datatype *origin_type, void *result, int64_t result_count,
                                struct datatype *result_type, int rank, int64_t displacement,
                                int64_t target_count, struct datatype *target_type, struct op *op,
                                struct window *window, struct request **request)
{
    struct action action = {.verb = VERB_ACCUMULATE,
                            .op = op,
                            .result = {result, result_count, result_type},
                            .count = target_count,
                            .type = target_type};
    if (op != op_predefined(NUMBER_MPI_NO_OP)) {
        if (!origin_type || !origin_type->committed)
            return FAIL(MPI_ERR_TYPE, "origin_datatype is %s, which only MPI_NO_OP allows",
                        origin_type ? "not committed" : "MPI_DATATYPE_NULL");
        action.source = (struct buffer){(void *)origin, origin_count, origin_type};
    }
    return perform(window, rank, displacement, &action, request);
}

int window_get_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type,
                          void *result, int64_t result_count, struct datatype *result_type,
                          int rank, int64_t displacement, int64_t target_count,
                          struct datatype *target_type, struct op *op, struct window *window)
{
    return window_start_get_accumulate(origin, origin_count, origin_type, result, result_count,
                                       result_type, rank, displacement, target_count, target_type,
                                       op, window, NULL);
}

int window_fetch_and_op_slowly(const void *origin, void *result, struct datatype *type, int rank,
                               int64_t displacement, struct op *op, struct window *window)
{
    if (type->basic != type && type->element == ELEMENT_NONE)
        return FAIL(MPI_ERR_TYPE, "datatype is derived; use MPI_Get_accumulate for that");
    return window_get_accumulate(origin, 1, type, result, 1, type, rank, displacement, 1, type, op,
                                 window);
}

int window_compare_and_swap(const void *origin, const void *compare, void *result,
                            struct datatype *type, int rank, int64_t displacement,
                            struct window *window)
{
    bool is_character = type->basic == type && type->size == 1;
    if ((type->element < ELEMENT_INT8 || type->element > ELEMENT_LOGICAL128) && !is_character)
        return FAIL(MPI_ERR_TYPE,
                    "datatype is %s; it must be a predefined integer, logical or byte",
                    datatype_label(type));
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (!origin || !compare || !result)
        return FAIL(MPI_ERR_BUFFER, "%s is NULL",
                    origin ? (compare ? "result_addr" : "compare_addr") : "origin_addr");
    if (!driver_was_found() &&
        updated_directly(window, rank, displacement, NULL, type, origin, compare, result))
        return MPI_SUCCESS;
    char values[2 * LARGEST_COMPARED];
    copy_anywhere(values, origin, type->size);
    copy_anywhere(values + type->size, compare, type->size);
    struct action action = {.verb = VERB_COMPARE_AND_SWAP,
                            .source = {values, 2, type},
                            .result = {result, 1, type},
                            .count = 1,
                            .type = type};
    return perform(window, rank, displacement, &action, NULL);
}
