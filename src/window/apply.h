/* Doing an operation on mapped memory, for this process or on an origin's behalf.
 *
 * One aligned element of 4 or 8 bytes is updated by the processor's atomics, and anything else by
 * plain kernels, under the locks of the stripes that it touches. An atomic raises its slot's count
 * and then looks whether its stripe is open, so atomics of different processes write no common line
 * but their operand's. Whoever locks an open stripe waits for all the counts to fall, as in
 * Dekker's algorithm. It then stays guarded, and words take the lock too, until they have paid for
 * the next such scan. So on average no update's cost grows with the ranks. */
#pragma once

#include "datatype/buffer.h"
#include "window/state.h"

enum verb { VERB_PUT, VERB_GET, VERB_ACCUMULATE, VERB_COMPARE_AND_SWAP };

struct action {
    enum verb verb;
    struct op *op; /* of an accumulate */
    /* What goes to the target and what comes back; the type is NULL where nothing does. The source
     * of a compare-and-swap is the new value and then the expected one. */
    struct buffer source, result;
    int64_t source_bytes, result_bytes;
    int64_t offset, count; /* the elements in the window */
    struct datatype *type;
};

enum { LARGEST_COMPARED = 16 };

void apply(struct target *target, const struct action *action);

/* Updates a word of `size` bytes; with no `op`, swaps it if it equals `expected`. */
#define DEFINE_UPDATE_WORD(name, word_type)                                                   \
    ALWAYS_INLINE void name(_Atomic word_type *word, const struct op *op,                     \
                            const struct datatype *type, const void *operand,                 \
                            const void *expected, void *result)                               \
    {                                                                                         \
        int number = op ? atomic_load_explicit(&op->object.number, memory_order_relaxed) : 0; \
        word_type value = 0;                                                                  \
        word_type before = 0;                                                                 \
        if (number != NUMBER_MPI_NO_OP)                                                       \
            memcpy(&value, operand, sizeof value);                                            \
        if (!op) {                                                                            \
            memcpy(&before, expected, sizeof before);                                         \
            atomic_compare_exchange_strong(word, &before, value);                             \
        } else if (number == NUMBER_MPI_SUM && is_integer(type)) {                            \
            before = atomic_fetch_add(word, value);                                           \
        } else if (number == NUMBER_MPI_REPLACE) {                                            \
            before = atomic_exchange(word, value);                                            \
        } else {                                                                              \
            word_type after = before = atomic_load(word);                                     \
            while (number != NUMBER_MPI_NO_OP &&                                              \
                   (op_kernel_for(op, type)(operand, &before, &after, 1),                     \
                    !atomic_compare_exchange_weak(word, &before, after)))                     \
                ;                                                                             \
        }                                                                                     \
        if (result)                                                                           \
            memcpy(result, &before, sizeof before);                                           \
    }

static inline bool is_integer(const struct datatype *type)
{
    return type->element >= ELEMENT_INT8 && type->element <= ELEMENT_UINT64;
}

DEFINE_UPDATE_WORD(update_word32, uint32_t)
DEFINE_UPDATE_WORD(update_word64, uint64_t)

/* Whether one element of the type at `address` is a word that the processor updates atomically. */
ALWAYS_INLINE bool is_word(const struct datatype *type, uintptr_t address)
{
    return type->element != ELEMENT_NONE && (type->size == 8 || type->size == 4) &&
           !(address & (uintptr_t)(type->size - 1));
}

ALWAYS_INLINE struct stripe *stripe_at(const struct target *target, uintptr_t address)
{
    return &target->control->stripes[(address - (uintptr_t)target->memory) >> target->stripe_shift];
}

/* For a word and a checked operation. False, having done nothing, unless its stripe is open. */
ALWAYS_INLINE bool apply_to_word(struct target *target, void *word, const struct op *op,
                                 const struct datatype *type, const void *operand,
                                 const void *expected, void *result)
{
    atomic_int *running = &target->slot->atomics_running;
    struct stripe *stripe = stripe_at(target, (uintptr_t)word);
    bool biased = section_begin();
    atomic_fetch_add(running, 1);
    /* Pairs with the release in end_bulk(). */
    bool clear = atomic_load(&stripe->state) == STRIPE_OPEN;
    if (LIKELY(clear) && type->size == 8)
        update_word64(word, op, type, operand, expected, result);
    else if (LIKELY(clear))
        update_word32(word, op, type, operand, expected, result);
    if (LIKELY(biased))
        atomic_store_explicit(running, 0, memory_order_release);
    else
        atomic_fetch_sub_explicit(running, 1, memory_order_release);
    section_end(biased);
    return clear;
}
