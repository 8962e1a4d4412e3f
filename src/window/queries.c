/* What a window tells of itself. */
#include "window/state.h"

#include "device/kinds.h"
#include "object/attribute.h"

static const char *const DEFAULT_HINTS[][2] = {
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
};

void window_describe(struct window *window, struct info *info)
{
    window->hints = info_new();
    for (size_t i = 0; i < COUNT_OF(DEFAULT_HINTS); i++)
        info_set(window->hints, DEFAULT_HINTS[i][0], DEFAULT_HINTS[i][1]);
    info_update(window->hints, info);
    kinds_note_assertion(window->hints, info);
    if (window->flavor == MPI_WIN_FLAVOR_SHARED)
        info_set(window->hints, "alloc_shared_noncontig", window->contiguous ? "false" : "true");

    const struct target *own = own_target(window);
    attribute_preset(window, MPI_WIN_BASE, ATTRIBUTE_POINTER, (intptr_t)own->memory);
    attribute_preset(window, MPI_WIN_SIZE, ATTRIBUTE_ADDRESS, own->size);
    attribute_preset(window, MPI_WIN_DISP_UNIT, ATTRIBUTE_INTEGER, own->unit);
    attribute_preset(window, MPI_WIN_CREATE_FLAVOR, ATTRIBUTE_INTEGER, window->flavor);
    attribute_preset(window, MPI_WIN_MODEL, ATTRIBUTE_INTEGER, MPI_WIN_UNIFIED);
}

void window_ensure_progress(struct window *window)
{
    if (window->serves && !info_flag(window->hints, "no_locks", false))
        progress_thread_start();
}

int window_set_info(struct window *window, struct info *info)
{
    info_update(window->hints, info);
    kinds_note_assertion(window->hints, info);
    window_ensure_progress(window);
    return MPI_SUCCESS;
}

int window_get_info(struct window *window, struct info **info)
{
    *info = info_copy(window->hints);
    return kinds_report(*info, window->session ? window->session->memory_kinds : NULL);
}

const struct team *window_team(const struct window *window)
{
    return &window->team;
}

int window_group(struct window *window, struct group **group)
{
    *group = group_from_map(&window->team.map, window->session);
    return MPI_SUCCESS;
}

static char *shared_memory_of(const struct target *target)
{
    return target->is_by_xpmem ? NULL : target->memory;
}

static int first_mapped_rank(const struct window *window)
{
    for (int rank = 0; rank < window->size; rank++)
        if (window->targets[rank].size && shared_memory_of(&window->targets[rank]))
            return rank;
    return 0;
}

int window_shared_query(struct window *window, int rank, int64_t *size, int64_t *unit, void *base)
{
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return FAIL(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    if (rank == MPI_PROC_NULL)
        rank = first_mapped_rank(window);
    if ((unsigned)rank >= (unsigned)window->size)
        return window_refuse_rank(window, rank);
    const struct target *target = &window->targets[rank];
    char *memory = shared_memory_of(target);
    *size = memory ? target->size : 0;
    *unit = target->unit;
    memcpy(base, &memory, sizeof memory);
    return MPI_SUCCESS;
}
