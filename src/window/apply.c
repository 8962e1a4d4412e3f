#include "window/device.h"

#include <sched.h>

enum {
    STAGED_BYTES = 8 << 10,  /* at a time, if bytes are packed, or read and then updated */
    LOCKED_BYTES = 64 << 10, /* at a time otherwise, so that no one is kept out for long */
    SPINS_BEFORE_YIELD = 200,
    LOCKED_WORDS_PER_SLOT = 4,
};

/* Not progress_wait(): this runs in handlers too, and what it waits for needs only a core. */
static void back_off(int *spins)
{
    if (++*spins < SPINS_BEFORE_YIELD)
        cpu_relax();
    else
        sched_yield();
}

struct held_stripes {
    struct stripe *first, *last;
    bool opens;
};

/* Says whether it was open. */
static bool lock_stripe(struct stripe *stripe)
{
    for (int spins = 0;; back_off(&spins)) {
        int state = atomic_load_explicit(&stripe->state, memory_order_relaxed);
        if (state != STRIPE_LOCKED &&
            atomic_compare_exchange_strong(&stripe->state, &state, STRIPE_LOCKED))
            return state == STRIPE_OPEN;
    }
}

/* For packed bytes [offset, offset + bytes) of the action's elements at `memory`. */
static struct held_stripes begin_bulk(struct target *target, void *memory,
                                      const struct action *action, int64_t offset, int64_t bytes)
{
    struct control *control = target->control;
    struct span span = action->type->contiguous
                           ? (struct span){action->type->true_lower_bound + offset, bytes}
                           : datatype_span(action->type, action->count);
    uintptr_t start = (uintptr_t)memory + (uintptr_t)span.first;
    struct held_stripes held = {.first = stripe_at(target, start),
                                .last = stripe_at(target, start + (uintptr_t)span.bytes - 1)};
    bool was_open = false;
    for (struct stripe *stripe = held.first; stripe <= held.last; stripe++)
        was_open |= lock_stripe(stripe);
    int slots = atomic_load_explicit(&control->slots_taken, memory_order_relaxed);
    for (int i = 0, spins = 0; was_open && i < slots; i++)
        while (atomic_load(&control->slots[i].atomics_running)) /* pairs with apply_to_word() */
            back_off(&spins);
#if defined(__SANITIZE_THREAD__) /* it cannot see that another process has made that scan */
    (void)atomic_load(&target->slot->atomics_running);
#endif
    held.opens = action->count == 1 && is_word(action->type, start) &&
                 ++held.first->locked_words >= LOCKED_WORDS_PER_SLOT * slots;
    if (held.opens)
        held.first->locked_words = 0;
    return held;
}

static void end_bulk(struct held_stripes held)
{
    for (struct stripe *stripe = held.first; stripe <= held.last; stripe++)
        atomic_store_explicit(&stripe->state, held.opens ? STRIPE_OPEN : STRIPE_GUARDED,
                              memory_order_release);
}

static bool is_scattered(const struct buffer *elements)
{
    return elements->type && !elements->type->contiguous;
}

static char *packed_at(const struct buffer *elements, int64_t offset)
{
    return datatype_first_byte(elements->type, elements->address) + offset;
}

/* Packed bytes [offset, offset + bytes) of the target. */
static void accumulate_piece(struct target *target, void *memory, const struct action *action,
                             int64_t offset, int64_t bytes)
{
    _Alignas(CACHE_LINE) char staged_source[STAGED_BYTES];
    _Alignas(CACHE_LINE) char staged_result[STAGED_BYTES];
    const struct buffer *source = &action->source;
    const struct buffer *result = &action->result;
    int64_t updated = smaller(bytes, action->source_bytes - offset);
    if (updated > 0 && is_scattered(source))
        datatype_pack(source->type, source->address, offset, staged_source, updated);

    struct held_stripes held = begin_bulk(target, memory, action, offset, bytes);
    if (result->type)
        datatype_pack(action->type, memory, offset,
                      is_scattered(result) ? staged_result : packed_at(result, offset), bytes);
    if (updated > 0)
        op_accumulate(action->op, action->type, memory, offset,
                      is_scattered(source) ? staged_source : packed_at(source, offset), updated);
    end_bulk(held);

    if (is_scattered(result))
        datatype_unpack(result->type, result->address, offset, staged_result, bytes);
}

static void accumulate(struct target *target, void *memory, const struct action *action)
{
    int64_t step =
        is_scattered(&action->source) || action->result.type ? STAGED_BYTES : LOCKED_BYTES;
    step -= step % action->type->basic->size;
    int64_t bytes = larger(action->source_bytes, action->result_bytes);
    for (int64_t offset = 0; offset < bytes; offset += step)
        accumulate_piece(target, memory, action, offset, smaller(step, bytes - offset));
}

static void compare_and_swap(struct target *target, void *memory, const struct action *action)
{
    size_t size = (size_t)action->result_bytes;
    const char *values = action->source.address;
    char before[LARGEST_COMPARED];
    struct held_stripes held = begin_bulk(target, memory, action, 0, action->result_bytes);
    memcpy(before, memory, size);
    if (memcmp(before, values + size, size) == 0)
        memcpy(memory, values, size);
    end_bulk(held);
    memcpy(action->result.address, before, size);
}

/* Twins take locks, which a handler that waits for the stripes would hold. So handlers are kept
 * out. */
static void update_with_twins(struct target *target, void *memory, const struct action *action)
{
    progress_hold();
    struct held_stripes held =
        begin_bulk(target, memory, action, 0, action->count * action->type->size);
    apply_with_twins(memory, action);
    end_bulk(held);
    progress_release();
}

static bool applied_as_word(struct target *target, void *memory, const struct action *action)
{
    const struct buffer *source = &action->source;
    const struct buffer *result = &action->result;
    if (action->count != 1 || !is_word(action->type, (uintptr_t)memory) || is_scattered(source) ||
        is_scattered(result))
        return false;
    void *before = result->type ? packed_at(result, 0) : NULL;
    if (!action->source_bytes)
        return apply_to_word(target, memory, op_predefined(NUMBER_MPI_NO_OP), action->type, memory,
                             memory, before);
    const char *operand = packed_at(source, 0);
    return apply_to_word(target, memory, action->op, action->type, operand,
                         operand + action->type->size, before);
}

void apply(struct target *target, const struct action *action)
{
    void *memory = (void *)((uintptr_t)target->memory + (uintptr_t)action->offset);
    if (action->verb == VERB_PUT)
        datatype_copy(action->type, memory, action->source.type, action->source.address,
                      action->source_bytes);
    else if (action->verb == VERB_GET)
        datatype_copy(action->result.type, action->result.address, action->type, memory,
                      action->result_bytes);
    else if (UNLIKELY(action_has_twin(action)))
        update_with_twins(target, memory, action);
    else if (applied_as_word(target, memory, action))
        return;
    else if (action->verb == VERB_ACCUMULATE)
        accumulate(target, memory, action);
    else
        compare_and_swap(target, memory, action);
}
