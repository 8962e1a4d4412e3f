/* Starting, devices, contexts and failures. */
#include "stand_in.h"

#include <pthread.h>
#include <stdio.h>

enum { STACK_LIMIT = 16 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialized, is_fork;
static struct CUctx_st primaries[DEVICES], *contexts;
static struct resource *resources;
static char failing[256];
static _Thread_local CUcontext stack[STACK_LIMIT];
static _Thread_local int depth;

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

CUresult enter(const char *function, bool needs_context)
{
    CUcontext context = current_context();
    pthread_mutex_lock(&mutex);
    REQUIRE(is_initialized && !is_fork, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(!needs_context || context, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(!needs_context || context->is_active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    REQUIRE(!needs_context || !context->fault, context->fault);
    const char *named = *failing ? strstr(failing, function) : NULL;
    REQUIRE(!named || (named[strlen(function)] && named[strlen(function)] != ','),
            strstr(function, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN);
    return CUDA_SUCCESS;
}

void leave(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

void *new_resource(size_t bytes)
{
    struct resource *resource = calloc(1, bytes);
    *resource = (struct resource){resources, current_context(), current_context()->life, false};
    return resources = resource;
}

bool is_usable(const void *any)
{
    const struct resource *resource = any;
    return resource && !resource->is_destroyed && resource->life == resource->context->life;
}

static void note_fork(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    is_fork = true;
}

/* Each call reads again which functions are to fail. */
CUresult cuInit(unsigned flags)
{
    REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE);
    pthread_mutex_lock(&mutex);
    if (!is_initialized)
        pthread_atfork(NULL, NULL, note_fork);
    is_initialized = true;
    snprintf(failing, sizeof failing, "%s", getenv("CUDA_STAND_IN_FAILS") ?: "");
    pthread_mutex_unlock(&mutex);
    return is_fork ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text)
{
#define NAME_IF_ERROR(name, value)                                         \
    if (error == (value) && strncmp(#name, "CUDA_", strlen("CUDA_")) == 0) \
        *text = #name;
    *text = NULL;
    CUDA_CONSTANTS(NAME_IF_ERROR)
    MORE_CUDA_CONSTANTS(NAME_IF_ERROR)
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(false);
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(false);
    REQUIRE((unsigned)ordinal < DEVICES, CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER(false);
    snprintf(name, (size_t)length, "stand-in %d", device);
    return CUDA_SUCCESS;
}

static void reset(CUcontext context)
{
    finish_context(context);
    free_memory_of(context);
    context->life++;
    context->fault = CUDA_SUCCESS;
    context->is_active = false;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER(false);
    REQUIRE((unsigned)device < DEVICES, CUDA_ERROR_INVALID_DEVICE);
    *context = &primaries[device];
    (*context)->device = device;
    (*context)->users++;
    (*context)->is_active = true;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(false);
    REQUIRE((unsigned)device < DEVICES, CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(primaries[device].users, CUDA_ERROR_INVALID_CONTEXT);
    if (--primaries[device].users == 0)
        reset(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER(false);
    REQUIRE((unsigned)device < DEVICES, CUDA_ERROR_INVALID_DEVICE);
    reset(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    (void)flags;
    ENTER(false);
    REQUIRE((unsigned)device < DEVICES && depth < STACK_LIMIT, CUDA_ERROR_INVALID_DEVICE);
    *context = malloc(sizeof **context);
    **context = (struct CUctx_st){contexts, device, .is_active = true};
    stack[depth++] = contexts = *context;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER(false);
    REQUIRE(context && context->is_active && !context->users, CUDA_ERROR_INVALID_CONTEXT);
    reset(context);
    depth -= current_context() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(false);
    REQUIRE(context && depth < STACK_LIMIT, CUDA_ERROR_INVALID_VALUE);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(false);
    REQUIRE(depth, CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(false);
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(false);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(true);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(true);
    return finish_context(current_context());
}
