/* A libcuda.so.1 for machines with no GPU. Wherever the driver's documentation leaves a choice, it
 * makes the one that is worst for a careless caller. docs/gpus.md lists its rules. One lock covers
 * all of it. */
#pragma once

#include "device/cuda_more.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT_FUNCTION(name, ...) \
    __attribute__((visibility("default"))) CUresult name(__VA_ARGS__);
CUDA_FUNCTIONS(EXPORT_FUNCTION)
MORE_CUDA_FUNCTIONS(EXPORT_FUNCTION)
EXPORT_FUNCTION(cuCtxCreate_v2, CUcontext *, unsigned, CUdevice)

/* For what stands in for a NIC: where the host finds a range of device memory, or NULL. */
__attribute__((visibility("default"))) void *stand_in_device_contents(void *address, size_t bytes);

enum { DEVICES = 2 };

/* Streams, events and modules are never freed, so that a stale handle is noticed. */
struct resource {
    struct resource *next;
    CUcontext context;
    unsigned life; /* of the context, when it was made */
    bool is_destroyed;
};

struct CUctx_st {
    struct CUctx_st *next;
    int device, users;
    unsigned life; /* counts resets */
    bool is_active;
    CUresult fault; /* of a kernel; it stays */
};

/* Takes the lock, and says what is wrong: no cuInit, no context if it `needs_context`, a fault, or
 * a failure that was asked for. */
CUresult enter(const char *function, bool needs_context);
void leave(const CUresult *unused);

#define ENTER(needs_context)                                                           \
    __attribute__((cleanup(leave))) CUresult refusal = enter(__func__, needs_context); \
    if (refusal)                                                                       \
    return refusal

#define REQUIRE(condition, error) \
    if (!(condition))             \
    return error

CUcontext current_context(void);
void *new_resource(size_t bytes);
bool is_usable(const void *resource);

enum memory_kind { ON_DEVICE, FROM_POOL, IMPORTED, MANAGED, PINNED, REGISTERED };

struct memory {
    enum memory_kind kind;
    uintptr_t start;
    size_t bytes;
    char *contents; /* where the host finds them, which for device memory is elsewhere */
    CUcontext context;
    int device, imports, owner;
    uint64_t id, offset; /* in its owner's file */
    uintptr_t owner_start;
};

/* NULL for pageable memory. */
struct memory *memory_at(uintptr_t address);
bool is_in_device_space(uintptr_t address);
void free_memory_of(CUcontext context);

/* Does all that is queued in a context. */
CUresult finish_context(CUcontext context);

/* NULL if the text is not PTX that it knows. */
struct program *program_parse(const char *text);
const char *program_name(const struct program *program);
int program_parameters(const struct program *program);
CUresult program_run(const struct program *program, const uint64_t *arguments, unsigned blocks,
                     unsigned threads, CUcontext context);
