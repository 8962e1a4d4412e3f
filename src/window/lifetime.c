/* Making and freeing windows. A failure on one rank is a failure on all, so that none is left
 * waiting. */
#include "message/context.h"
#include "window/remote.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "device/twin.h"
#include "memory/single_copy.h"
#include "memory/user_memory.h"
#include "object/attribute.h"
#include "transport/selection.h"
#include "window/failure.h"

#include <inttypes.h>
#include <stdlib.h>

/* What each rank tells the others. */
struct window_offer {
    int64_t size, unit;
    int32_t number, slots;
    bool takes_streams;
    union exposure memory, control;
    struct target_key key;
};

/* What all ranks then agree on, each entry by its maximum. */
enum { VERDICT_FAILURE, VERDICT_NEEDS_SERVICE, VERDICTS };

static void destroy(struct object *object)
{
    struct window *window = (struct window *)object;
    collective_close(&window->collective);
    team_close(&window->team);
    annotated_clear(window);
    object_release(window->session);
    object_release(window->hints);
    free(window);
}

/* Requests that the program still holds keep only the shell alive. */
static void dismantle(struct window *window)
{
    dependence_end(&window->dependence);
    progress_hold(); /* the handler that gave the last answer may still be running */
    remotes_clear(window);
    progress_release();
    rdma_conceal(window);
    regions_clear(window);
    for (int i = 0; i < window->attachment_count; i++)
        shareable_detach(window->attachments[i]);
    shareable_free(window->allocation);
    shareable_free(own_target(window)->control);
    free(window->attachments);
    free(window->keys);
    free(window->targets);
    object_release(window);
}

static bool is_local(const struct window *window, int rank)
{
    return rank == window->rank || peer_is_local(rank_map_index(&window->team.map, rank));
}

static int count_local(const struct window *window)
{
    int count = 0;
    for (int rank = 0; rank < window->size; rank++)
        count += is_local(window, rank);
    return count;
}

static size_t control_size(int slots)
{
    return sizeof(struct control) + (size_t)slots * sizeof(struct origin_slot);
}

static struct window *begin(struct comm *comm, int flavor, int64_t size, int64_t unit)
{
    struct window *window = allocate(1, sizeof *window);
    struct object *object = &window->annotated.object;
    object_init(object, OBJECT_WINDOW, destroy);
    window->flavor = flavor;
    window->size = comm->members.size;
    window->rank = comm->team.rank;
    window->session = comm->session;
    if (window->session)
        object_retain(window->session);
    team_open(&window->team, context_without_endpoint(comm_next_context(comm)), window->rank,
              &comm->members, object);
    collective_open(&window->collective, comm_next_context(comm), window->rank, &comm->members,
                    object);
    window->team.needs_all = true;
    dependence_begin(&window->dependence, &comm->annotated.object, object);
    window->targets = allocate((size_t)window->size, sizeof *window->targets);
    window->attachments = allocate(2 * (size_t)count_local(window), sizeof(struct attachment *));
    own_target(window)->size = size;
    own_target(window)->unit = unit;
    progress_hold();
    am_handlers[HANDLER_WINDOW] = window_handle_am;
    progress_release();
    return window;
}

static void *attach(struct window *window, const union exposure *exposure, size_t length)
{
    void *memory =
        single_copy_map(exposure, 0, length, &window->attachments[window->attachment_count]);
    window->attachment_count += memory != NULL;
    return memory;
}

static void take_slot(struct window *window, struct target *target, struct control *control,
                      int slots)
{
    int taken = control->slots_taken;
    while (taken < slots && !atomic_compare_exchange_weak(&control->slots_taken, &taken, taken + 1))
        ;
    if (taken == slots)
        return;
    target->control = control;
    target->slot = &control->slots[taken];
    target->slot->rank = window->rank;
}

static bool may_go_direct(void)
{
    return settings.direct_windows && transports_share_memory();
}

static int make_offer(struct window *window, struct window_offer *offer)
{
    struct target *own = own_target(window);
    memset(offer, 0, sizeof *offer);
    offer->size = own->size;
    offer->unit = own->unit;
    offer->number = object_number(&window->annotated.object);
    offer->slots = count_local(window);
    size_t size = control_size(offer->slots);
    struct control *control = shareable_allocate_sparse(size, CACHE_LINE);
    if (!control)
        return MPI_ERR_NO_MEM;
    take_slot(window, own, memset(control, 0, size), offer->slots);
    own->direct = true;
    if (may_go_direct())
        shareable_locate(control, size, &offer->control.shareable);
    if (is_on_device(own->memory)) /* only this process can reach it */
        return MPI_SUCCESS;
    /* Only the target can check an access to a dynamic window, and a stream has no answer. */
    offer->takes_streams = window->flavor != MPI_WIN_FLAVOR_DYNAMIC;
    /* The program gets a shared window's addresses, and could not pass a mapping by XPMEM on. */
    if (own->size && window->flavor != MPI_WIN_FLAVOR_SHARED && offer->slots > 1 && may_go_direct())
        single_copy_expose(own->memory, (size_t)own->size, &offer->memory);
    else if (own->size && !window->contiguous)
        shareable_locate(own->memory, (size_t)own->size, &offer->memory.shareable);
    if (own->memory && (offer->slots < window->size || !transports_share_memory()))
        rdma_expose(window, &offer->key);
    return MPI_SUCCESS;
}

static uint8_t stripe_shift_for(const struct window *window, int64_t size)
{
    uint8_t shift = window->flavor == MPI_WIN_FLAVOR_DYNAMIC ? 63 : LEAST_STRIPE_SHIFT;
    while (size >> shift >= STRIPES)
        shift++;
    return shift;
}

static void accept_offer(struct window *window, int rank, const struct window_offer *offer)
{
    struct target *target = &window->targets[rank];
    target->size = offer->size;
    target->unit = offer->unit;
    target->number = offer->number;
    target->stripe_shift = stripe_shift_for(window, offer->size);
    if (offer->key.valid && settings.direct_windows) {
        if (!window->keys)
            window->keys = allocate((size_t)window->size, sizeof *window->keys);
        window->keys[rank] = offer->key;
    }
    if (rank == window->rank || !is_local(window, rank))
        return;
    struct control *control =
        may_go_direct() ? attach(window, &offer->control, control_size(offer->slots)) : NULL;
    if (control)
        take_slot(window, target, control, offer->slots);
    if (!window->contiguous && (target->control || window->flavor == MPI_WIN_FLAVOR_SHARED))
        target->memory = attach(window, &offer->memory, (size_t)offer->size);
    target->is_by_xpmem =
        target->memory && !window->contiguous && !offer->memory.shareable.segment_size;
    target->direct = target->control && window->flavor != MPI_WIN_FLAVOR_DYNAMIC &&
                     (target->memory || !target->size);
    target->takes_streams = target->control && offer->takes_streams;
}

static int explain(int error, int rank)
{
    if (error == MPI_ERR_NO_MEM)
        return FAIL(error,
                    "rank %d cannot have its memory for the window. Ask for less, or raise the "
                    "limits on address space, file size and open files (ulimit -v, -f and -n)",
                    rank);
    return FAIL(
        error,
        "rank %d cannot map the others' memory. Use a communicator from "
        "MPI_Comm_split_type with MPI_COMM_TYPE_SHARED, and check the limits (ulimit -v and -n)",
        rank);
}

/* No rank leaves the last collective before all have entered it, ready to be reached. */
static int introduce(struct window *window, int error)
{
    struct window_offer *offers = allocate((size_t)window->size, sizeof *offers);
    int offer_error = make_offer(window, &offers[window->rank]);
    error = error ? error : offer_error;
    int failure = collective_allgather(&window->collective, MPI_IN_PLACE, sizeof *offers, offers);
    int64_t verdict[VERDICTS] = {0};
    for (int rank = 0; rank < window->size && !failure; rank++) {
        const struct target *target = &window->targets[rank];
        accept_offer(window, rank, &offers[rank]);
        verdict[VERDICT_NEEDS_SERVICE] |= !target->direct;
        if (!error && window->flavor == MPI_WIN_FLAVOR_SHARED && target->size && !target->memory)
            error = MPI_ERR_RMA_SHARED;
    }
    free(offers);
    /* A rank that has no memory makes the others fail to map it: report the cause. */
    verdict[VERDICT_FAILURE] =
        error ? ((int64_t)(error == MPI_ERR_NO_MEM ? 2 : 1) << 32) + window->rank : 0;
    progress_hold(); /* publishes the targets to the threads that run handlers */
    progress_release();
    if (failure ||
        (failure = collective_allreduce(&window->collective, verdict, VERDICTS, NUMBER_MPI_MAX)))
        return failure;
    struct control *control = own_target(window)->control;
    for (int i = 0; control && i < control->slots_taken; i++)
        window->targets[control->slots[i].rank].guest = &control->slots[i];
    window->serves = verdict[VERDICT_NEEDS_SERVICE];
    int64_t worst = verdict[VERDICT_FAILURE];
    return worst ? explain(worst >> 32 == 2 ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED, (int)worst)
                 : MPI_SUCCESS;
}

/* `error` is this rank's failure so far, and `base` is NULL or receives its memory. */
static int finish(struct window *window, int error, struct info *info, void *base,
                  struct window **result)
{
    if ((error = introduce(window, error))) {
        if (!team_failure(&window->team) || !window_retire(window))
            dismantle(window);
        return error;
    }
    if (!dependence_is_nested(&window->dependence)) /* as in a file that is yet to be opened */
        dependence_end(&window->dependence);
    window_describe(window, info);
    window_ensure_progress(window);
    if (base)
        memcpy(base, &own_target(window)->memory, sizeof(void *));
    *result = window;
    return MPI_SUCCESS;
}

static int check_arguments(int64_t size, int64_t unit, const struct comm *comm)
{
    if (comm->inter)
        return FAIL(MPI_ERR_COMM,
                    "comm is an intercommunicator; merge it with MPI_Intercomm_merge");
    if (size < 0)
        return FAIL(MPI_ERR_SIZE, "size is %" PRId64 "; it must not be negative", size);
    if (unit <= 0)
        return FAIL(MPI_ERR_DISP, "disp_unit is %" PRId64 "; it must be positive", unit);
    return MPI_SUCCESS;
}

int window_create(void *base, int64_t size, int64_t unit, struct info *info, struct comm *comm,
                  struct window **window)
{
    int error = check_arguments(size, unit, comm);
    if (error)
        return error;
    if (!base && size)
        return FAIL(MPI_ERR_BASE,
                    "base is NULL but size is %" PRId64
                    "; to expose memory by its address, use MPI_Win_create_dynamic",
                    size);
    if ((error = twin_check_bytes(base, size)))
        return error;
    struct window *made = begin(comm, MPI_WIN_FLAVOR_CREATE, size, unit);
    own_target(made)->memory = base;
    return finish(made, MPI_SUCCESS, info, NULL, window);
}

int window_create_dynamic(struct info *info, struct comm *comm, struct window **window)
{
    int error = check_arguments(0, 1, comm);
    return error
               ? error
               : finish(begin(comm, MPI_WIN_FLAVOR_DYNAMIC, 0, 1), MPI_SUCCESS, info, NULL, window);
}

static int allocate_own_part(struct window *window, struct info *info)
{
    struct target *own = own_target(window);
    if (!own->size)
        return MPI_SUCCESS;
    size_t size = (size_t)own->size, alignment = memory_alignment_hint(info);
    own->memory = window->allocation = window->flavor == MPI_WIN_FLAVOR_SHARED
                                           ? shareable_allocate_common(size, alignment)
                                           : shareable_allocate(size, alignment);
    return own->memory ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int window_allocate(int64_t size, int64_t unit, struct info *info, struct comm *comm, void *base,
                    struct window **window)
{
    int error = check_arguments(size, unit, comm);
    if (error)
        return error;
    struct window *made = begin(comm, MPI_WIN_FLAVOR_ALLOCATE, size, unit);
    return finish(made, allocate_own_part(made, info), info, base, window);
}

/* Rank 0 allocates for all; each part's pages still go to the NUMA node that first touches them. */
static int allocate_all_parts(struct window *window, size_t alignment)
{
    int64_t *sizes = allocate((size_t)window->size, sizeof *sizes);
    int failure =
        collective_allgather(&window->collective, &own_target(window)->size, sizeof *sizes, sizes);
    int64_t total = 0;
    for (int rank = 0; rank < window->size; rank++)
        if (__builtin_add_overflow(total, sizes[rank], &total))
            total = INT64_MAX;
    union exposure place = {0};
    char *memory = NULL;
    if (window->rank == 0 && !failure &&
        (memory = shareable_allocate_common((size_t)total, alignment)))
        shareable_locate(memory, (size_t)total, &place.shareable);
    window->allocation = memory;
    failure = failure ? failure : collective_bcast(&window->collective, &place, sizeof place, 0);
    if (!failure && window->rank != 0 && is_local(window, 0))
        memory = attach(window, &place, (size_t)total);
    for (int rank = 0; memory && rank < window->size; memory += sizes[rank++])
        window->targets[rank].memory = memory;
    free(sizes);
    if (memory)
        return MPI_SUCCESS;
    return window->rank == 0 ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED;
}

int window_allocate_shared(int64_t size, int64_t unit, struct info *info, struct comm *comm,
                           void *base, struct window **window)
{
    int error = check_arguments(size, unit, comm);
    if (error)
        return error;
    struct window *made = begin(comm, MPI_WIN_FLAVOR_SHARED, size, unit);
    int64_t wishes[] = {!info_flag(info, "alloc_shared_noncontig", false),
                        (int64_t)memory_alignment_hint(info)};
    if ((error = collective_allreduce(&made->collective, wishes, COUNT_OF(wishes), NUMBER_MPI_MAX)))
        return finish(made, error, info, base, window);
    made->contiguous = wishes[0];
    error = made->contiguous ? allocate_all_parts(made, (size_t)wishes[1])
                             : allocate_own_part(made, info);
    return finish(made, error, info, base, window);
}

int window_free(struct window **handle)
{
    struct window *window = *handle;
    int error = window_check_no_access_epoch(window, false);
    error = error ? error : window_check_not_posted(window);
    if ((error && !error_is_failure(error)) || (error = attributes_delete_all(window)))
        return error;
    error = collective_barrier(&window->collective);
    if (team_failure(&window->team))
        error = window_retire(window);
    if (error || (error = PROGRESS_UNTIL(!window->answers_leaving, &(struct wait){0})))
        return error;
    dismantle(window);
    *handle = NULL;
    return MPI_SUCCESS;
}
