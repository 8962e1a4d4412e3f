/* Queued work is done as late as the rules allow: when something waits for it, or asks a few times.
 */
#include "stand_in.h"

enum { QUERIES_UNTIL_DONE = 3, MOST_PARAMETERS = 32, MOST_THREADS = 1024 };

struct CUstream_st {
    struct resource resource;
    bool is_blocking; /* it and the default stream wait for each other */
};

struct CUevent_st {
    struct resource resource;
    struct work *mark; /* NULL once it is reached */
};

struct CUmod_st {
    struct resource resource;
    struct program *program;
};

struct work {
    struct work *earlier, *later;
    CUcontext context;
    CUstream stream; /* NULL for the default one */
    int queries;
    uintptr_t to, from;
    size_t bytes;
    void *staged; /* the source, if it was copied at the call */
    CUevent event;
    const struct program *program;
    unsigned blocks, threads;
    uint64_t arguments[MOST_PARAMETERS];
};

static struct work *latest;

/* NULL if the range is partly in an allocation, or in device memory that nobody has. */
static char *contents_of(uintptr_t address, size_t bytes)
{
    const struct memory *memory = memory_at(address);
    if (!memory)
        return is_in_device_space(address) ? NULL : (char *)address;
    size_t offset = address - memory->start;
    return bytes <= memory->bytes - offset ? memory->contents + offset : NULL;
}

static CUresult perform(const struct work *work)
{
    if (work->program)
        return program_run(work->program, work->arguments, work->blocks, work->threads,
                           work->context);
    if (!work->bytes)
        return CUDA_SUCCESS;
    char *to = contents_of(work->to, work->bytes);
    const char *from = work->staged ?: contents_of(work->from, work->bytes);
    REQUIRE(to && from, CUDA_ERROR_ILLEGAL_ADDRESS);
    memmove(to, from, work->bytes);
    return CUDA_SUCCESS;
}

static bool must_follow(const struct work *work, const struct work *earlier)
{
    CUstream one = work->stream, other = earlier->stream;
    return work->context == earlier->context &&
           (one == other || (!one && other->is_blocking) || (!other && one->is_blocking));
}

static CUresult complete(struct work *work)
{
    for (struct work *earlier = work->earlier; earlier;) {
        bool is_needed = must_follow(work, earlier);
        if (is_needed)
            complete(earlier);
        earlier = is_needed ? work->earlier : earlier->earlier;
    }
    CUcontext context = work->context;
    context->fault = context->fault ?: perform(work);
    if (work->event && work->event->mark == work)
        work->event->mark = NULL;
    *(work->later ? &work->later->earlier : &latest) = work->earlier;
    if (work->earlier)
        work->earlier->later = work->later;
    free(work->staged);
    free(work);
    return context->fault;
}

static CUresult query(struct work *work)
{
    return !work                                  ? CUDA_SUCCESS
           : ++work->queries < QUERIES_UNTIL_DONE ? CUDA_ERROR_NOT_READY
                                                  : complete(work);
}

CUresult finish_context(CUcontext context)
{
    for (struct work *work = latest; work;) {
        bool is_own = work->context == context;
        if (is_own)
            complete(work);
        work = is_own ? latest : work->earlier;
    }
    return context->fault;
}

static struct work *enqueue(struct work work)
{
    work.context = current_context();
    work.earlier = latest;
    struct work *queued = memcpy(malloc(sizeof work), &work, sizeof work);
    if (latest)
        latest->later = queued;
    return latest = queued;
}

static bool is_own(const void *resource)
{
    return is_usable(resource) && ((const struct resource *)resource)->context == current_context();
}

/* 1 and 2 name default streams too. */
#define TAKE_STREAM(stream)                             \
    stream = (uintptr_t)(stream) > 2 ? (stream) : NULL; \
    REQUIRE(!(stream) || is_own(stream), CUDA_ERROR_INVALID_HANDLE)

static struct work *last_in(CUstream stream)
{
    struct work *work = latest;
    while (work && (work->stream != stream || work->context != current_context()))
        work = work->earlier;
    return work;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(true);
    *stream = new_resource(sizeof **stream);
    (*stream)->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER(true);
    REQUIRE(is_own(stream), CUDA_ERROR_INVALID_HANDLE);
    stream->resource.is_destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(true);
    TAKE_STREAM(stream);
    struct work *last = stream ? last_in(stream) : enqueue((struct work){0});
    return last ? complete(last) : CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER(true);
    TAKE_STREAM(stream);
    return query(last_in(stream));
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    ENTER(true);
    *event = new_resource(sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(true);
    REQUIRE(is_own(event), CUDA_ERROR_INVALID_HANDLE);
    event->resource.is_destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(true);
    TAKE_STREAM(stream);
    REQUIRE(is_own(event), CUDA_ERROR_INVALID_HANDLE);
    event->mark = enqueue((struct work){.stream = stream, .event = event});
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(true);
    REQUIRE(is_usable(event), CUDA_ERROR_INVALID_HANDLE);
    return query(event->mark);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(true);
    REQUIRE(is_usable(event), CUDA_ERROR_INVALID_HANDLE);
    return event->mark ? complete(event->mark) : CUDA_SUCCESS;
}

static bool is_device_address(uintptr_t address)
{
    const struct memory *memory = memory_at(address);
    return memory && memory->kind <= MANAGED;
}

static CUresult queue_copy(uintptr_t to, uintptr_t from, size_t bytes, CUstream stream)
{
    TAKE_STREAM(stream);
    REQUIRE(!bytes || (contents_of(to, bytes) && contents_of(from, bytes)),
            CUDA_ERROR_INVALID_VALUE);
    enqueue((struct work){.stream = stream, .to = to, .from = from, .bytes = bytes});
    return CUDA_SUCCESS;
}

/* By the rules of "API synchronization behavior", a copy into device memory is still under way
 * when the call returns, unless it is from pinned memory. */
static CUresult copy_now(uintptr_t to, uintptr_t from, size_t bytes)
{
    const struct memory *source = memory_at(from);
    if (!source)
        complete(enqueue((struct work){0}));
    CUresult result = queue_copy(to, from, bytes, NULL);
    if (result || !is_in_device_space(to) || (source && source->kind >= MANAGED))
        return result ?: complete(latest);
    if (!source && bytes)
        latest->staged = memcpy(malloc(bytes), (void *)from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER(true);
    return queue_copy(to, from, bytes, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER(true);
    return copy_now(to, from, bytes);
}

#define DEFINE_COPIES(way, to_type, from_type, is_right)                                        \
    CUresult cuMemcpy##way##_v2(to_type to, from_type from, size_t bytes)                       \
    {                                                                                           \
        ENTER(true);                                                                            \
        REQUIRE(!bytes || (is_right), CUDA_ERROR_INVALID_VALUE);                                \
        return copy_now((uintptr_t)to, (uintptr_t)from, bytes);                                 \
    }                                                                                           \
    CUresult cuMemcpy##way##Async_v2(to_type to, from_type from, size_t bytes, CUstream stream) \
    {                                                                                           \
        ENTER(true);                                                                            \
        REQUIRE(!bytes || (is_right), CUDA_ERROR_INVALID_VALUE);                                \
        return queue_copy((uintptr_t)to, (uintptr_t)from, bytes, stream);                       \
    }
DEFINE_COPIES(HtoD, CUdeviceptr, const void *, is_device_address(to))
DEFINE_COPIES(DtoH, void *, CUdeviceptr, is_device_address(from))
DEFINE_COPIES(DtoD, CUdeviceptr, CUdeviceptr, is_device_address(to) && is_device_address(from))

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes)
{
    ENTER(true);
    REQUIRE(!bytes || (memory_at(to) && contents_of(to, bytes)), CUDA_ERROR_INVALID_VALUE);
    enqueue(
        (struct work){.to = to, .bytes = bytes, .staged = memset(malloc(bytes + 1), value, bytes)});
    return is_in_device_space(to) ? CUDA_SUCCESS : complete(latest);
}

CUresult cuModuleLoadData(CUmodule *module, const void *text)
{
    ENTER(true);
    struct program *program = program_parse(text);
    REQUIRE(program, CUDA_ERROR_INVALID_PTX);
    *module = new_resource(sizeof **module);
    (*module)->program = program;
    return CUDA_SUCCESS;
}

/* A module has one function, and stands for it. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(true);
    REQUIRE(is_own(module), CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(strcmp(program_name(module->program), name) == 0, CUDA_ERROR_NOT_FOUND);
    *function = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void **parameters, void **extra)
{
    ENTER(true);
    TAKE_STREAM(stream);
    REQUIRE(is_own(function), CUDA_ERROR_INVALID_HANDLE);
    const struct program *program = ((CUmodule)function)->program;
    REQUIRE(blocks && threads && threads <= MOST_THREADS && !shared_bytes && !extra &&
                blocks_y * blocks_z * threads_y * threads_z == 1 &&
                program_parameters(program) <= MOST_PARAMETERS,
            CUDA_ERROR_INVALID_VALUE);
    struct work *work = enqueue(
        (struct work){.stream = stream, .program = program, .blocks = blocks, .threads = threads});
    for (int i = 0; i < program_parameters(program); i++)
        memcpy(&work->arguments[i], parameters[i], sizeof *work->arguments);
    return CUDA_SUCCESS;
}
