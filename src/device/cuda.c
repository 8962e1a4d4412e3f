/* NVIDIA's driver. Weft never starts it or makes a context: it works in those that own the
 * program's memory, and leaves the calling thread's current one as it was. */
#include "base/allocate.h"
#include "base/report.h"
#include "device/cuda_api.h"
#include "device/ptx.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 1 << 16 };

_Static_assert(sizeof(CUipcMemHandle) == sizeof(struct export_handle), "a handle travels whole");

#define POINTER_TO(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    CUDA_FUNCTIONS(POINTER_TO)
} cuda;

struct compiled_kernel {
    struct compiled_kernel *next;
    struct kernel kernel;
    CUfunction function; /* NULL if it could not be had */
};

struct device_queue {
    CUcontext context;
    CUstream stream;
    pthread_mutex_t compiling;
    struct compiled_kernel *kernels;
};

static int leave_context(CUresult result)
{
    cuda.cuCtxPopCurrent_v2(&(CUcontext){NULL});
    return (int)result;
}

#define IN_CONTEXT(queue, call) \
    ((int)cuda.cuCtxPushCurrent_v2((queue)->context) ?: leave_context(cuda.call))

static const char *bind_functions(void *library)
{
#define BIND(name, ...)                       \
    if (!(cuda.name = dlsym(library, #name))) \
        return #name;
    CUDA_FUNCTIONS(BIND)
    return NULL;
}

static const char *explain(int status)
{
    const char *name = NULL;
    return cuda.cuGetErrorName((CUresult)status, &name) ? "an unknown error" : name;
}

/* It fails only where there can be no device memory: before cuInit, in a fork, or at exit. */
static struct device_allocation look_up(const void *address)
{
    CUpointer_attribute wanted[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned type = 0, is_managed = 0, is_exportable = 0; /* a "boolean" has no stated size */
    size_t size = 0;
    struct device_allocation found = {0};
    void *values[] = {&type,        &is_managed, &found.context, &found.ordinal,
                      &found.start, &size,       &found.id,      &is_exportable};
    if (!cuda.cuPointerGetAttributes ||
        cuda.cuPointerGetAttributes(COUNT_OF(wanted), wanted, values, (uintptr_t)address) || !type)
        return (struct device_allocation){0};
    found.is_on_device = type == CU_MEMORYTYPE_DEVICE || is_managed;
    found.is_exportable = is_exportable && !is_managed;
    found.end = found.start + size;
    return found;
}

static int default_context(int ordinal, void **context)
{
    CUdevice device = 0;
    return (int)(cuda.cuDeviceGet(&device, ordinal)
                     ?: cuda.cuDevicePrimaryCtxRetain((CUcontext *)context, device));
}

/* The stream waits for the default one, since cudaMemcpy and cudaMemset may return before their
 * bytes are in place, and programs send at once. */
static int open_queue(void *context, struct device_queue **result)
{
    struct device_queue queue = {.context = context, .compiling = PTHREAD_MUTEX_INITIALIZER};
    int status = IN_CONTEXT(&queue, cuStreamCreate(&queue.stream, CU_STREAM_DEFAULT));
    if (!status)
        *(*result = allocate_bytes(sizeof queue)) = queue;
    return status;
}

static int allocate_memory(struct device_queue *queue, size_t bytes, bool is_pinned, void **address)
{
    if (is_pinned)
        return IN_CONTEXT(queue, cuMemHostAlloc(address, bytes, 0));
    CUdeviceptr start = 0;
    int status = IN_CONTEXT(queue, cuMemAlloc_v2(&start, bytes));
    *address = (void *)(uintptr_t)start;
    return status;
}

static void release_memory(struct device_queue *queue, void *address, bool is_pinned)
{
    if (is_pinned)
        (void)IN_CONTEXT(queue, cuMemFreeHost(address));
    else
        (void)IN_CONTEXT(queue, cuMemFree_v2((uintptr_t)address));
}

static int copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    return IN_CONTEXT(queue, cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, queue->stream));
}

static CUfunction compile(struct device_queue *queue, struct kernel kernel)
{
    static bool has_warned;
    char text[PTX_LIMIT];
    if (!ptx_write(kernel, text))
        return NULL;
    CUmodule module = NULL;
    CUfunction function = NULL;
    int status = IN_CONTEXT(queue, cuModuleLoadData(&module, text))
                     ?: IN_CONTEXT(queue, cuModuleGetFunction(&function, module, PTX_ENTRY));
    if (status && !__atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))
        report_warning("the GPU's driver cannot compile a kernel (%s), so strided types and "
                       "reductions will be slow. It needs libnvidia-ptxjitcompiler",
                       explain(status));
    return status ? NULL : function;
}

static CUfunction function_for(struct device_queue *queue, struct kernel kernel)
{
    pthread_mutex_lock(&queue->compiling);
    struct compiled_kernel *known = queue->kernels;
    while (known && memcmp(&known->kernel, &kernel, sizeof kernel) != 0)
        known = known->next;
    if (!known) {
        known = allocate_bytes(sizeof *known);
        *known = (struct compiled_kernel){queue->kernels, kernel, compile(queue, kernel)};
        queue->kernels = known;
    }
    pthread_mutex_unlock(&queue->compiling);
    return known->function;
}

static int launch(struct device_queue *queue, struct kernel kernel,
                  uint64_t arguments[static KERNEL_ARGUMENTS])
{
    CUfunction function = function_for(queue, kernel);
    if (!function)
        return DRIVER_NO_KERNEL;
    void *pointers[KERNEL_ARGUMENTS];
    for (int i = 0; i < KERNEL_ARGUMENTS; i++)
        pointers[i] = &arguments[i];
    unsigned blocks = smaller((arguments[0] + BLOCK_THREADS - 1) / BLOCK_THREADS, MOST_BLOCKS);
    return IN_CONTEXT(queue, cuLaunchKernel(function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
                                            queue->stream, pointers, NULL));
}

static int finish(struct device_queue *queue)
{
    return IN_CONTEXT(queue, cuStreamSynchronize(queue->stream));
}

static bool is_idle(struct device_queue *queue)
{
    return IN_CONTEXT(queue, cuStreamQuery(NULL)) == CUDA_SUCCESS;
}

static int mark(struct device_queue *queue, void **event)
{
    int status =
        *event ? 0 : IN_CONTEXT(queue, cuEventCreate((CUevent *)event, CU_EVENT_DISABLE_TIMING));
    return status ?: IN_CONTEXT(queue, cuEventRecord(*event, queue->stream));
}

static int reach(struct device_queue *queue, void *event, bool waits)
{
    int status = waits ? IN_CONTEXT(queue, cuEventSynchronize(event))
                       : IN_CONTEXT(queue, cuEventQuery(event));
    return status == CUDA_ERROR_NOT_READY ? DRIVER_NOT_YET : status;
}

static void forget(struct device_queue *queue, void *event)
{
    (void)IN_CONTEXT(queue, cuEventDestroy_v2(event));
}

static int export(struct device_queue *queue, uintptr_t start, struct export_handle *handle)
{
    return IN_CONTEXT(queue, cuIpcGetMemHandle((CUipcMemHandle *)handle, start));
}

static int import(struct device_queue *queue, const struct export_handle *handle, void **start)
{
    CUipcMemHandle copied;
    CUdeviceptr mapped = 0;
    memcpy(&copied, handle, sizeof copied);
    int status = IN_CONTEXT(
        queue, cuIpcOpenMemHandle_v2(&mapped, copied, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    *start = (void *)(uintptr_t)mapped;
    return status == CUDA_ERROR_ALREADY_MAPPED || status == CUDA_ERROR_OUT_OF_MEMORY
               ? DRIVER_NO_ROOM
               : status;
}

static void unimport(struct device_queue *queue, void *start)
{
    (void)IN_CONTEXT(queue, cuIpcCloseMemHandle((uintptr_t)start));
}

const struct device_driver cuda_driver = {
    .kind = "cuda",
    .library = "libcuda.so.1",
    .bind = bind_functions,
    .explain = explain,
    .look_up = look_up,
    .default_context = default_context,
    .open = open_queue,
    .allocate = allocate_memory,
    .release = release_memory,
    .copy = copy,
    .launch = launch,
    .finish = finish,
    .is_idle = is_idle,
    .mark = mark,
    .reach = reach,
    .forget = forget,
    .export = export,
    .import = import,
    .unimport = unimport,
};
