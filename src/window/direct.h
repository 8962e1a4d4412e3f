/* The commonest calls on mapped memory, inline in the bindings, since a call would cost as much as
 * their work. Whatever they do not recognise, or is wrong, goes on to access.c or passive.c. */
#pragma once

#include "base/counters.h"
#include "hardware/copy.h"
#include "window/apply.h"

#include <stdlib.h>

INTERNAL FAST_THREAD_LOCAL struct breath window_breath;

int window_fetch_and_op_slowly(const void *origin, void *result, struct datatype *type, int rank,
                               int64_t displacement, struct op *op, struct window *window);
COLD int window_refuse_unlocked(const struct window *window, int rank);
int window_flush_remote(struct target *target, bool at_target);
int window_poll_once(void);

ALWAYS_INLINE bool epoch_is_open(struct window *window, struct target *target)
{
    return hold_on(target) >= HOLD_STARTED ||
           atomic_load_explicit(&window->fence, memory_order_relaxed) == FENCE_EPOCH;
}

/* The mapped address of `bytes` at `displacement` + `shift`, if they may be touched now; or NULL.
 */
ALWAYS_INLINE char *reach(struct window *window, int rank, int64_t displacement, int64_t shift,
                          int64_t bytes)
{
    if (UNLIKELY((unsigned)rank >= (unsigned)window->size))
        return NULL;
    struct target *target = &window->targets[rank];
    int64_t offset = 0;
    if (UNLIKELY(!target->direct || !epoch_is_open(window, target) ||
                 __builtin_mul_overflow(displacement, target->unit, &offset) ||
                 (offset | shift) < 0 ||
                 (uint64_t)offset + (uint64_t)shift > (uint64_t)target->size ||
                 bytes > target->size - offset - shift))
        return NULL;
    return target->memory + offset + shift;
}

ALWAYS_INLINE char *reach_run(struct window *window, int rank, int64_t displacement, int64_t count,
                              const struct datatype *type, int64_t *bytes)
{
    if (UNLIKELY(!type->contiguous || __builtin_mul_overflow(count, type->size, bytes) ||
                 *bytes <= 0))
        return NULL;
    return reach(window, rank, displacement, type->true_lower_bound, *bytes);
}

/* A word is copied in one piece, so that a target that polls it never sees half. */
ALWAYS_INLINE int copy_directly(void *to, const void *from, int64_t bytes)
{
    counter_add(&counters.window_direct, 1);
    if (bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (bytes == sizeof(uint32_t))
        memmove(to, from, sizeof(uint32_t));
    else if (llabs((intptr_t)to - (intptr_t)from) < bytes)
        memmove(to, from, (size_t)bytes);
    else
        copy_bytes(to, from, (size_t)bytes, COPY_PLAIN);
    return MPI_SUCCESS;
}

ALWAYS_INLINE bool updated_directly(struct window *window, int rank, int64_t displacement,
                                    const struct op *op, const struct datatype *type,
                                    const void *operand, const void *expected, void *result)
{
    char *word = reach(window, rank, displacement, 0, type->size);
    if (UNLIKELY(!word || !is_word(type, (uintptr_t)word) ||
                 !apply_to_word(&window->targets[rank], word, op, type, operand, expected, result)))
        return false;
    counter_add(&counters.window_direct, 1);
    return true;
}

ALWAYS_INLINE int window_put(const void *origin, int64_t origin_count, struct datatype *origin_type,
                             int rank, int64_t displacement, int64_t target_count,
                             struct datatype *target_type, struct window *window)
{
    int64_t bytes = 0;
    char *memory = reach_run(window, rank, displacement, target_count, target_type, &bytes);
    if (LIKELY(memory && origin && origin_type == target_type && origin_count == target_count)) {
        stores_unflushed = true;
        return copy_directly(memory, datatype_first_byte(origin_type, origin), bytes);
    }
    return window_start_put(origin, origin_count, origin_type, rank, displacement, target_count,
                            target_type, window, NULL);
}

ALWAYS_INLINE int window_get(void *origin, int64_t origin_count, struct datatype *origin_type,
                             int rank, int64_t displacement, int64_t target_count,
                             struct datatype *target_type, struct window *window)
{
    int64_t bytes = 0;
    char *memory = reach_run(window, rank, displacement, target_count, target_type, &bytes);
    if (LIKELY(memory && origin && origin_type == target_type && origin_count == target_count))
        return copy_directly(datatype_first_byte(origin_type, origin), memory, bytes);
    return window_start_get(origin, origin_count, origin_type, rank, displacement, target_count,
                            target_type, window, NULL);
}

ALWAYS_INLINE bool updates_words(const struct op *op, const struct datatype *type)
{
    return op_kernel_for(op, type) || op == op_predefined(NUMBER_MPI_REPLACE);
}

ALWAYS_INLINE int window_accumulate(const void *origin, int64_t origin_count,
                                    struct datatype *origin_type, int rank, int64_t displacement,
                                    int64_t target_count, struct datatype *target_type,
                                    struct op *op, struct window *window)
{
    if (origin && origin_count == 1 && target_count == 1 && origin_type == target_type &&
        updates_words(op, target_type) &&
        updated_directly(window, rank, displacement, op, target_type, origin, origin, NULL))
        return MPI_SUCCESS;
    return window_start_accumulate(origin, origin_count, origin_type, rank, displacement,
                                   target_count, target_type, op, window, NULL);
}

ALWAYS_INLINE int window_fetch_and_op(const void *origin, void *result, struct datatype *type,
                                      int rank, int64_t displacement, struct op *op,
                                      struct window *window)
{
    if (LIKELY(((origin && updates_words(op, type)) || op == op_predefined(NUMBER_MPI_NO_OP)) &&
               result &&
               updated_directly(window, rank, displacement, op, type, origin, origin, result)))
        return MPI_SUCCESS;
    return window_fetch_and_op_slowly(origin, result, type, rank, displacement, op, window);
}

/* Programs spin on these calls until another rank acts, and that one may need this one's messages
 * to move, or its core. */
ALWAYS_INLINE int breathe(const struct window *window)
{
    return UNLIKELY(--window_breath.calls_left < 0 || window->serves) ? window_poll_once()
                                                                      : MPI_SUCCESS;
}

/* Only a store can still be on its way. In a shared window it may be the program's own. */
ALWAYS_INLINE void flush_mapped(const struct window *window)
{
    if (stores_unflushed || window->flavor == MPI_WIN_FLAVOR_SHARED) {
        stores_unflushed = false;
        memory_barrier();
    } else {
        light_barrier();
    }
}

ALWAYS_INLINE bool is_locked(struct window *window, int rank)
{
    return (unsigned)rank < (unsigned)window->size &&
           hold_on(&window->targets[rank]) >= HOLD_UNCHECKED;
}

ALWAYS_INLINE int flush(struct window *window, int rank, bool at_target)
{
    if (UNLIKELY(!is_locked(window, rank)))
        return window_refuse_unlocked(window, rank);
    struct target *target = &window->targets[rank];
    if (UNLIKELY(!target->direct))
        return window_flush_remote(target, at_target);
    if (at_target)
        flush_mapped(window);
    return breathe(window);
}

ALWAYS_INLINE int window_flush(int rank, struct window *window)
{
    return flush(window, rank, true);
}

ALWAYS_INLINE int window_flush_local(int rank, struct window *window)
{
    return flush(window, rank, false);
}
