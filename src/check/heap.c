/* A chunk is two words and then the block. The first word is the tail of the block before, and the
 * second the chunk's size with flags. The main arena's chunks follow each other up to the break. */
#include "check/heap.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORD = sizeof(size_t),
    HEADER = 2 * WORD,
    SMALLEST_CHUNK = 4 * WORD,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    /* Finding a block takes a step for each one before it. Each call earns some. */
    STEPS_EARNED = 500,
    MOST_STEPS_SAVED = 1 << 22,
};

static uintptr_t heap_start; /* 0 if malloc() is not the one that this file knows */
static _Atomic int64_t steps_saved = MOST_STEPS_SAVED;

static uintptr_t first_break(void)
{
    enum { FIELD = 47, NAME_FIELD = 2 }; /* start_brk in proc(5) */
    char line[2048] = "";
    FILE *stat = fopen("/proc/self/stat", "re");
    const char *field = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    for (int i = NAME_FIELD; field && i < FIELD; i++)
        field = strchr(field + 1, ' ');
    if (stat)
        fclose(stat);
    return field ? strtoull(field, NULL, 10) : 0;
}

void heap_open(void)
{
    Dl_info allocator, library;
    if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
        dladdr(gnu_get_libc_version(), &library) && allocator.dli_fbase == library.dli_fbase)
        heap_start = (first_break() + HEADER - 1) / HEADER * HEADER;
}

static size_t word_at(uintptr_t address)
{
    return *(volatile size_t *)address;
}

/* 0 if it cannot be a chunk's. */
static size_t size_of_chunk(uintptr_t chunk, uintptr_t heap_end)
{
    size_t size = word_at(chunk + WORD) & ~(size_t)PREVIOUS_IN_USE;
    return size % HEADER || size < SMALLEST_CHUNK || size > heap_end - chunk ? 0 : size;
}

static struct heap_block walk_to(uintptr_t address, uintptr_t heap_end)
{
    uintptr_t chunk = heap_start;
    size_t size = 0;
    int64_t steps = 0;
    for (; (size = size_of_chunk(chunk, heap_end)) && chunk + size + WORD <= address; steps++) {
        chunk += size;
        if (heap_end - chunk < SMALLEST_CHUNK)
            return (struct heap_block){0};
    }
    steps_saved -= steps;
    if (!size || address < chunk + HEADER)
        return (struct heap_block){0};
    bool is_last = heap_end - (chunk + size) < SMALLEST_CHUNK;
    return (struct heap_block){{chunk + HEADER, chunk + size + WORD, NULL},
                               is_last || !(word_at(chunk + size + WORD) & PREVIOUS_IN_USE)};
}

/* A large block has a mapping of its own. Only its first byte can be recognized. */
static struct heap_block mapped_block_at(uintptr_t address)
{
    size_t page = (size_t)getpagesize();
    if (address % page != HEADER || word_at(address - HEADER) ||
        word_at(address - WORD) % page != IS_MAPPED)
        return (struct heap_block){0};
    return (struct heap_block){
        {address, address - HEADER + word_at(address - WORD) - IS_MAPPED, NULL}, false};
}

struct heap_block heap_block_at(uintptr_t address, uintptr_t bytes)
{
    uintptr_t heap_end = (uintptr_t)sbrk(0);
    if (!heap_start)
        return (struct heap_block){0};
    if (address < heap_start + HEADER || address >= heap_end)
        return mapped_block_at(address);
    size_t seeming = address % HEADER ? 0 : size_of_chunk(address - HEADER, heap_end);
    int64_t saved = smaller(atomic_load(&steps_saved) + STEPS_EARNED, MOST_STEPS_SAVED);
    steps_saved = saved;
    if (saved < (seeming && seeming - WORD < bytes ? -MOST_STEPS_SAVED : 0))
        return (struct heap_block){0};
    struct heap_block block = walk_to(address, heap_end);
    /* Another thread may have changed the chunks on the way, so bad news is confirmed. */
    for (int i = 0;
         i < 3 && block.allocation.end && (block.is_free || bytes > block.allocation.end - address);
         i++) {
        struct heap_block again = walk_to(address, (uintptr_t)sbrk(0));
        if (again.allocation.end != block.allocation.end || again.is_free != block.is_free)
            return (struct heap_block){0};
    }
    return block;
}
