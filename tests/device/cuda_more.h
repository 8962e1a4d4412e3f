/* What the tests and the stand-in know of CUDA's driver interface, beyond what Weft itself uses. */
#pragma once

#include "device/cuda_api.h"

// clang-format off
#define MORE_CUDA_CONSTANTS(CONSTANT) \
    CONSTANT(CUDA_ERROR_INVALID_VALUE, 1) \
    CONSTANT(CUDA_ERROR_NOT_INITIALIZED, 3) \
    CONSTANT(CUDA_ERROR_INVALID_DEVICE, 101) \
    CONSTANT(CUDA_ERROR_INVALID_CONTEXT, 201) \
    CONSTANT(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217) \
    CONSTANT(CUDA_ERROR_INVALID_PTX, 218) \
    CONSTANT(CUDA_ERROR_INVALID_HANDLE, 400) \
    CONSTANT(CUDA_ERROR_NOT_FOUND, 500) \
    CONSTANT(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
    CONSTANT(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
    CONSTANT(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
    CONSTANT(CUDA_ERROR_UNKNOWN, 999) \
    CONSTANT(CU_MEMORYTYPE_HOST, 1) \
    CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
    CONSTANT(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4) \
    CONSTANT(CU_STREAM_NON_BLOCKING, 1) \
    CONSTANT(CU_MEM_ATTACH_GLOBAL, 1)

#define MORE_CUDA_FUNCTIONS(FUNCTION) \
    FUNCTION(cuInit, unsigned) \
    FUNCTION(cuDriverGetVersion, int *) \
    FUNCTION(cuGetErrorString, CUresult, const char **) \
    FUNCTION(cuDeviceGetCount, int *) \
    FUNCTION(cuDeviceGetName, char *, int, CUdevice) \
    FUNCTION(cuDevicePrimaryCtxRelease_v2, CUdevice) \
    FUNCTION(cuDevicePrimaryCtxReset_v2, CUdevice) \
    FUNCTION(cuCtxDestroy_v2, CUcontext) \
    FUNCTION(cuCtxSetCurrent, CUcontext) \
    FUNCTION(cuCtxGetCurrent, CUcontext *) \
    FUNCTION(cuCtxGetDevice, CUdevice *) \
    FUNCTION(cuCtxSynchronize, void) \
    FUNCTION(cuStreamDestroy_v2, CUstream) \
    FUNCTION(cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr) \
    FUNCTION(cuMemGetAddressRange_v2, CUdeviceptr *, size_t *, CUdeviceptr) \
    FUNCTION(cuMemGetInfo_v2, size_t *, size_t *) \
    FUNCTION(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned) \
    FUNCTION(cuMemAllocAsync, CUdeviceptr *, size_t, CUstream) \
    FUNCTION(cuMemFreeAsync, CUdeviceptr, CUstream) \
    FUNCTION(cuMemAllocHost_v2, void **, size_t) \
    FUNCTION(cuMemHostRegister_v2, void *, size_t, unsigned) \
    FUNCTION(cuMemHostUnregister, void *) \
    FUNCTION(cuMemcpy, CUdeviceptr, CUdeviceptr, size_t) \
    FUNCTION(cuMemcpyHtoD_v2, CUdeviceptr, const void *, size_t) \
    FUNCTION(cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t) \
    FUNCTION(cuMemcpyDtoD_v2, CUdeviceptr, CUdeviceptr, size_t) \
    FUNCTION(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
    FUNCTION(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
    FUNCTION(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
    FUNCTION(cuMemsetD8_v2, CUdeviceptr, unsigned char, size_t)
// clang-format on

#ifndef CUDA_VERSION
enum { MORE_CUDA_CONSTANTS(CUDA_ENUMERATOR) };
#endif
