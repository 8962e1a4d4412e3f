#include "file/view.h"

#include "base/report.h"

#include <inttypes.h>

static int check_order(const struct datatype *type, const char *name, bool writable)
{
    if (type->size && (type->true_lower_bound < 0 || type->extent < 0))
        return FAIL(MPI_ERR_IO, "the %s has a negative displacement or extent; shift it with disp",
                    name);
    if (!datatype_ascends(type, !writable))
        return FAIL(
            MPI_ERR_IO,
            "the %s's displacements fall, or overlap in a writable file; sort them, and put "
            "the permutation in the buffer's datatype",
            name);
    return MPI_SUCCESS;
}

static int check_types(const struct datatype *unit, const struct datatype *tile, bool writable)
{
    int error = check_order(unit, "etype", writable);
    if (error || (error = check_order(tile, "filetype", writable)))
        return error;
    if (unit->size && tile->size % unit->size)
        return FAIL(MPI_ERR_TYPE,
                    "the filetype holds %" PRId64 " bytes and the etype %" PRId64
                    "; a filetype must be made of whole etypes",
                    tile->size, unit->size);
    return MPI_SUCCESS;
}

int view_open(struct view *view, int64_t displacement, struct datatype *etype,
              struct datatype *filetype, const char *representation, bool writable)
{
    *view = (struct view){.displacement = displacement};
    struct datatype *unit = NULL;
    int error = representation_find(representation, &view->representation);
    if (!error && !(error = representation_scale(view->representation, etype, &unit)) &&
        !(error = representation_scale(view->representation, filetype, &view->tile)) &&
        !(error = check_types(unit, view->tile, writable))) {
        object_retain(view->etype = etype);
        object_retain(view->filetype = filetype);
        view->unit = larger(unit->size, 1);
        view->tile_ascends = writable || datatype_ascends(view->tile, false);
    }
    object_release(unit);
    return error;
}

void view_close(struct view *view)
{
    object_release(view->etype);
    object_release(view->filetype);
    object_release(view->tile);
    *view = (struct view){0};
}

int view_position(const struct view *view, int64_t offset, int64_t bytes, int64_t *position)
{
    const struct datatype *tile = view->tile;
    if (offset < 0)
        return FAIL(MPI_ERR_ARG, "the offset is %" PRId64 "; it must not be negative", offset);
    int64_t end, reach;
    if (__builtin_mul_overflow(offset, view->unit, position) ||
        __builtin_add_overflow(*position, bytes, &end) ||
        __builtin_mul_overflow(larger(end - 1, 0) / larger(tile->size, 1), tile->extent, &reach) ||
        __builtin_add_overflow(reach, view->displacement, &reach) ||
        __builtin_add_overflow(reach, tile->true_lower_bound + tile->true_extent, &reach))
        return FAIL(MPI_ERR_ARG,
                    "%" PRId64 " bytes at offset %" PRId64
                    " of the view lie past the largest offset that a file can have",
                    bytes, offset);
    return MPI_SUCCESS;
}

int view_runs(const struct view *view, int64_t position, int64_t bytes, struct span *runs,
              int capacity)
{
    int count = datatype_runs(view->tile, position, bytes, runs, capacity);
    for (int i = 0; i < count; i++)
        runs[i].first += view->displacement;
    return count;
}

int64_t view_locate(const struct view *view, int64_t position)
{
    struct span run = {view->displacement, 0};
    view_runs(view, position, view->tile->size > 0, &run, 1);
    return run.first;
}

bool view_ascends(const struct view *view, int64_t position, int64_t bytes)
{
    const struct datatype *tile = view->tile;
    return bytes == 0 || (view->tile_ascends && (tile->extent >= tile->true_extent ||
                                                 position % tile->size + bytes <= tile->size));
}

int64_t view_bytes_before(const struct view *view, int64_t position, int64_t bytes, int64_t end)
{
    int64_t least = 0, most = bytes;
    while (least < most) {
        int64_t middle = least + (most - least) / 2;
        if (view_locate(view, position + middle) < end)
            least = middle + 1;
        else
            most = middle;
    }
    return least;
}

int64_t view_end(const struct view *view, int64_t size)
{
    const struct datatype *tile = view->tile;
    if (!tile->size)
        return 0;
    int64_t reach = larger(size - view->displacement - tile->true_lower_bound, 0);
    int64_t tiles = tile->extent ? smaller(reach / tile->extent + 1, INT64_MAX / tile->size) : 1;
    int64_t bytes = view_bytes_before(view, 0, tiles * tile->size, size);
    return bytes / view->unit + (bytes % view->unit != 0);
}
