/* Every kind of window, behind one face. */
#pragma once

#include "check.h"

#include <stdbool.h>
#include <string.h>

enum flavor { ALLOCATED, CREATED, CREATED_SHAREABLE, SHARED, SHARED_APART, DYNAMIC, FLAVORS };
enum { MOST_RANKS = 8 };

struct window {
    MPI_Win handle;
    enum flavor flavor;
    char *memory;
    MPI_Aint starts[MOST_RANKS]; /* the displacement of each rank's first byte */
};

static int rank, size;

/* With LAST_RANK_APART set, that rank reaches and is reached by messages, as if on another host. */
static inline void begin(int thread_level)
{
    const char *own = getenv("WEFT_JOB_RANK");
    const char *all = getenv("WEFT_JOB_SIZE");
    if (getenv("LAST_RANK_APART")) {
        CHECK(own && all);
        if (strtol(own, NULL, 10) == strtol(all, NULL, 10) - 1)
            setenv("WEFT_DIRECT_WINDOWS", "off", 1);
    }
    int provided = 0;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK(size <= MOST_RANKS && provided >= thread_level);
}

/* Zeroed, with displacements in bytes. */
static inline struct window open_window(enum flavor flavor, MPI_Aint bytes)
{
    struct window window = {.flavor = flavor};
    if (flavor == CREATED || flavor == DYNAMIC)
        window.memory = malloc(bytes);
    if (flavor == CREATED_SHAREABLE)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.memory);

    if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.handle);
    } else if (flavor == SHARED || flavor == SHARED_APART) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "alloc_shared_noncontig", flavor == SHARED ? "false" : "true");
        MPI_Win_allocate_shared(bytes, 1, info, MPI_COMM_WORLD, &window.memory, &window.handle);
        MPI_Info_free(&info);
    } else if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
        MPI_Win_attach(window.handle, window.memory, bytes);
        MPI_Get_address(window.memory, &window.starts[rank]);
    } else {
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
    }
    memset(window.memory, 0, bytes);
    MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, window.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return window;
}

static inline void close_window(struct window *window)
{
    CHECK_EQUAL(MPI_Win_free(&window->handle), MPI_SUCCESS);
    if (window->flavor == CREATED || window->flavor == DYNAMIC)
        free(window->memory);
    if (window->flavor == CREATED_SHAREABLE)
        MPI_Free_mem(window->memory);
}
