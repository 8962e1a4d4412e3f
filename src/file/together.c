/* Collective access in two phases. The file is cut into chunks, which are dealt in turn to the
 * ranks that gather. In each round every gatherer takes one chunk: the ranks tell it which runs of
 * the chunk they want, the data moves between them, and it alone touches the file.
 *
 * The work is a chain of steps, each of which sets up one collective operation and names the next
 * step. The blocking and the nonblocking form differ only in how they run that operation. */
#include "base/allocate.h"
#include "collective/operation.h"
#include "file/chunk.h"

#include <stdlib.h>

enum {
    RUNS_AT_ONCE = 256,
    SAMPLED_RUNS = 16,
    LONG_RUN = 32 << 10, /* from here on a system call for each run costs less than gathering */
};

#define NOWHERE INT64_MAX

/* Every rank learns the greatest of each. */
struct agreed_access {
    int64_t fragmented, unfit;
    int64_t negated_start; /* of the offset in the file */
    int64_t chunk_bytes, gatherers;
};

/* What one rank tells another at the start of a round. */
struct round_notice {
    int64_t combs, bytes;
    int64_t resume; /* the offset of the sender's first byte after this round, or NOWHERE */
};

/* Memory with a slice for each rank. */
struct slices {
    char *memory;
    int64_t capacity;
    int64_t *sizes, *offsets;
    struct spread spread;
};

struct two_phase {
    struct request request; /* of the nonblocking form */
    struct file_task task;
    struct comm *comm;
    void (*step)(struct two_phase *exchange); /* NULL at the end */
    struct operation operation;               /* to be run before that step */

    struct agreed_access terms;
    int64_t done, round_bytes; /* of the task's bytes */
    int64_t resume;            /* where in the file the next round starts */
    int64_t worst_failure;
    struct round_notice *told, *heard;
    struct slices own_combs, own_data, gathered_combs, gathered_data;
    struct chunk chunk;
};

static void reserve(struct slices *slices, int64_t bytes)
{
    if (bytes <= slices->capacity)
        return;
    slices->capacity = larger(bytes, 2 * slices->capacity);
    slices->memory = reallocate(slices->memory, (size_t)slices->capacity, 1);
}

static struct blocks blocks_of(struct slices *slices, const char *memory)
{
    slices->spread = (struct spread){{slices->sizes, true}, {slices->offsets, true}, NULL};
    return (struct blocks){buffer_of_bytes(memory, 0), &slices->spread};
}

static void then_swap(struct two_phase *exchange, struct blocks send, struct blocks receive,
                      void (*step)(struct two_phase *))
{
    exchange->operation = (struct operation){OPERATION_ALLTOALL, .irregular = send.spread,
                                             .send = send, .receive = receive};
    exchange->step = step;
}

static void then_find_greatest(struct two_phase *exchange, void *values, size_t bytes,
                               void (*step)(struct two_phase *))
{
    struct buffer data = {values, (int64_t)(bytes / sizeof(int64_t)),
                          datatype_predefined(NUMBER_MPI_INT64_T)};
    exchange->operation =
        (struct operation){OPERATION_ALLREDUCE, .send.data = data, .receive.data = data,
                           .op = op_predefined(NUMBER_MPI_MAX)};
    exchange->step = step;
}

/* Gatherers are spread over the ranks, and so over the hosts. */
static int gatherer_of(const struct two_phase *exchange, int64_t chunk)
{
    int64_t gatherers = exchange->terms.gatherers;
    return (int)(chunk % gatherers * exchange->comm->members.size / gatherers);
}

/* Adds a run to the list of `count` combs that ends at `next`. Says whether it took a new one. */
static bool comb_in(struct comb *next, int64_t count, int32_t first, int32_t bytes)
{
    if (count > 0 && next[-1].bytes == bytes) {
        struct comb *last = next - 1;
        if (last->count == 1)
            last->stride = first - last->first;
        if (first == last->first + (int64_t)last->count * last->stride) {
            last->count++;
            return false;
        }
    }
    *next = (struct comb){first, bytes, 0, 1};
    return true;
}

/* Describes this rank's runs in a chunk, after the `earlier` combs of the round. */
static struct round_notice list_combs(struct two_phase *exchange, struct span chunk,
                                      int64_t earlier)
{
    const struct file_task *task = &exchange->task;
    const struct view *view = &task->view;
    int64_t done = exchange->done + exchange->round_bytes, position = task->position + done;
    int64_t bytes = view_bytes_before(view, position, smaller(task->bytes - done, chunk.bytes),
                                      chunk.first + chunk.bytes);
    struct round_notice notice = {0};
    struct span runs[RUNS_AT_ONCE];
    while (notice.bytes < bytes) {
        int count =
            view_runs(view, position + notice.bytes, bytes - notice.bytes, runs, RUNS_AT_ONCE);
        reserve(&exchange->own_combs,
                (earlier + notice.combs + count) * (int64_t)sizeof(struct comb));
        struct comb *combs = (struct comb *)exchange->own_combs.memory + earlier;
        for (int i = 0; i < count; i++) {
            notice.combs += comb_in(combs + notice.combs, notice.combs,
                                    (int32_t)(runs[i].first - chunk.first), (int32_t)runs[i].bytes);
            notice.bytes += runs[i].bytes;
        }
    }
    return notice;
}

static int64_t offset_after(const struct file_task *task, int64_t done)
{
    return done < task->bytes ? view_locate(&task->view, task->position + done) : NOWHERE;
}

static void send_combs(struct two_phase *exchange);
static void move_data(struct two_phase *exchange);
static void end_round(struct two_phase *exchange);

static void begin_round(struct two_phase *exchange)
{
    int64_t chunk_bytes = exchange->terms.chunk_bytes, first = exchange->resume / chunk_bytes;
    int64_t end = smaller(first + exchange->terms.gatherers, INT64_MAX / chunk_bytes), combs = 0;
    exchange->round_bytes = 0;
    memset(exchange->told, 0, (size_t)exchange->comm->members.size * sizeof(struct round_notice));
    for (int64_t chunk = first; chunk < end; chunk++) {
        int rank = gatherer_of(exchange, chunk);
        if (rank == exchange->comm->team.rank)
            exchange->chunk.offset = chunk * chunk_bytes;
        exchange->told[rank] =
            list_combs(exchange, (struct span){chunk * chunk_bytes, chunk_bytes}, combs);
        exchange->own_combs.offsets[rank] = combs * (int64_t)sizeof(struct comb);
        exchange->own_data.offsets[rank] = exchange->round_bytes;
        combs += exchange->told[rank].combs;
        exchange->round_bytes += exchange->told[rank].bytes;
    }
    int64_t resume = offset_after(&exchange->task, exchange->done + exchange->round_bytes);
    for (int rank = 0; rank < exchange->comm->members.size; rank++) {
        exchange->told[rank].resume = resume;
        exchange->own_combs.sizes[rank] = exchange->told[rank].combs * (int64_t)sizeof(struct comb);
        exchange->own_data.sizes[rank] = exchange->told[rank].bytes;
    }
    then_swap(exchange,
              (struct blocks){buffer_of_bytes(exchange->told, sizeof(struct round_notice)), NULL},
              (struct blocks){buffer_of_bytes(exchange->heard, sizeof(struct round_notice)), NULL},
              send_combs);
}

static void send_combs(struct two_phase *exchange)
{
    struct slices *combs = &exchange->gathered_combs, *data = &exchange->gathered_data;
    int64_t comb_bytes = 0, data_bytes = 0;
    exchange->resume = NOWHERE;
    for (int rank = 0; rank < exchange->comm->members.size; rank++) {
        struct round_notice notice = exchange->heard[rank];
        combs->offsets[rank] = comb_bytes;
        comb_bytes += combs->sizes[rank] = notice.combs * (int64_t)sizeof(struct comb);
        data->offsets[rank] = data_bytes;
        data_bytes += data->sizes[rank] = notice.bytes;
        exchange->resume = smaller(exchange->resume, notice.resume);
    }
    reserve(combs, comb_bytes);
    reserve(data, data_bytes);
    exchange->chunk.combs = (struct comb *)combs->memory;
    exchange->chunk.comb_count = comb_bytes / (int64_t)sizeof(struct comb);
    exchange->chunk.packed = data->memory;
    then_swap(exchange, blocks_of(&exchange->own_combs, exchange->own_combs.memory),
              blocks_of(combs, combs->memory), move_data);
}

/* Where this round's own bytes are, or will be, end to end. */
static char *stage(struct two_phase *exchange)
{
    const struct file_task *task = &exchange->task;
    if (task->type->contiguous)
        return displace(datatype_first_byte(task->type, task->buffer), exchange->done);
    reserve(&exchange->own_data, exchange->round_bytes);
    if (task->writing)
        datatype_pack(task->type, task->buffer, exchange->done, exchange->own_data.memory,
                      exchange->round_bytes);
    return exchange->own_data.memory;
}

static void move_data(struct two_phase *exchange)
{
    struct file_task *task = &exchange->task;
    struct blocks own = blocks_of(&exchange->own_data, stage(exchange));
    struct blocks gathered = blocks_of(&exchange->gathered_data, exchange->gathered_data.memory);
    if (!task->writing && exchange->chunk.comb_count)
        chunk_read(&exchange->chunk, task->file->descriptor, &task->failure);
    then_swap(exchange, task->writing ? own : gathered, task->writing ? gathered : own, end_round);
}

static void take_worst_failure(struct two_phase *exchange)
{
    exchange->task.failure = (int)exchange->worst_failure;
    exchange->step = NULL;
}

/* No rank returns before every gatherer has written, or without hearing that one failed. */
static void end_round(struct two_phase *exchange)
{
    struct file_task *task = &exchange->task;
    if (task->writing && exchange->chunk.comb_count)
        chunk_write(&exchange->chunk, task->file->descriptor, &task->failure);
    if (!task->writing && !task->type->contiguous)
        datatype_unpack(task->type, task->buffer, exchange->done, exchange->own_data.memory,
                        exchange->round_bytes);
    exchange->done += exchange->round_bytes;
    exchange->worst_failure = task->failure;
    if (exchange->resume != NOWHERE)
        begin_round(exchange);
    else
        then_find_greatest(exchange, &exchange->worst_failure, sizeof(int64_t), take_worst_failure);
}

static void open_slices(struct slices *slices, size_t ranks)
{
    slices->sizes = allocate(2 * ranks, sizeof(int64_t));
    slices->offsets = slices->sizes + ranks;
}

static void close_slices(struct slices *slices)
{
    free(slices->memory);
    free(slices->sizes);
}

static void choose_route(struct two_phase *exchange)
{
    struct file_task *task = &exchange->task;
    if (!exchange->terms.fragmented || exchange->terms.unfit) {
        transfer_alone(task);
        exchange->step = NULL;
        return;
    }
    int64_t size;
    if (!task->writing && file_find_size(task->file, &size) == MPI_SUCCESS)
        task->bytes = view_bytes_before(&task->view, task->position, task->bytes, size);
    size_t ranks = (size_t)exchange->comm->members.size;
    exchange->told = allocate(2 * ranks, sizeof(struct round_notice));
    exchange->heard = exchange->told + ranks;
    open_slices(&exchange->own_combs, ranks);
    open_slices(&exchange->own_data, ranks);
    open_slices(&exchange->gathered_combs, ranks);
    open_slices(&exchange->gathered_data, ranks);
    exchange->resume = -exchange->terms.negated_start;
    begin_round(exchange);
}

static bool is_fragmented(const struct file_task *task)
{
    struct span runs[SAMPLED_RUNS];
    int count = view_runs(&task->view, task->position, task->bytes, runs, SAMPLED_RUNS);
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += runs[i].bytes;
    return count > 1 && bytes / count < LONG_RUN;
}

static void open_exchange(struct two_phase *exchange, const struct file_task *task,
                          struct comm *comm)
{
    const struct file *file = task->file;
    bool fit = file->gathers && view_ascends(&task->view, task->position, task->bytes);
    /* The last chunk that offsets can name is incomplete. */
    if (fit && task->bytes)
        fit = offset_after(task, task->bytes - 1) < INT64_MAX - INT32_MAX;
    exchange->task = *task;
    exchange->comm = comm;
    exchange->terms = (struct agreed_access){is_fragmented(task), !fit, -offset_after(task, 0),
                                             file->chunk_bytes, file->gatherers};
    then_find_greatest(exchange, &exchange->terms, sizeof exchange->terms, choose_route);
}

static void close_exchange(struct two_phase *exchange)
{
    free(exchange->told);
    close_slices(&exchange->own_combs);
    close_slices(&exchange->own_data);
    close_slices(&exchange->gathered_combs);
    close_slices(&exchange->gathered_data);
    free(exchange->chunk.image);
    free(exchange->chunk.covered);
}

int transfer_together(struct file_task *task)
{
    struct two_phase exchange = {0};
    open_exchange(&exchange, task, task->file->comm);
    int error = MPI_SUCCESS;
    while (exchange.step &&
           !(error = collective_run(&exchange.comm->collective, &exchange.operation)))
        exchange.step(&exchange);
    close_exchange(&exchange);
    *task = exchange.task;
    return error ? error : transfer_error(task);
}

static void run_in_background(struct request *finished, void *context)
{
    struct two_phase *exchange = context;
    int error = MPI_SUCCESS;
    do {
        if (finished && !(error = request_finish(&finished, NULL)))
            exchange->step(exchange);
        if (!error && exchange->step)
            error = collective_start(&exchange->comm->collective, &exchange->operation, false,
                                     &finished);
        if (!error && exchange->step && request_watch(finished, run_in_background, exchange))
            return;
    } while (!error && exchange->step);
    close_exchange(exchange);
    exchange->request.status.bytes = exchange->task.bytes;
    exchange->request.status.error = error ? error : transfer_error(&exchange->task);
    request_complete(&exchange->request);
}

static void explain(struct request *request)
{
    transfer_error(&((struct two_phase *)request)->task);
}

static int free_request(struct request *request)
{
    struct two_phase *exchange = (struct two_phase *)request;
    object_release(exchange->comm);
    object_release(exchange->task.type);
    object_release(exchange->task.view.tile);
    return request_destroy(request);
}

struct request *transfer_start_together(const struct file_task *task)
{
    static const struct request_kind kind = {
        .free = free_request, .explain = explain, .must_finish = true};
    struct two_phase *exchange = request_create(sizeof *exchange, &kind, task->file);
    object_retain(task->type);
    object_retain(task->view.tile);
    /* Steps of accesses that overlap in time may come in any order, so each has its own context. */
    open_exchange(exchange, task, comm_private_copy(task->file->comm));
    queue_forgo_board(&exchange->comm->collective.queue);
    run_in_background(NULL, exchange);
    return &exchange->request;
}
