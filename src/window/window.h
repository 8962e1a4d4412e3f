/* One-sided communication. Every function checks its own ranks, displacements, assertions and
 * epochs. A rank may be MPI_PROC_NULL. */
#pragma once

#include "comm/comm.h"

struct datatype;
struct op;

/* It starts with `struct annotated`. */
struct window;

/* `base` of an allocation or a query points to a pointer. */
int window_create(void *base, int64_t size, int64_t unit, struct info *info, struct comm *comm,
                  struct window **window);
int window_allocate(int64_t size, int64_t unit, struct info *info, struct comm *comm, void *base,
                    struct window **window);
int window_allocate_shared(int64_t size, int64_t unit, struct info *info, struct comm *comm,
                           void *base, struct window **window);
int window_create_dynamic(struct info *info, struct comm *comm, struct window **window);
int window_free(struct window **handle);
/* Frees what failed windows have left, when the process ends. */
void windows_close(void);

int window_attach(struct window *window, void *base, int64_t size);
int window_detach(struct window *window, const void *base);
int window_shared_query(struct window *window, int rank, int64_t *size, int64_t *unit, void *base);
int window_group(struct window *window, struct group **group);
/* Whom its ranks name. */
const struct team *window_team(const struct window *window);
int window_set_info(struct window *window, struct info *info);
int window_get_info(struct window *window, struct info **info);

/* With MPI_NO_OP the three origin arguments are ignored, and `origin_type` may be NULL. */
int window_get_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type,
                          void *result, int64_t result_count, struct datatype *result_type,
                          int rank, int64_t displacement, int64_t target_count,
                          struct datatype *target_type, struct op *op, struct window *window);
int window_compare_and_swap(const void *origin, const void *compare, void *result,
                            struct datatype *type, int rank, int64_t displacement,
                            struct window *window);

int window_start_put(const void *origin, int64_t origin_count, struct datatype *origin_type,
                     int rank, int64_t displacement, int64_t target_count,
                     struct datatype *target_type, struct window *window, struct request **request);
int window_start_get(void *origin, int64_t origin_count, struct datatype *origin_type, int rank,
                     int64_t displacement, int64_t target_count, struct datatype *target_type,
                     struct window *window, struct request **request);
int window_start_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type,
                            int rank, int64_t displacement, int64_t target_count,
                            struct datatype *target_type, struct op *op, struct window *window,
                            struct request **request);
int window_start_get_accumulate(const void *origin, int64_t origin_count,
                                struct datatype *origin_type, void *result, int64_t result_count,
                                struct datatype *result_type, int rank, int64_t displacement,
                                int64_t target_count, struct datatype *target_type, struct op *op,
                                struct window *window, struct request **request);

int window_fence(int assertions, struct window *window);
int window_post(struct group *group, int assertions, struct window *window);
int window_start(struct group *group, int assertions, struct window *window);
int window_complete(struct window *window);
int window_wait(struct window *window);
int window_test(struct window *window, int *flag);

int window_lock(int type, int rank, int assertions, struct window *window);
int window_unlock(int rank, struct window *window);
int window_lock_all(int assertions, struct window *window);
int window_unlock_all(struct window *window);
int window_flush_all(struct window *window);
int window_flush_local_all(struct window *window);
int window_sync(struct window *window);
