#include "collective/queue.h"

#include "base/counters.h"
#include "collective/board.h"
#include "collective/kept.h"
#include "collective/plan.h"
#include "message/pooled.h"
#include "progress/endpoint.h"

/* A longer block goes as a message, which its receiver can fetch while the sender computes. */
enum { LONGEST_UNATTENDED_BLOCK = 64 << 10 };

/* It is in its queue while it opens the board, waits for its turn or runs there. After that it may
 * have messages to see to their end. */
struct queued_call {
    struct request request;
    struct board_queue *queue;
    struct team *team;
    struct link link;
    bool is_queued, has_begun, is_hindrance;
    int tag;
    float_modes modes;        /* of the call that started it */
    struct board *opening;    /* or NULL */
    struct request *messages; /* under way, or NULL */
    struct request *fallback; /* of a persistent one: the whole call as messages */
    struct kept_operation kept;
};

struct persistent_call {
    struct queued_call call;
    struct board_queue queue;
};

static struct pool pool;
static struct list busy_queues; /* under the polling lock */

static bool suits_nonblocking(const struct subgroup *group, const struct operation *operation)
{
    return (operation->kind != OPERATION_BCAST && operation->kind != OPERATION_ALLGATHER) ||
           operation_longest_block(operation, group) <= LONGEST_UNATTENDED_BLOCK;
}

static bool takes(const struct board *board, const struct operation *operation)
{
    return board && board_takes(board, operation) && suits_nonblocking(&board->group, operation);
}

/* Acquire: pairs with the release in end_opening(). */
static bool is_opening(const struct board_queue *queue)
{
    return atomic_load_explicit(&queue->is_opening, memory_order_acquire);
}

/* Acquire: pairs with the release in leave_queue(). */
static bool is_busy(const struct board_queue *queue)
{
    return atomic_load_explicit(&queue->is_busy, memory_order_acquire);
}

bool queue_wants(const struct board_queue *queue, const struct operation *operation)
{
    return is_opening(queue) || takes(queue->board, operation);
}

static struct queued_call *first_in(const struct board_queue *queue)
{
    return CONTAINER_OF(queue->waiting.first, struct queued_call, link);
}

static void note_error(struct queued_call *call, int error)
{
    if (!call->request.status.error)
        call->request.status.error = error;
}

static int finish_messages(struct queued_call *call)
{
    int error = request_finish(&call->messages, NULL);
    call->messages = NULL;
    if (error)
        object_release(request_take_failed_owner());
    return error;
}

static void end_after_messages(struct request *messages, void *context)
{
    struct queued_call *call = context;
    if (messages)
        note_error(call, finish_messages(call));
    request_complete(&call->request);
}

static void end_call(struct queued_call *call)
{
    if (!call->messages || !request_watch(call->messages, end_after_messages, call))
        end_after_messages(call->messages, call);
}

static struct schedule *new_schedule(const struct queued_call *call)
{
    return schedule_create(call->tag, false, call->team->owner);
}

static void start_as_messages(struct queued_call *call)
{
    const struct operation *operation = &call->kept.operation;
    float_modes before = float_modes_exchange(call->modes);
    if (call->fallback) {
        request_start(call->messages = call->fallback);
    } else {
        struct subgroup all = subgroup_of(call->team);
        struct schedule *schedule = new_schedule(call);
        schedule->op = operation_reduces(operation) ? operation->op : NULL;
        counter_add(&counters.collectives_scheduled, 1);
        plan_flat(schedule, &all, operation);
        note_error(call, schedule_submit(schedule, &call->messages));
    }
    float_modes_exchange(before);
}

static void follow_board(struct queued_call *call, int error)
{
    const struct board *board = call->queue->board;
    counter_add(&counters.collectives_shared, 1);
    note_error(call, error);
    if (!board->has_leftovers)
        return;
    struct schedule *schedule = new_schedule(call);
    board_plan_leftovers(schedule, board, &call->kept.operation);
    note_error(call, schedule_submit(schedule, &call->messages));
}

static void end_opening(struct queued_call *call)
{
    int error = call->messages ? finish_messages(call) : call->request.status.error;
    note_error(call, error);
    call->queue->board = board_confirm(call->opening, error);
    call->opening = NULL;
    atomic_store_explicit(&call->queue->is_opening, false, memory_order_release);
}

static bool may_run_here(const struct queued_call *call)
{
    const struct operation *operation = &call->kept.operation;
    return !operation_reduces(operation) || may_reduce_here(operation->op, call->modes);
}

static const struct poller poller;

/* The queue may be gone once its call has ended. */
static void leave_queue(struct queued_call *call)
{
    struct board_queue *queue = call->queue;
    call->is_queued = false;
    list_remove(&queue->waiting, &call->link);
    queue->length--;
    queue->hindrances -= call->is_hindrance;
    if (!queue->waiting.first) {
        list_remove(&busy_queues, &queue->link);
        atomic_store_explicit(&queue->is_busy, false, memory_order_release);
    }
    if (!busy_queues.first)
        endpoint.collectives = NULL;
    end_call(call);
}

/* Says whether the first call of a queue got any further. */
static bool advance_first(struct queued_call *call)
{
    if (call->opening && call->messages && !request_is_complete(call->messages))
        return false;
    if (call->opening)
        end_opening(call);
    if (UNLIKELY(team_failure(call->team))) {
        note_error(call, team_failure(call->team));
        leave_queue(call);
        return true;
    }
    struct board *board = call->queue->board;
    if (!call->has_begun && !takes(board, &call->kept.operation)) {
        start_as_messages(call);
        leave_queue(call);
        return true;
    }
    if (!may_run_here(call) || (call->has_begun && !board_is_worth_repeating(board)))
        return false;
    struct sign awaited = board->awaited;
    float_modes before = float_modes_exchange(call->modes);
    int error = board_run(board, &call->kept.operation, false);
    float_modes_exchange(before);
    call->has_begun = true;
    if (error == BOARD_PENDING)
        return board->awaited.word != awaited.word || board->awaited.stamp != awaited.stamp;
    follow_board(call, error);
    leave_queue(call);
    return true;
}

static bool poll_queues(void)
{
    bool worked = false;
    for (struct link *link = busy_queues.first, *next; link; link = next) {
        next = link->next;
        struct board_queue *queue = CONTAINER_OF(link, struct board_queue, link);
        for (int calls = queue->length; calls && advance_first(first_in(queue)); calls--)
            worked = true;
    }
    return worked;
}

static bool prepare_to_sleep(struct sleep_plan *plan)
{
    (void)plan;
    bool is_idle = true;
    LIST_FOR_EACH (link, &busy_queues) {
        const struct queued_call *call = first_in(CONTAINER_OF(link, struct board_queue, link));
        if (call->opening)
            is_idle &= call->messages && !request_is_complete(call->messages);
        else if (may_run_here(call))
            is_idle &= call->has_begun && board_prepare_to_sleep(call->queue->board);
    }
    return is_idle;
}

static const struct poller poller = {.poll = poll_queues, .prepare_to_sleep = prepare_to_sleep};

static void join_queue(struct queued_call *call)
{
    struct board_queue *queue = call->queue;
    const struct operation *operation = &call->kept.operation;
    progress_hold();
    call->is_queued = true;
    call->is_hindrance =
        !takes(queue->board, operation) || !board_may_post_early(queue->board, operation);
    queue->hindrances += call->is_hindrance;
    if (queue->length && !queue->hindrances)
        board_post_early(queue->board, operation, queue->length);
    queue->length++;
    if (!queue->waiting.first)
        list_append(&busy_queues, &queue->link);
    list_append(&queue->waiting, &call->link);
    atomic_store_explicit(&queue->is_busy, true, memory_order_relaxed);
    endpoint.collectives = &poller;
    progress_release();
    if (locks_have_company())
        progress_wake(); /* a sleeper has not asked this board to wake it */
}

static struct need need_of_call(const struct request *request)
{
    const struct queued_call *call = (const struct queued_call *)request;
    if (call->is_queued)
        call = first_in(call->queue);
    if (call->messages)
        return request_need(call->messages);
    return call->has_begun ? board_need(call->queue->board) : need_of(NEED_UNKNOWN, NULL, 0, 0);
}

/* `outcome` is from a first try on the board, if it `has_begun`. */
static void launch(struct queued_call *call, bool opens, bool has_begun, int outcome)
{
    call->modes = float_modes_now();
    call->has_begun = has_begun;
    if (opens) {
        struct subgroup all = subgroup_of(call->team);
        struct schedule *schedule = new_schedule(call);
        call->opening = board_plan_opening(schedule, &all, call->fallback);
        atomic_store_explicit(&call->queue->is_opening, true, memory_order_relaxed);
        note_error(call, schedule_submit(schedule, &call->messages));
    }
    if (!has_begun || outcome == BOARD_PENDING) {
        join_queue(call);
        return;
    }
    follow_board(call, outcome);
    end_call(call);
}

static int free_call(struct request *request)
{
    kept_release(&((struct queued_call *)request)->kept);
    pooled_request_free(request, sizeof(struct queued_call), datatype_predefined(NUMBER_MPI_BYTE));
    return MPI_SUCCESS;
}

/* The others can use the post while this member makes its request. */
struct request *queue_start(struct board_queue *queue, struct team *team,
                            const struct operation *operation, int tag, bool opens)
{
    static const struct request_kind kind = {
        .free = free_call, .need = need_of_call, .must_finish = true};
    bool begins = !opens && !is_busy(queue) && takes(queue->board, operation);
    int outcome = begins ? board_run(queue->board, operation, false) : BOARD_PENDING;
    if (!outcome && !queue->board->has_leftovers) {
        counter_add(&counters.collectives_shared, 1);
        progress_breathe();
        return &request_born_complete;
    }
    struct queued_call *call = pool_take(&pool, sizeof *call);
    pooled_request_init(&call->request, &kind, team, datatype_predefined(NUMBER_MPI_BYTE));
    status_set(&call->request.status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    call->queue = queue;
    call->team = team;
    call->tag = tag;
    kept_copy(&call->kept, operation, team->rank, team->map.size);
    launch(call, opens, begins, outcome);
    return &call->request;
}

static int start_persistent(struct request *request)
{
    struct queued_call *call = (struct queued_call *)request;
    const struct operation *operation = &call->kept.operation;
    bool opens = board_is_due(&call->queue->calls);
    request->status.error = MPI_SUCCESS;
    if (opens) {
        launch(call, true, false, BOARD_PENDING);
    } else if (takes(call->queue->board, operation)) {
        launch(call, false, true, board_run(call->queue->board, operation, false));
    } else {
        call->modes = float_modes_now();
        start_as_messages(call);
        end_call(call);
    }
    return MPI_SUCCESS;
}

static int free_persistent(struct request *request)
{
    struct queued_call *call = (struct queued_call *)request;
    if (call->queue->board)
        board_close(call->queue->board);
    call->fallback->kind->free(call->fallback);
    kept_release(&call->kept);
    return request_destroy(request);
}

struct request *queue_prepare(struct team *team, const struct operation *operation, int tag,
                              struct request *messages)
{
    static const struct request_kind kind = {.free = free_persistent,
                                             .start = start_persistent,
                                             .need = need_of_call,
                                             .must_finish = true};
    struct subgroup all = subgroup_of(team);
    if (!board_would_take(&all, operation) || !suits_nonblocking(&all, operation))
        return messages;
    struct persistent_call *persistent = request_create(sizeof *persistent, &kind, team->owner);
    struct queued_call *call = &persistent->call;
    call->queue = &persistent->queue;
    call->team = team;
    call->tag = tag;
    call->fallback = messages;
    kept_copy(&call->kept, operation, team->rank, team->map.size);
    return &call->request;
}

void queues_close(void)
{
    pool_clear(&pool);
}
