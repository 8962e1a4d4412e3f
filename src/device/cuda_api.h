/* The part of CUDA's driver interface that Weft uses, so that building needs no toolkit. Where
 * there is one, tests/device/test_toolkit.py holds all of this against its cuda.h. */
#pragma once

#include <stddef.h>

// clang-format off
#define CUDA_CONSTANTS(CONSTANT) \
    CONSTANT(CUDA_SUCCESS, 0) \
    CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    CONSTANT(CUDA_ERROR_ALREADY_MAPPED, 208) \
    CONSTANT(CUDA_ERROR_NOT_READY, 600) \
    CONSTANT(CU_MEMORYTYPE_DEVICE, 2) \
    CONSTANT(CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
    CONSTANT(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    CONSTANT(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7) \
    CONSTANT(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
    CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    CONSTANT(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
    CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
    CONSTANT(CU_STREAM_DEFAULT, 0) \
    CONSTANT(CU_EVENT_DISABLE_TIMING, 2) \
    CONSTANT(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

/* By their names in the library. Each returns a CUresult. */
#define CUDA_FUNCTIONS(FUNCTION) \
    FUNCTION(cuPointerGetAttributes, unsigned, CUpointer_attribute *, void **, CUdeviceptr) \
    FUNCTION(cuGetErrorName, CUresult, const char **) \
    FUNCTION(cuDeviceGet, CUdevice *, int) \
    FUNCTION(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    FUNCTION(cuCtxPushCurrent_v2, CUcontext) \
    FUNCTION(cuCtxPopCurrent_v2, CUcontext *) \
    FUNCTION(cuStreamCreate, CUstream *, unsigned) \
    FUNCTION(cuStreamQuery, CUstream) \
    FUNCTION(cuStreamSynchronize, CUstream) \
    FUNCTION(cuEventCreate, CUevent *, unsigned) \
    FUNCTION(cuEventRecord, CUevent, CUstream) \
    FUNCTION(cuEventQuery, CUevent) \
    FUNCTION(cuEventSynchronize, CUevent) \
    FUNCTION(cuEventDestroy_v2, CUevent) \
    FUNCTION(cuMemAlloc_v2, CUdeviceptr *, size_t) \
    FUNCTION(cuMemFree_v2, CUdeviceptr) \
    FUNCTION(cuMemHostAlloc, void **, size_t, unsigned) \
    FUNCTION(cuMemFreeHost, void *) \
    FUNCTION(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
    FUNCTION(cuModuleLoadData, CUmodule *, const void *) \
    FUNCTION(cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    FUNCTION(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
             unsigned, unsigned, CUstream, void **, void **) \
    FUNCTION(cuIpcGetMemHandle, CUipcMemHandle *, CUdeviceptr) \
    FUNCTION(cuIpcOpenMemHandle_v2, CUdeviceptr *, CUipcMemHandle, unsigned) \
    FUNCTION(cuIpcCloseMemHandle, CUdeviceptr)
// clang-format on

#ifndef CUDA_VERSION
typedef unsigned CUresult, CUpointer_attribute;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct {
    char reserved[64];
} CUipcMemHandle;

#define CUDA_ENUMERATOR(name, value) name = (value),
enum { CUDA_CONSTANTS(CUDA_ENUMERATOR) };
#endif
