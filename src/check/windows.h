/* WEFT_CHECK around one-sided calls. Each does nothing for a window that is not checked. */
#pragma once

#include "window/window.h"

enum access_kind {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ATOMIC_READ,
    ACCESS_ATOMIC_UPDATE,
    ACCESS_KINDS
};

/* One side of an access. `type` is NULL if the call lacks it. */
struct window_side {
    const void *buffer; /* ignored for the target */
    int64_t count;
    struct datatype *type;
};

struct window_access {
    struct window_side origin, result, target; /* a get has only a result */
    int rank;
    int64_t displacement;
    struct op *op; /* or NULL */
    bool is_atomic, has_request;
};

/* Before the call, and after it has succeeded. */
void check_access_begin(struct window *window, const struct window_access *access);
int check_access_end(struct window *window, const struct window_access *access);

/* After these have succeeded. */
void check_window_made(struct window *window, struct comm *comm);
void check_window_post(struct window *window, const struct group *group, int assertions);
void check_window_start(struct window *window, const struct group *group, int assertions);
void check_window_waited(struct window *window);

/* Before these. `rank` is EVERY_TARGET for all. An unlock counts as a flush. */
enum { EVERY_TARGET = INT32_MIN };
void check_window_fence(struct window *window, int assertions);
void check_window_complete(struct window *window);
void check_window_flush(struct window *window, int rank, bool is_local);

/* Around MPI_Win_free. */
void *check_window_before_free(struct window *window);
void check_window_freed(void *before);

void windows_forget(void);
