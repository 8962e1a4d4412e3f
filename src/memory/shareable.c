/* The pool. Every byte of every arena is in one block, whose record lies elsewhere, so that free
 * pages stay untouched and a stray pointer is recognised. Free neighbours are always joined. */
#include "memory/shareable.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/descriptor.h"
#include "base/report.h"
#include "memory/arena.h"
#include "memory/cache.h"
#include "memory/interval.h"
#include "memory/passing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_ARENA = 16 << 20,
    KEPT_BYTES = 32 << 20, /* of freed pages, to spare the next allocations their page faults */
    SIZE_BITS = 56,        /* no address space is larger */
    BINS = 64,
    TRIES_IN_BIN = 8,
};

struct shareable_block {
    struct interval range;
    struct arena *arena;
    bool is_free;
    /* Only while it is free. */
    struct link link;
    uintptr_t dirty_start, dirty_end; /* outside these, its whole pages have been given back */
};

/* Not a biased lock: it is held across fork(), by any thread. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list arenas;
static atomic_int arena_count;
static struct interval *blocks;
static struct list bins[ARENA_KINDS][BINS]; /* free blocks, by the logarithm of their size */
static uint64_t generation;
static size_t dirty_bytes;

static size_t size_of(const struct shareable_block *block)
{
    return block->range.end - block->range.start;
}

static struct arena *arena_of(struct link *link)
{
    return CONTAINER_OF(link, struct arena, link);
}

static int bin_number(size_t size)
{
    return BINS - 1 - __builtin_clzll(size);
}

static struct list *bin_of(const struct shareable_block *block)
{
    return &bins[block->arena->kind][bin_number(size_of(block))];
}

/* Records the part [start, end) of `whole`, if it is not empty. */
static struct shareable_block *add_block(const struct shareable_block *whole, uintptr_t start,
                                         uintptr_t end, bool is_free)
{
    if (start == end)
        return NULL;
    struct shareable_block *block = allocate(1, sizeof *block);
    *block = (struct shareable_block){
        .range = {.start = start, .end = end}, .arena = whole->arena, .is_free = is_free};
    interval_insert(&blocks, &block->range);
    if (!is_free)
        return block;
    list_append(bin_of(block), &block->link);
    if (whole->dirty_start < end && start < whole->dirty_end) {
        block->dirty_start = larger((int64_t)start, (int64_t)whole->dirty_start);
        block->dirty_end = smaller((int64_t)end, (int64_t)whole->dirty_end);
        dirty_bytes += block->dirty_end - block->dirty_start;
    }
    return block;
}

static struct shareable_block remove_block(struct shareable_block *block)
{
    struct shareable_block removed = *block;
    interval_remove(&blocks, &block->range);
    if (block->is_free)
        list_remove(bin_of(block), &block->link);
    dirty_bytes -= block->dirty_end - block->dirty_start;
    free(block);
    return removed;
}

/* Each arena adds at least half as much again, so that descriptors stay few. */
static struct shareable_block *add_arena(size_t least, unsigned kind)
{
    size_t total = 0;
    LIST_FOR_EACH (link, &arenas)
        total += arena_of(link)->kind == kind ? arena_of(link)->segment.size : 0;
    least = round_up(least, HUGE_PAGE);
    size_t ample = round_up(larger(FIRST_ARENA, (int64_t)total / 2), HUGE_PAGE);
    struct arena *arena = ample > least ? arena_create(ample, kind) : NULL;
    if (!arena && !(arena = arena_create(least, kind)))
        return NULL;
    list_append(&arenas, &arena->link);
    arena_count++;
    uintptr_t base = (uintptr_t)arena->segment.base;
    return add_block(&(struct shareable_block){.arena = arena}, base, base + arena->segment.size,
                     true);
}

static void remove_arena(struct arena *arena)
{
    list_remove(&arenas, &arena->link);
    arena_count--;
    generation++;
    arena_destroy(arena);
}

/* Peers' idle mappings keep a closed arena's file alive, so its pages are given back too. */
static void give_back(struct shareable_block *block)
{
    struct arena *arena = block->arena;
    arena_give_back(arena, block->range.start, block->range.end);
    dirty_bytes -= block->dirty_end - block->dirty_start;
    block->dirty_start = block->dirty_end = 0;
    if (size_of(block) == arena->segment.size) {
        remove_block(block);
        remove_arena(arena);
    }
}

static void give_back_all(void)
{
    for (int bin = 0; bin < ARENA_KINDS * BINS; bin++) {
        for (struct link *link = bins[bin / BINS][bin % BINS].first; link;) {
            struct shareable_block *block = CONTAINER_OF(link, struct shareable_block, link);
            link = link->next;
            if (block->dirty_end)
                give_back(block);
        }
    }
}

static struct shareable_block *find_free(size_t size, size_t alignment, unsigned kind)
{
    for (int bin = bin_number(size); bin < BINS; bin++) {
        struct link *link = bins[kind][bin].last;
        for (int tries = 0; link && tries < TRIES_IN_BIN; tries++, link = link->previous) {
            struct shareable_block *block = CONTAINER_OF(link, struct shareable_block, link);
            if (round_up(block->range.start, alignment) + size <= block->range.end)
                return block;
        }
    }
    return add_arena(size + (alignment > (size_t)getpagesize() ? alignment : 0), kind);
}

static void join_neighbour(struct shareable_block *joined, uintptr_t address)
{
    struct shareable_block *found = (struct shareable_block *)interval_at(blocks, address);
    if (!found || !found->is_free || found->arena != joined->arena)
        return;
    struct shareable_block neighbour = remove_block(found);
    if (address < joined->range.start) {
        joined->range.start = neighbour.range.start;
        joined->dirty_start = neighbour.dirty_end ? neighbour.dirty_start : joined->dirty_start;
    } else {
        joined->range.end = neighbour.range.end;
        joined->dirty_end = neighbour.dirty_end ? neighbour.dirty_end : joined->dirty_end;
    }
}

static void count(const struct shareable_block *block, int sign)
{
    counter_add(&counters.shareable_bytes, sign * (int64_t)size_of(block));
    if (block->arena->kind & ARENA_HUGE)
        counter_add(&counters.huge_page_bytes, sign * (int64_t)size_of(block));
}

static void free_block(struct shareable_block *block)
{
    count(block, -1);
    struct shareable_block joined = remove_block(block);
    if (joined.arena->is_inherited)
        return;
    joined.dirty_start = joined.range.start;
    joined.dirty_end = joined.range.end;
    join_neighbour(&joined, joined.range.start - 1);
    join_neighbour(&joined, joined.range.end);
    block = add_block(&joined, joined.range.start, joined.range.end, true);
    if (joined.arena->kind & ARENA_HUGE) /* they are few, and other ranks may want them */
        give_back(block);
    else if (dirty_bytes > KEPT_BYTES)
        give_back_all();
}

static void *allocate_from(size_t size, size_t alignment, unsigned kind)
{
    size_t unit = kind & ARENA_HUGE ? HUGE_PAGE : CACHE_LINE;
    size = round_up(size ? size : 1, unit);
    alignment = alignment > unit ? alignment : unit;
    struct shareable_block *found = find_free(size, alignment, kind);
    if (!found)
        return NULL;
    struct shareable_block whole = remove_block(found);
    uintptr_t start = round_up(whole.range.start, alignment);
    add_block(&whole, whole.range.start, start, true);
    add_block(&whole, start + size, whole.range.end, true);
    struct shareable_block *block = add_block(&whole, start, start + size, false);
    count(block, 1);
    if (arena_claim(block->arena, start, start + size))
        return (void *)start;
    free_block(block);
    return NULL;
}

/* The parent must not go on writing until the child has its copy: it waits for the pipe to close.
 */
static int copying[2];

static void before_fork(void)
{
    pthread_mutex_lock(&mutex);
    bool must_copy = false;
    LIST_FOR_EACH (link, &arenas)
        must_copy |= arena_of(link)->kind & ARENA_COPIED_BY_FORK;
    copying[0] = -1;
    if (must_copy && descriptor_keep_pair(pipe2(copying, O_CLOEXEC), copying))
        report_fatal(
            "cannot make a pipe for fork(): %m. Raise the limit on open files (ulimit -n)");
}

static void after_fork_in_parent(void)
{
    if (copying[0] >= 0) {
        close(copying[1]);
        TEMP_FAILURE_RETRY(read(copying[0], &(char){0}, 1));
        close(copying[0]);
    }
    pthread_mutex_unlock(&mutex);
}

static void after_fork_in_child(void)
{
    LIST_FOR_EACH (link, &arenas)
        arena_inherit(arena_of(link));
    arenas = (struct list){0};
    arena_count = 0;
    dirty_bytes = 0;
    memset(bins, 0, sizeof bins);
    if (copying[0] >= 0) {
        close(copying[0]);
        close(copying[1]);
    }
    pthread_mutex_unlock(&mutex);
}

static void watch_forks(void)
{
    if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child))
        report_fatal("there is no memory for a handler of fork()");
}

/* Falls back to ordinary pages. */
static void *allocate_shareable(size_t size, size_t alignment, unsigned kind)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if ((size | alignment) >> SIZE_BITS)
        return NULL;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
    void *memory =
        kind & ARENA_HUGE && size >= HUGE_PAGE ? allocate_from(size, alignment, kind) : NULL;
    if (!memory)
        memory = allocate_from(size, alignment, kind & ~(unsigned)ARENA_HUGE);
    pthread_mutex_unlock(&mutex);
    return memory;
}

void *shareable_allocate(size_t size, size_t alignment)
{
    return allocate_shareable(size, alignment, ARENA_HUGE | ARENA_COPIED_BY_FORK);
}

void *shareable_allocate_common(size_t size, size_t alignment)
{
    return allocate_shareable(size, alignment, ARENA_HUGE);
}

void *shareable_allocate_sparse(size_t size, size_t alignment)
{
    return allocate_shareable(size, alignment, 0);
}

bool shareable_free(void *memory)
{
    pthread_mutex_lock(&mutex);
    struct shareable_block *block =
        (struct shareable_block *)interval_at(blocks, (uintptr_t)memory);
    bool allocated = block && !block->is_free && block->range.start == (uintptr_t)memory;
    if (allocated)
        free_block(block);
    pthread_mutex_unlock(&mutex);
    return allocated;
}

bool shareable_locate(const void *memory, size_t length, struct shareable_place *place)
{
    if (!atomic_load_explicit(&arena_count, memory_order_relaxed))
        return false;
    bool found = false;
    pthread_mutex_lock(&mutex);
    for (struct link *link = arenas.last; link && !found; link = link->previous) {
        const struct segment *segment = &arena_of(link)->segment;
        size_t offset = (uintptr_t)memory - (uintptr_t)segment->base;
        found = arena_has_file(arena_of(link)) && offset < segment->size &&
                length <= segment->size - offset;
        if (found)
            *place = (struct shareable_place){segment->name, segment->size, offset, generation};
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

/* Memory that the program has not freed stays mapped: it may go on reading it after MPI ends. */
void shareable_close(void)
{
    cache_close();
    pthread_mutex_lock(&mutex);
    give_back_all();
    for (struct link *link = arenas.first; link;) {
        const struct segment *segment = &arena_of(link)->segment;
        link = link->next;
        struct shareable_block *block =
            (struct shareable_block *)interval_at(blocks, (uintptr_t)segment->base);
        if (block->is_free && size_of(block) == segment->size)
            give_back(block);
    }
    pthread_mutex_unlock(&mutex);
    passing_close();
}
