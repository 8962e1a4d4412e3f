/* Random operations, datatypes and epochs on every kind of window, against a naive model that each
 * rank runs for all. Each origin has a zone of its own in each target. */
// run: 1
// run: 3
// run: 3 WEFT_DIRECT_WINDOWS=off
// run: 3 LAST_RANK_APART=1 WEFT_EAGER_LIMIT=64 WEFT_SHM_QUEUE_SIZE=8K
// run: 2 WEFT_TRANSPORTS=tcp
#include "random.h"
#include "window/windows.h"

enum { ZONE = 160 << 10, EPOCHS = 30, CHAIN = 3, MOST_ELEMENTS = ZONE / 8 };
enum verb { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, VERBS };
enum epoch { FENCE, POST_AND_START, LOCK_EACH, LOCK_ALL, EPOCH_KINDS };

static uint64_t seed = 1;
static char *models[MOST_RANKS];

/* Where each of `count` elements lies, in elements, and a datatype that says the same. */
struct layout {
    int *places, count;
    MPI_Datatype type;
};

/* An operation of this rank whose result is still to be checked. */
static struct pending {
    char *source, *result, *expected;
    size_t bytes;
    uint64_t compare;
    MPI_Request request;
} pending[MOST_RANKS * CHAIN];
static int pending_count;

/* Places are below 3 * count. */
static struct layout random_layout(MPI_Datatype element, int count, bool plain)
{
    struct layout layout = {malloc((count + 1) * sizeof(int)), count, element};
    int shape = plain ? 0 : (int)random_below(&seed, 5);
    for (int i = 0; i < count; i++)
        layout.places[i] = shape == 2   ? 2 * i
                           : shape == 3 ? 3 * (count - 1 - i) + (int)random_below(&seed, 3)
                                        : i + (shape == 4);
    if (shape == 2)
        MPI_Type_vector(count, 1, 2, element, &layout.type);
    else if (shape > 2)
        MPI_Type_create_indexed_block(count, 1, layout.places, element, &layout.type);
    if (shape >= 2) {
        MPI_Type_commit(&layout.type);
        layout.count = 1;
    }
    return layout;
}

/* The datatype goes while its operation may still be running. */
static void free_layout(struct layout *layout, MPI_Datatype element)
{
    if (layout->type != element)
        MPI_Type_free(&layout->type);
    free(layout->places);
}

static uint64_t load(const char *base, int place, int width)
{
    uint64_t value = 0;
    memcpy(&value, base + place * width, width);
    return value;
}

static uint64_t combine(MPI_Op op, uint64_t operand, uint64_t before)
{
    return op == MPI_SUM       ? operand + before
           : op == MPI_BXOR    ? operand ^ before
           : op == MPI_MAX     ? (operand > before ? operand : before)
           : op == MPI_REPLACE ? operand
                               : before;
}

struct call {
    enum verb verb;
    int target;
    MPI_Aint displacement;
    MPI_Op op;
    struct layout from, at, to;
    bool with_request;
};

static void issue(const struct call *call, struct pending *own, MPI_Win window)
{
    const struct layout *from = &call->from, *at = &call->at, *to = &call->to;
    MPI_Request *request = call->with_request ? &own->request : NULL;
#define SOURCE own->source, from->count, from->type
#define RESULT own->result, to->count, to->type
#define TARGET call->target, call->displacement, at->count, at->type
    if (call->verb == PUT)
        request ? MPI_Rput(SOURCE, TARGET, window, request) : MPI_Put(SOURCE, TARGET, window);
    else if (call->verb == GET)
        request ? MPI_Rget(RESULT, TARGET, window, request) : MPI_Get(RESULT, TARGET, window);
    else if (call->verb == ACCUMULATE)
        request ? MPI_Raccumulate(SOURCE, TARGET, call->op, window, request)
                : MPI_Accumulate(SOURCE, TARGET, call->op, window);
    else if (call->verb == GET_ACCUMULATE)
        request ? MPI_Rget_accumulate(SOURCE, RESULT, TARGET, call->op, window, request)
                : MPI_Get_accumulate(SOURCE, RESULT, TARGET, call->op, window);
    else if (call->verb == FETCH_AND_OP)
        MPI_Fetch_and_op(own->source, own->result, at->type, call->target, call->displacement,
                         call->op, window);
    else
        MPI_Compare_and_swap(own->source, &own->compare, own->result, at->type, call->target,
                             call->displacement, window);
}

static void model(const struct call *call, struct pending *own, char *memory, int count, int width)
{
    for (int i = 0; i < count; i++) {
        uint64_t before = load(memory, call->at.places[i], width);
        uint64_t after = combine(call->op, load(own->source, call->from.places[i], width), before);
        if (call->verb == COMPARE_AND_SWAP && before != load((char *)&own->compare, 0, width))
            after = before;
        memcpy(memory + call->at.places[i] * width, &after, width);
        if (call->verb != PUT && call->verb != ACCUMULATE)
            memcpy(own->expected + call->to.places[i] * width, &before, width);
    }
}

static void free_buffers(struct pending *own)
{
    free(own->source);
    free(own->result);
    free(own->expected);
}

static void random_call(struct window *window, int origin, int target, enum verb verb, int kind,
                        int skew)
{
    const MPI_Datatype elements[] = {MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_MAX, MPI_REPLACE, MPI_NO_OP};
    const int scales[] = {2, 3, 40, 300, 1200, MOST_ELEMENTS / 2};
    int width = 1 << kind;
    bool single = verb >= FETCH_AND_OP;
    int count = single ? 1 : (int)random_below(&seed, scales[random_below(&seed, 6)]);
    bool plain = single || 3 * count + 64 > MOST_ELEMENTS || !random_below(&seed, 3);
    MPI_Aint offset = origin * ZONE + random_below(&seed, 4) * width + skew;

    struct call call = {verb, target, window->starts[target] + offset,
                        .op = ops[random_below(&seed, verb == ACCUMULATE ? 4 : 5)]};
    if (verb == PUT || verb == GET || verb == COMPARE_AND_SWAP)
        call.op = verb == GET ? MPI_NO_OP : MPI_REPLACE;
    call.with_request = !random_below(&seed, 3);
    call.from = random_layout(elements[kind], count, plain);
    call.at = random_layout(elements[kind], count, plain);
    call.to = random_layout(elements[kind], count, plain);

    size_t bytes = (size_t)(3 * count + 8) * width & ~(size_t)7;
    struct pending *own = &pending[pending_count];
    *own = (struct pending){malloc(bytes), calloc(1, bytes), calloc(1, bytes), bytes,
                            .request = MPI_REQUEST_NULL};
    for (size_t i = 0; i < bytes / 8; i++)
        ((uint64_t *)own->source)[i] = random_next(&seed);
    own->compare = load(models[target] + offset, 0, width) + random_below(&seed, 2);
    model(&call, own, models[target] + offset, count, width);
    if (origin == rank) {
        issue(&call, own, window->handle);
        pending_count++;
    } else {
        free_buffers(own);
    }
    free_layout(&call.from, elements[kind]);
    free_layout(&call.at, elements[kind]);
    free_layout(&call.to, elements[kind]);
}

/* One put or get, or a chain of accumulates of one type, which must take effect in order. */
static void random_calls(struct window *window, int origin, int target)
{
    int kind = (int)random_below(&seed, 4);
    int skew = !random_below(&seed, 5);
    if (random_below(&seed, 2))
        random_call(window, origin, target, random_below(&seed, 2) ? PUT : GET, kind, skew);
    else
        for (int i = 0; i < CHAIN; i++)
            random_call(window, origin, target,
                        ACCUMULATE + random_below(&seed, VERBS - ACCUMULATE), kind, skew);
}

static void run_epoch(struct window *window, enum epoch epoch, MPI_Group everyone)
{
    MPI_Win handle = window->handle;
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, handle);
    } else if (epoch == POST_AND_START) {
        MPI_Win_post(everyone, 0, handle);
        MPI_Win_start(everyone, 0, handle);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (epoch == LOCK_ALL)
        MPI_Win_lock_all(0, handle);

    for (int pair = 0; pair < size * size; pair++) {
        bool locks = epoch == LOCK_EACH && pair / size == rank;
        int type = random_below(&seed, 3) ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
        if (locks)
            MPI_Win_lock(type, pair % size, 0, handle);
        random_calls(window, pair / size, pair % size);
        if (locks)
            MPI_Win_unlock(pair % size, handle);
    }

    if (epoch == LOCK_ALL)
        MPI_Win_unlock_all(handle);
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, handle);
    } else if (epoch == POST_AND_START) {
        MPI_Win_complete(handle);
        int ended = random_below(&seed, 2) && MPI_Win_wait(handle) == MPI_SUCCESS;
        while (!ended)
            MPI_Win_test(handle, &ended);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(void)
{
    begin(MPI_THREAD_SINGLE);
    MPI_Group everyone;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = open_window(flavor, size * ZONE);
        for (int target = 0; target < size; target++)
            models[target] = calloc(size, ZONE);
        for (int i = 0; i < EPOCHS; i++) {
            run_epoch(&window, random_below(&seed, EPOCH_KINDS), everyone);
            CHECK(memcmp(window.memory, models[rank], size * ZONE) == 0);
            while (pending_count) {
                struct pending *own = &pending[--pending_count];
                MPI_Wait(&own->request, MPI_STATUS_IGNORE);
                CHECK(memcmp(own->result, own->expected, own->bytes) == 0);
                free_buffers(own);
            }
        }
        for (int target = 0; target < size; target++)
            free(models[target]);
        close_window(&window);
    }
    MPI_Group_free(&everyone);
    return MPI_Finalize();
}
