/* The memory that is attached to a dynamic window. */
#include "window/state.h"

#include "base/allocate.h"

#include <inttypes.h>
#include <stdlib.h>

static int check_dynamic(const struct window *window)
{
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return FAIL(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
    return MPI_SUCCESS;
}

int window_attach(struct window *window, void *base, int64_t size)
{
    int error = check_dynamic(window);
    if (error)
        return error;
    if (size < 0)
        return FAIL(MPI_ERR_SIZE, "size is %" PRId64 "; it must not be negative", size);
    uintptr_t start = (uintptr_t)base;
    uintptr_t end = start + (uintptr_t)size;
    lock_acquire(&window->lock);
    struct interval *region = size ? interval_next(window->regions, start, end, NULL) : NULL;
    if (region) {
        error = FAIL(MPI_ERR_RMA_ATTACH,
                     "%" PRId64 " bytes at %p overlap the memory attached at %p; detach that first",
                     size, base, (void *)region->start);
    } else if (size) {
        region = allocate(1, sizeof *region);
        *region = (struct interval){.start = start, .end = end};
        interval_insert(&window->regions, region);
    } else {
        window->empty_regions++;
    }
    lock_release(&window->lock);
    return error;
}

static void remove_region(struct window *window, struct interval *region)
{
    interval_remove(&window->regions, region);
    free(region);
}

int window_detach(struct window *window, const void *base)
{
    int error = check_dynamic(window);
    if (error)
        return error;
    lock_acquire(&window->lock);
    struct interval *region = interval_at(window->regions, (uintptr_t)base);
    if (region && region->start == (uintptr_t)base)
        remove_region(window, region);
    else if (window->empty_regions)
        window->empty_regions--;
    else
        error = FAIL(MPI_ERR_BASE, "base is %p, where no attached memory starts", base);
    lock_release(&window->lock);
    return error;
}

void regions_clear(struct window *window)
{
    while (window->regions)
        remove_region(window, window->regions);
}

static bool span_is_attached(const struct window *window, int64_t address, struct span span)
{
    uintptr_t start = (uintptr_t)address + (uintptr_t)span.first;
    uintptr_t end = start + (uintptr_t)span.bytes;
    if (end < start)
        return false;
    for (const struct interval *region = NULL; start < end; start = region->end)
        if (!(region = interval_at(window->regions, start)))
            return false;
    return true;
}

/* A datatype may step over memory that is not attached. */
static bool runs_are_attached(const struct window *window, int64_t address, int64_t bytes,
                              const struct datatype *type)
{
    struct span runs[64];
    for (int64_t offset = 0; offset < bytes;) {
        int count = datatype_runs(type, offset, bytes - offset, runs, COUNT_OF(runs));
        for (int i = 0; i < count; offset += runs[i++].bytes)
            if (!span_is_attached(window, address, runs[i]))
                return false;
    }
    return true;
}

bool regions_hold(struct window *window, int64_t address, int64_t count,
                  const struct datatype *type)
{
    lock_acquire(&window->lock);
    bool held = span_is_attached(window, address, datatype_span(type, count)) ||
                runs_are_attached(window, address, count * type->size, type);
    lock_release(&window->lock);
    return held;
}
