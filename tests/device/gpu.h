/* CUDA for the tests: the stand-in beside them, or with GPU=real the machine's own driver. */
#pragma once

#include "device/cuda_more.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POINTER_TO(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    CUDA_FUNCTIONS(POINTER_TO)
    MORE_CUDA_FUNCTIONS(POINTER_TO)
} cu;

#define CUDA(call) gpu_insist(cu.call, #call)

enum place { DEVICE, MANAGED, POOL, PINNED, PAGEABLE, PLACES };

static CUcontext gpu_context;

static inline void gpu_insist(CUresult result, const char *call)
{
    if (!result)
        return;
    fprintf(stderr, "%s gave CUDA's error %u\n", call, result);
    _Exit(1);
}

static inline bool gpu_is_real(void)
{
    const char *gpu = getenv("GPU");
    return gpu && strcmp(gpu, "real") == 0;
}

static inline void gpu_load(void)
{
    char path[4096] = "libcuda.so.1";
    Dl_info own;
    if (!gpu_is_real() && dladdr(&cu, &own))
        snprintf(path, sizeof path, "%.*sstand_in/libcuda.so.1",
                 (int)(basename(own.dli_fname) - own.dli_fname), own.dli_fname);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        _Exit(1);
    }
#define BIND(name, ...) cu.name = dlsym(library, #name);
    CUDA_FUNCTIONS(BIND)
    MORE_CUDA_FUNCTIONS(BIND)
}

/* Any number will do: the devices are taken in turn. */
static inline void gpu_use(int number)
{
    int count = 0;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDevicePrimaryCtxRetain(&gpu_context, number % count));
    CUDA(cuCtxSetCurrent(gpu_context));
}

/* Makes the stand-in's functions of these names fail from now on. */
static inline void gpu_fail(const char *functions)
{
    setenv("CUDA_STAND_IN_FAILS", functions, 1);
    CUDA(cuInit(0));
}

static inline char *gpu_allocate(enum place place, size_t bytes)
{
    CUdeviceptr address = 0;
    void *pinned = NULL;
    if (place == DEVICE)
        CUDA(cuMemAlloc_v2(&address, bytes));
    else if (place == MANAGED)
        CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    else if (place == POOL)
        CUDA(cuMemAllocAsync(&address, bytes, NULL));
    else if (place == PINNED)
        CUDA(cuMemHostAlloc(&pinned, bytes, 0));
    return place == PAGEABLE ? malloc(bytes) : pinned ? pinned : (char *)(uintptr_t)address;
}

static inline void gpu_free(enum place place, void *memory)
{
    if (place == PAGEABLE)
        free(memory);
    else if (place == PINNED)
        CUDA(cuMemFreeHost(memory));
    else if (place == POOL)
        CUDA(cuMemFreeAsync((uintptr_t)memory, NULL));
    else
        CUDA(cuMemFree_v2((uintptr_t)memory));
}

/* As cudaMemcpy, it may return before the bytes are on the device. */
static inline void *gpu_copy(void *to, const void *from, size_t bytes)
{
    CUDA(cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes));
    return to;
}

static inline char *gpu_copy_of(enum place place, const void *host, size_t bytes)
{
    return gpu_copy(gpu_allocate(place, bytes + !bytes), host, bytes);
}

/* It reads on a stream that waits for no other, and so sees whether the bytes are there yet. */
static inline bool gpu_holds(const void *memory, const void *expected, size_t bytes)
{
    CUstream stream = NULL;
    char *found = malloc(bytes + 1);
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemcpyAsync((uintptr_t)found, (uintptr_t)memory, bytes, stream));
    CUDA(cuStreamSynchronize(stream));
    CUDA(cuStreamDestroy_v2(stream));
    bool is_same = memcmp(found, expected, bytes) == 0;
    free(found);
    return is_same;
}
