#include "collective/schedule.h"

#include "base/allocate.h"
#include "base/float_modes.h"
#include "base/report.h"
#include "collective/board.h"
#include "device/twin.h"
#include "message/failure.h"

#include <inttypes.h>
#include <stdlib.h>

struct scratch_block {
    struct scratch_block *next;
    int64_t capacity;
    _Alignas(max_align_t) char bytes[];
};

/* malloc() gives large blocks back to the kernel, and faulting them in again would cost several
 * times what the collective does. So the latest few are kept. */
enum { SPARES = 4, LEAST_SPARE_BYTES = 32 << 10, MOST_SPARE_BYTES = 16 << 20 };

static struct {
    struct lock lock;
    struct scratch_block *blocks[SPARES]; /* the latest first; NULL after the last */
} spares;

static struct scratch_block *take_scratch(int64_t bytes)
{
    struct scratch_block *scratch = NULL;
    if (bytes >= LEAST_SPARE_BYTES) {
        lock_acquire(&spares.lock);
        for (int i = 0; i < SPARES; i++) {
            struct scratch_block *spare = spares.blocks[i];
            if (!scratch && spare && spare->capacity >= bytes && spare->capacity / 2 < bytes)
                scratch = spare;
            if (scratch)
                spares.blocks[i] = i + 1 < SPARES ? spares.blocks[i + 1] : NULL;
        }
        lock_release(&spares.lock);
    }
    if (!scratch && (scratch = malloc(sizeof *scratch + (size_t)bytes)))
        scratch->capacity = bytes;
    return scratch;
}

static void give_back_scratch(struct scratch_block *scratch)
{
    if (scratch->capacity >= LEAST_SPARE_BYTES && scratch->capacity <= MOST_SPARE_BYTES) {
        lock_acquire(&spares.lock);
        for (int i = 0; i < SPARES && scratch; i++) {
            struct scratch_block *older = spares.blocks[i];
            spares.blocks[i] = scratch;
            scratch = older;
        }
        lock_release(&spares.lock);
    }
    free(scratch);
}

void schedules_close(void)
{
    lock_acquire(&spares.lock);
    for (int i = 0; i < SPARES; i++) {
        free(spares.blocks[i]);
        spares.blocks[i] = NULL;
    }
    lock_release(&spares.lock);
}

void schedule_open(struct schedule *schedule, int tag, bool blocking)
{
    memset(schedule, 0, offsetof(struct schedule, own_steps));
    schedule->steps = schedule->own_steps;
    schedule->capacity = SCHEDULE_OWN_STEPS;
    schedule->tag = tag;
    schedule->blocking = blocking;
}

void schedule_close(struct schedule *schedule)
{
    if (schedule->steps != schedule->own_steps)
        free(schedule->steps);
    while (schedule->scratch) {
        struct scratch_block *scratch = schedule->scratch;
        schedule->scratch = scratch->next;
        give_back_scratch(scratch);
    }
}

static NEVER_INLINE void grow(struct schedule *schedule)
{
    bool own = schedule->steps == schedule->own_steps;
    schedule->capacity *= 2;
    schedule->steps =
        reallocate(own ? NULL : schedule->steps, (size_t)schedule->capacity, sizeof(struct step));
    if (own)
        memcpy(schedule->steps, schedule->own_steps, sizeof schedule->own_steps);
}

static struct step *add(struct schedule *schedule, enum step_kind kind)
{
    if (UNLIKELY(schedule->count == schedule->capacity))
        grow(schedule);
    struct step *step = &schedule->steps[schedule->count++];
    step->kind = kind;
    return step;
}

static void add_message(struct schedule *schedule, enum step_kind kind,
                        const struct subgroup *group, int member, struct buffer data)
{
    if (group->interleaved)
        member = tree_interleave(0, group->size, member);
    struct step *step = add(schedule, kind);
    step->rank = rank_map_index(&group->ranks, member);
    step->data = data;
    step->team = group->team;
}

void schedule_send(struct schedule *schedule, const struct subgroup *group, int to,
                   struct buffer data)
{
    add_message(schedule, STEP_SEND, group, to, data);
}

void schedule_receive(struct schedule *schedule, const struct subgroup *group, int from,
                      struct buffer data)
{
    add_message(schedule, STEP_RECEIVE, group, from, data);
}

void schedule_fence(struct schedule *schedule)
{
    if (schedule->count && schedule->steps[schedule->count - 1].kind != STEP_FENCE)
        add(schedule, STEP_FENCE);
}

void schedule_copy(struct schedule *schedule, struct buffer to, struct buffer from)
{
    if (!from.count || (to.address == from.address && to.type == from.type))
        return;
    struct step *step = add(schedule, STEP_COPY);
    step->data = to;
    step->source = from;
}

void schedule_copy_runs(struct schedule *schedule, struct runs runs)
{
    if (runs.count && runs.bytes)
        add(schedule, STEP_COPY_RUNS)->runs = runs;
}

void schedule_combine(struct schedule *schedule, struct buffer out, struct buffer left,
                      struct buffer right)
{
    if (!out.count)
        return;
    struct step *step = add(schedule, STEP_COMBINE);
    step->data = out;
    step->left = left.address;
    step->right = right.address;
}

void schedule_board(struct schedule *schedule, const struct operation *operation)
{
    struct operation *copy = schedule_bytes(schedule, sizeof *copy).address;
    if (!copy)
        return;
    *copy = *operation;
    add(schedule, STEP_BOARD)->operation = copy;
}

void schedule_sequel(struct schedule *schedule, sequel_planner *planner, const void *context,
                     struct datatype *type)
{
    schedule_fence(schedule);
    struct step *step = add(schedule, STEP_SEQUEL);
    step->data.type = type;
    step->planner = planner;
    step->context = context;
}

struct buffer schedule_bytes(struct schedule *schedule, int64_t bytes)
{
    if (bytes <= SCHEDULE_OWN_SCRATCH - schedule->own_scratch_used) {
        char *memory = schedule->own_scratch + schedule->own_scratch_used;
        schedule->own_scratch_used += (int64_t)round_up((size_t)bytes, _Alignof(max_align_t));
        return buffer_of_bytes(memory, bytes);
    }
    struct scratch_block *scratch = take_scratch(bytes);
    if (!scratch) {
        schedule->error =
            FAIL(MPI_ERR_NO_MEM,
                 "there is no room for a temporary buffer of %" PRId64 " bytes; pass less at once",
                 bytes);
        return buffer_of_bytes(NULL, bytes);
    }
    scratch->next = schedule->scratch;
    schedule->scratch = scratch;
    return buffer_of_bytes(scratch->bytes, bytes);
}

struct buffer schedule_elements(struct schedule *schedule, struct datatype *type, int64_t first,
                                int64_t end)
{
    struct span span = datatype_span(type, end - first);
    int64_t start = span.first + first * type->extent;
    /* The vector's origin is aligned, and a user's function may write the last element's padding.
     */
    int64_t lead = start & (int64_t)(_Alignof(max_align_t) - 1);
    int64_t padding = span.bytes ? larger(0, type->extent - type->true_extent) : 0;
    int64_t bytes = lead + span.bytes + padding;
    void *memory = UNLIKELY(type->original) ? twin_scratch(type, bytes) : NULL;
    if (!memory)
        memory = schedule_bytes(schedule, bytes).address;
    return (struct buffer){displace(memory, lead - start), end, type};
}

int buffer_truncated(int64_t room)
{
    return FAIL(MPI_ERR_TRUNCATE,
                "a rank sent more than the %" PRId64 " bytes that this one expects of it; the "
                "counts and datatypes of all ranks must describe the same amount of data",
                room);
}

int buffer_copy(struct buffer to, struct buffer from)
{
    int64_t bytes = buffer_bytes(from), room = buffer_bytes(to);
    if (bytes && room && (to.address != from.address || to.type != from.type))
        datatype_copy(to.type, to.address, from.type, from.address, smaller(bytes, room));
    return bytes > room ? buffer_truncated(room) : MPI_SUCCESS;
}

static void copy_runs(struct runs runs)
{
    for (int64_t i = 0; i < runs.count; i++)
        memcpy(runs.to + i * runs.to_stride, runs.from + i * runs.from_stride, (size_t)runs.bytes);
}

/* Planning may move the steps. If it fails, none of the new ones runs. */
static int plan_sequel(struct schedule *schedule, struct step sequel)
{
    int earlier_error = schedule->error;
    schedule->error = MPI_SUCCESS;
    sequel.planner(schedule, sequel.context);
    int error = schedule->error;
    if (error)
        schedule->count = schedule->next + 1;
    else
        schedule->steps[schedule->next].planner = NULL;
    schedule->error = earlier_error;
    return error;
}

static int start_step(struct schedule *schedule, struct step *step)
{
    struct buffer *data = &step->data;
    switch (step->kind) {
    case STEP_SEND:
        if (!schedule->blocking)
            return message_start_send(data->address, data->count, data->type, step->rank,
                                      schedule->tag, step->team, &step->request);
        step->request = message_start_attended_send(data->address, data->count, data->type,
                                                    step->rank, schedule->tag, step->team);
        break;
    case STEP_RECEIVE:
        return message_start_receive(data->address, data->count, data->type, step->rank,
                                     schedule->tag, step->team, &step->request);
    case STEP_COPY:
        return buffer_copy(*data, step->source);
    case STEP_COPY_RUNS:
        copy_runs(step->runs);
        break;
    case STEP_COMBINE:
        op_apply(schedule->op, data->type, step->left, step->right, data->address, data->count);
        break;
    case STEP_BOARD:
        return board_run(schedule->board, step->operation, true);
    case STEP_SEQUEL:
        return step->planner ? plan_sequel(schedule, *step) : MPI_SUCCESS;
    case STEP_FENCE:
        break;
    }
    return MPI_SUCCESS;
}

static void note_error(struct schedule *schedule, int error)
{
    if (!schedule->error || error_is_failure(error))
        schedule->error = error;
}

/* Finishes the started messages in order, and returns the first that is still pending, or NULL. */
static struct request *finish_messages(struct schedule *schedule)
{
    for (; schedule->oldest < schedule->next; schedule->oldest++) {
        struct step *step = &schedule->steps[schedule->oldest];
        if (step->kind != STEP_SEND && step->kind != STEP_RECEIVE)
            continue;
        if (!request_is_complete(step->request))
            return step->request;
        int error = request_finish(&step->request, NULL);
        if (UNLIKELY(error)) {
            object_release(request_take_failed_owner());
            note_error(schedule, error == MPI_ERR_TRUNCATE
                                     ? buffer_truncated(buffer_bytes(step->data))
                                     : error);
        }
    }
    return NULL;
}

static COLD struct request *skip_the_rest(struct schedule *schedule)
{
    schedule->oldest = schedule->next = schedule->count;
    return NULL;
}

/* A member that does not yet know of the failure would take this call's messages for those that an
 * earlier one left out. */
static COLD void skip_if_failed(struct schedule *schedule)
{
    for (const struct step *step = schedule->steps; step < schedule->steps + schedule->count;
         step++) {
        if (step->kind != STEP_SEND && step->kind != STEP_RECEIVE)
            continue;
        if ((schedule->error = team_failure(step->team)))
            skip_the_rest(schedule);
        return;
    }
}

/* Goes as far as it can without waiting. Returns the request that holds it up; NULL at the end, or
 * at a reduction unless it `may_combine`. */
static struct request *advance(struct schedule *schedule, bool may_combine)
{
    for (; schedule->next < schedule->count; schedule->next++) {
        struct step *step = &schedule->steps[schedule->next];
        if (step->kind == STEP_COMBINE && !may_combine)
            return NULL;
        struct request *pending = step->kind == STEP_FENCE ? finish_messages(schedule) : NULL;
        if (pending)
            return pending;
        /* What follows would hand on data that never came. */
        if (step->kind == STEP_FENCE && UNLIKELY(error_is_failure(schedule->error)))
            return skip_the_rest(schedule);
        note_error(schedule, start_step(schedule, step));
    }
    return finish_messages(schedule);
}

int schedule_run(struct schedule *schedule)
{
    if (schedule->error)
        return schedule->error;
    if (UNLIKELY(failures_exist()))
        skip_if_failed(schedule);
    for (struct request *pending; (pending = advance(schedule, true));) {
        int error = request_await(pending);
        if (UNLIKELY(error))
            return error;
    }
    return schedule->error;
}

struct scheduled_request {
    struct request request;
    struct schedule schedule;
    float_modes modes; /* of the call that started it */
    struct deferred resumption;
};

static struct request *advance_as_started(struct scheduled_request *scheduled)
{
    if (!scheduled->schedule.op)
        return advance(&scheduled->schedule, true);
    float_modes before = float_modes_exchange(scheduled->modes);
    struct request *pending =
        advance(&scheduled->schedule, may_reduce_here(scheduled->schedule.op, scheduled->modes));
    float_modes_exchange(before);
    return pending;
}

static void resume(struct request *finished, void *context)
{
    (void)finished;
    struct scheduled_request *scheduled = context;
    for (struct request *pending; (pending = advance_as_started(scheduled));)
        if (request_watch(pending, resume, scheduled))
            return;
    if (scheduled->schedule.next < scheduled->schedule.count) {
        progress_defer_to_program(&scheduled->resumption);
        return;
    }
    scheduled->request.status.error = scheduled->schedule.error;
    request_complete(&scheduled->request);
}

static void resume_in_program(struct deferred *deferred)
{
    resume(NULL, CONTAINER_OF(deferred, struct scheduled_request, resumption));
}

static int start_request(struct request *request)
{
    struct scheduled_request *scheduled = (struct scheduled_request *)request;
    scheduled->schedule.next = scheduled->schedule.oldest = 0;
    scheduled->schedule.error = MPI_SUCCESS;
    if (UNLIKELY(failures_exist()))
        skip_if_failed(&scheduled->schedule);
    scheduled->modes = float_modes_now();
    scheduled->resumption.run = resume_in_program;
    resume(NULL, scheduled);
    return MPI_SUCCESS;
}

/* The program may free its datatypes and its operation while a request needs them. */
static void visit_objects(struct schedule *schedule, void (*visit)(void *object))
{
    if (schedule->op)
        visit(schedule->op);
    for (struct step *step = schedule->steps; step < schedule->steps + schedule->count; step++) {
        if (step->kind != STEP_FENCE && step->kind != STEP_COPY_RUNS)
            visit(step->data.type);
        if (step->kind == STEP_COPY)
            visit(step->source.type);
        if (step->kind == STEP_SEQUEL)
            break;
    }
}

static void retain(void *object)
{
    object_retain(object);
}

static void release(void *object)
{
    object_release(object);
}

static int free_request(struct request *request)
{
    struct schedule *schedule = &((struct scheduled_request *)request)->schedule;
    visit_objects(schedule, release);
    schedule_close(schedule);
    return request_destroy(request);
}

static struct need need_of_step(const struct request *request)
{
    const struct schedule *schedule = &((const struct scheduled_request *)request)->schedule;
    return schedule->oldest < schedule->next
               ? request_need(schedule->steps[schedule->oldest].request)
               : need_of(NEED_UNKNOWN, NULL, 0, 0);
}

static const struct request_kind nonblocking_kind = {
    .free = free_request, .need = need_of_step, .must_finish = true};
static const struct request_kind persistent_kind = {
    .free = free_request, .start = start_request, .need = need_of_step, .must_finish = true};

struct schedule *schedule_create(int tag, bool persistent, struct object *owner)
{
    struct scheduled_request *scheduled =
        request_create(sizeof *scheduled, persistent ? &persistent_kind : &nonblocking_kind, owner);
    schedule_open(&scheduled->schedule, tag, false);
    return &scheduled->schedule;
}

int schedule_submit(struct schedule *schedule, struct request **request)
{
    struct request *made = &CONTAINER_OF(schedule, struct scheduled_request, schedule)->request;
    int error = schedule->error;
    visit_objects(schedule, retain);
    if (error) {
        free_request(made);
        return error;
    }
    *request = made;
    return made->kind->start ? MPI_SUCCESS : start_request(made);
}
