/* Device memory has addresses in a range that the host cannot touch, and they are used again at
 * once. Its bytes are in a file, where no place is used twice, so a stale mapping finds nothing. */
#include "stand_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPACE_BYTES ((size_t)16 << 30)

enum {
    GRANULE = 512,
    RESERVATION = 2 << 20,
    POISON = 0xdb,
    MOST_POISONED = 1 << 16,
    MOST_SEARCHED = 256
};

struct ipc_handle {
    int process, file, device;
    uint64_t id, offset, bytes;
    uintptr_t start;
};

static struct memory **table; /* by address */
static size_t count;
static uintptr_t space;
static int file = -1;
static uint64_t file_end, last_id;

/* The index of the first that ends beyond the address. */
static size_t position_of(uintptr_t address)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table[middle]->start + table[middle]->bytes > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct memory *memory_at(uintptr_t address)
{
    size_t i = position_of(address);
    return i < count && table[i]->start <= address ? table[i] : NULL;
}

bool is_in_device_space(uintptr_t address)
{
    return space && address - space < SPACE_BYTES;
}

static size_t rounded(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* The first gap among the last allocations, with a granule to spare so that an overrun meets no
 * neighbour; or 0. */
static uintptr_t find_gap(size_t bytes)
{
    if (!space) {
        void *reserved = mmap(NULL, SPACE_BYTES + 2 * RESERVATION, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (reserved == MAP_FAILED)
            return 0;
        space = rounded((uintptr_t)reserved, RESERVATION);
    }
    size_t first = position_of(space), end = position_of(space + SPACE_BYTES);
    first = end - first > MOST_SEARCHED ? end - MOST_SEARCHED : first;
    uintptr_t start = first == position_of(space) ? space + GRANULE : table[first]->start;
    for (size_t i = first; i < count && table[i]->start < start + bytes + GRANULE; i++)
        start = rounded(table[i]->start + table[i]->bytes, GRANULE) + GRANULE;
    return bytes < SPACE_BYTES && is_in_device_space(start + bytes) ? start : 0;
}

static CUresult add(struct memory memory, CUdeviceptr *start)
{
    REQUIRE(memory.start && memory.contents != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    memory.context = current_context();
    memory.id = memory.id ?: ++last_id;
    if (memory.kind != IMPORTED)
        memory.device = memory.context->device;
    if (memory.kind != IMPORTED && memory.kind != REGISTERED)
        memset(memory.contents, POISON,
               memory.bytes < MOST_POISONED ? memory.bytes : MOST_POISONED);
    size_t i = position_of(memory.start);
    table = realloc(table, ++count * sizeof *table);
    memmove(table + i + 1, table + i, (count - 1 - i) * sizeof *table);
    table[i] = memcpy(malloc(sizeof memory), &memory, sizeof memory);
    *start = memory.start;
    return CUDA_SUCCESS;
}

static void remove_memory(struct memory *memory)
{
    size_t i = position_of(memory->start);
    memmove(table + i, table + i + 1, (--count - i) * sizeof *table);
    if (memory->kind <= FROM_POOL)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)memory->offset,
                  (off_t)rounded(memory->bytes, (size_t)getpagesize()));
    if (memory->kind != REGISTERED)
        munmap(memory->contents, memory->bytes);
    free(memory);
}

void free_memory_of(CUcontext context)
{
    for (size_t i = count; i--;)
        if (table[i]->context == context)
            remove_memory(table[i]);
}

static char *map_file(int descriptor, uint64_t offset, size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)offset);
}

static CUresult allocate(enum memory_kind kind, size_t bytes, CUdeviceptr *start)
{
    REQUIRE(start && bytes, CUDA_ERROR_INVALID_VALUE);
    struct memory memory = {kind, .bytes = bytes, .offset = file_end};
    if (kind > FROM_POOL) {
        memory.contents =
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memory.start = (uintptr_t)memory.contents;
        return add(memory, start);
    }
    if (file < 0)
        file = memfd_create("cuda_stand_in", MFD_CLOEXEC);
    REQUIRE(memory.start = find_gap(bytes), CUDA_ERROR_OUT_OF_MEMORY);
    file_end += rounded(bytes, (size_t)getpagesize());
    REQUIRE(ftruncate(file, (off_t)file_end) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    memory.contents = map_file(file, memory.offset, bytes);
    return add(memory, start);
}

static CUresult release(uintptr_t start, unsigned kinds)
{
    struct memory *memory = memory_at(start);
    REQUIRE(memory && memory->start == start && kinds >> memory->kind & 1,
            CUDA_ERROR_INVALID_VALUE);
    if (memory->kind != IMPORTED) /* closing a handle promises no wait */
        finish_context(memory->context);
    if (memory->imports-- <= 1)
        remove_memory(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *start, size_t bytes)
{
    ENTER(true);
    return allocate(ON_DEVICE, bytes, start);
}

CUresult cuMemAllocAsync(CUdeviceptr *start, size_t bytes, CUstream stream)
{
    (void)stream;
    ENTER(true);
    return allocate(FROM_POOL, bytes, start);
}

CUresult cuMemAllocManaged(CUdeviceptr *start, size_t bytes, unsigned flags)
{
    ENTER(true);
    REQUIRE(flags, CUDA_ERROR_INVALID_VALUE);
    return allocate(MANAGED, bytes, start);
}

CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
{
    (void)flags;
    ENTER(true);
    CUdeviceptr address = 0;
    CUresult result = allocate(PINNED, bytes, &address);
    *start = (void *)(uintptr_t)address;
    return result;
}

CUresult cuMemAllocHost_v2(void **start, size_t bytes)
{
    return cuMemHostAlloc(start, bytes, 0);
}

CUresult cuMemHostRegister_v2(void *start, size_t bytes, unsigned flags)
{
    (void)flags;
    ENTER(true);
    size_t next = position_of((uintptr_t)start);
    REQUIRE(start && bytes && (next == count || table[next]->start >= (uintptr_t)start + bytes),
            CUDA_ERROR_INVALID_VALUE);
    return add((struct memory){REGISTERED, (uintptr_t)start, bytes, .contents = start},
               &(CUdeviceptr){0});
}

CUresult cuMemFree_v2(CUdeviceptr start)
{
    ENTER(false);
    return release(start, 1 << ON_DEVICE | 1 << FROM_POOL | 1 << MANAGED);
}

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream stream)
{
    (void)stream;
    return cuMemFree_v2(start);
}

CUresult cuMemFreeHost(void *start)
{
    ENTER(true);
    return release((uintptr_t)start, 1 << PINNED);
}

CUresult cuMemHostUnregister(void *start)
{
    ENTER(true);
    return release((uintptr_t)start, 1 << REGISTERED);
}

/* What this process maps counts too, since it keeps that memory in use. */
CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(true);
    *available = *total = SPACE_BYTES;
    for (size_t i = 0; i < count; i++)
        *available -= table[i]->kind <= IMPORTED ? table[i]->bytes : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    ENTER(true);
    const struct memory *memory = memory_at(address);
    REQUIRE(memory, CUDA_ERROR_NOT_FOUND);
    *(start ?: &address) = memory->start;
    *(bytes ?: &(size_t){0}) = memory->bytes;
    return CUDA_SUCCESS;
}

static CUresult describe(const struct memory *memory, uintptr_t address, unsigned attribute,
                         void *value)
{
#define ANSWER(type, expression)                \
    *(type *)value = memory ? (expression) : 0; \
    return CUDA_SUCCESS
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        ANSWER(CUcontext, memory->kind == FROM_POOL ? NULL : memory->context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        ANSWER(unsigned, memory->kind <= MANAGED ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        ANSWER(CUdeviceptr, address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        ANSWER(uintptr_t, memory->kind >= MANAGED ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        ANSWER(uint64_t, memory->id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        ANSWER(unsigned, memory->kind == MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        ANSWER(int, memory->device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        ANSWER(bool, memory->kind == ON_DEVICE);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        ANSWER(CUdeviceptr, memory->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        ANSWER(size_t, memory->bytes);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER(false);
    REQUIRE(memory_at(address), CUDA_ERROR_INVALID_VALUE);
    return describe(memory_at(address), address, attribute, value);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
CUresult cuPointerGetAttributes(unsigned wanted, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    ENTER(false);
    const struct memory *memory = memory_at(address);
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < wanted && !result; i++)
        result = describe(memory, address, attributes[i], values[i]);
    return result;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr start)
{
    ENTER(true);
    const struct memory *memory = memory_at(start);
    REQUIRE(memory && memory->kind == ON_DEVICE && memory->start == start,
            CUDA_ERROR_INVALID_VALUE);
    struct ipc_handle own = {getpid(),       file,          memory->device, memory->id,
                             memory->offset, memory->bytes, memory->start};
    memcpy(memset(handle, 0, sizeof *handle), &own, sizeof own);
    return CUDA_SUCCESS;
}

/* As on a real driver, a mapping of memory that its owner has since freed is in the way of whatever
 * now has that address. */
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *start, CUipcMemHandle handle, unsigned flags)
{
    ENTER(true);
    struct ipc_handle theirs;
    memcpy(&theirs, &handle, sizeof theirs);
    REQUIRE(theirs.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(theirs.device == current_context()->device ||
                (flags & CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && !getenv("CUDA_STAND_IN_NO_PEERS")),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    for (size_t i = 0; i < count; i++) {
        struct memory *old = table[i];
        if (old->kind != IMPORTED || old->owner != theirs.process ||
            old->context->device != current_context()->device ||
            old->owner_start >= theirs.start + theirs.bytes ||
            theirs.start >= old->owner_start + old->bytes)
            continue;
        REQUIRE(old->context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
        REQUIRE(old->offset == theirs.offset, CUDA_ERROR_ALREADY_MAPPED);
        old->imports++;
        *start = old->start;
        return CUDA_SUCCESS;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", theirs.process, theirs.file);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(descriptor >= 0, CUDA_ERROR_INVALID_HANDLE);
    char *contents = map_file(descriptor, theirs.offset, theirs.bytes);
    close(descriptor);
    return add((struct memory){IMPORTED, find_gap(theirs.bytes), theirs.bytes, contents,
                               .device = theirs.device, .imports = 1, .owner = theirs.process,
                               .offset = theirs.offset, .owner_start = theirs.start},
               start);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr start)
{
    ENTER(true);
    return release(start, 1 << IMPORTED);
}

void *stand_in_device_contents(void *address, size_t bytes)
{
    __attribute__((cleanup(leave))) CUresult refusal = enter(__func__, false);
    const struct memory *memory = memory_at((uintptr_t)address);
    size_t offset = memory ? (uintptr_t)address - memory->start : 0;
    return !refusal && memory && memory->kind == ON_DEVICE && bytes <= memory->bytes - offset
               ? memory->contents + offset
               : NULL;
}
