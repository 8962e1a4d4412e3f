#include "datatype/layout.h"

#include "base/allocate.h"
#include "object/object.h"

#include <stdlib.h>

/* Small flat layouts dissolve into a short row, so that a struct of structs is flat too. */
enum { DISSOLVED_PARTS = 8, SHORT_ROW = 32 };

struct layout *layout_retain(struct layout *layout)
{
    if (layout)
        shared_count_add(&layout->references, 1);
    return layout;
}

void layout_release(struct layout *layout)
{
    if (!layout || shared_count_add(&layout->references, -1) > 0)
        return;
    for (int64_t part = 0; layout->inners && part < layout->count; part++)
        layout_release(layout->inners[part]);
    layout_release(layout->inner);
    object_release(layout->device_tables);
    free(layout->displacements);
    free(layout->starts);
    free(layout->inners);
    free(layout);
}

/* Takes over the reference to `inner`. */
static struct layout *make_regular(int64_t count, int64_t stride, int64_t part_size,
                                   struct layout *inner)
{
    struct layout *layout = allocate_bytes(sizeof *layout);
    *layout = (struct layout){
        .count = count, .stride = stride, .part_size = part_size, .inner = inner, .references = 1};
    return layout;
}

/* Whether a copy of the layout at `stride` carries on its own rhythm. */
static bool continues_at(const struct layout *layout, int64_t stride)
{
    int64_t next;
    return layout_is_regular(layout) &&
           !__builtin_mul_overflow(layout->count, layout->stride, &next) && next == stride;
}

void piece_repeat(struct piece *piece, int64_t count, int64_t stride)
{
    struct layout *old = piece->layout;
    if (count == 0 || piece->size == 0) {
        layout_release(old);
        *piece = (struct piece){0};
        return;
    }
    if (count == 1)
        return;
    if (old && continues_at(old, stride)) {
        piece->layout = make_regular(count * old->count, old->stride, old->part_size,
                                     layout_retain(old->inner));
        layout_release(old);
    } else if (old || stride != piece->size) {
        piece->layout = make_regular(count, stride, piece->size, old);
    }
    piece->size *= count;
}

void piece_row_add(struct piece_row *row, struct piece piece)
{
    if (piece.size == 0)
        return;
    if (row->count == row->capacity) {
        row->capacity = 2 * row->capacity + 8;
        row->pieces = reallocate(row->pieces, (size_t)row->capacity, sizeof piece);
    }
    row->pieces[row->count++] = piece;
}

static void dissolve_small_layouts(struct piece_row *row)
{
    struct piece_row dissolved = {0};
    for (int64_t i = 0; i < row->count; i++) {
        struct piece piece = row->pieces[i];
        if (!piece.layout || !layout_is_flat(piece.layout) ||
            piece.layout->count > DISSOLVED_PARTS) {
            piece_row_add(&dissolved, piece);
            continue;
        }
        for (int64_t part = 0; part < piece.layout->count; part++)
            piece_row_add(&dissolved,
                          (struct piece){piece.origin + layout_displacement(piece.layout, part),
                                         layout_part_size(piece.layout, part), NULL});
        layout_release(piece.layout);
    }
    free(row->pieces);
    *row = dissolved;
}

static bool runs_touch(const struct piece *first, const struct piece *second)
{
    return !first->layout && !second->layout && first->origin + first->size == second->origin;
}

struct layout_likeness {
    bool size, layout, stride;
    int64_t touching; /* runs that start where the one before them ends */
};

static struct layout_likeness compare_pieces(const struct piece_row *row)
{
    const struct piece *pieces = row->pieces;
    struct layout_likeness same = {true, true, true, 0};
    for (int64_t i = 1; i < row->count; i++) {
        same.size &= pieces[i].size == pieces[0].size;
        same.layout &= pieces[i].layout == pieces[0].layout;
        same.stride &=
            pieces[i].origin - pieces[i - 1].origin == pieces[1].origin - pieces[0].origin;
        same.touching += runs_touch(&pieces[i - 1], &pieces[i]);
    }
    return same;
}

static void join_touching_runs(struct piece_row *row)
{
    int64_t last = 0;
    for (int64_t i = 1; i < row->count; i++) {
        if (runs_touch(&row->pieces[last], &row->pieces[i]))
            row->pieces[last].size += row->pieces[i].size;
        else
            row->pieces[++last] = row->pieces[i];
    }
    row->count = last + 1;
}

static struct piece list_pieces(const struct piece_row *row, struct layout_likeness same)
{
    const struct piece *pieces = row->pieces;
    size_t count = (size_t)row->count;
    struct layout *layout =
        make_regular(row->count, pieces[1].origin - pieces[0].origin, pieces[0].size,
                     same.layout ? layout_retain(pieces[0].layout) : NULL);
    layout->displacements = same.stride ? NULL : allocate(count, sizeof(int64_t));
    layout->starts = same.size ? NULL : allocate(count + 1, sizeof(int64_t));
    layout->inners = same.layout ? NULL : allocate(count, sizeof(struct layout *));
    int64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += pieces[i].size;
        if (layout->displacements)
            layout->displacements[i] = pieces[i].origin - pieces[0].origin;
        if (layout->starts)
            layout->starts[i + 1] = size;
        if (layout->inners)
            layout->inners[i] = layout_retain(pieces[i].layout);
    }
    return (struct piece){pieces[0].origin, size, layout};
}

static struct piece join_pieces(struct piece_row *row)
{
    struct layout_likeness same = compare_pieces(row);
    if (row->count <= SHORT_ROW && !(same.size && same.layout && same.stride)) {
        dissolve_small_layouts(row);
        same = compare_pieces(row);
    }
    /* Runs of one size have a kernel of their own, which is worth more than a few joins. */
    if (same.touching > (same.size ? row->count / 2 - 1 : 0)) {
        join_touching_runs(row);
        same = compare_pieces(row);
    }
    if (!same.size || !same.layout || !same.stride)
        return list_pieces(row, same);
    struct piece joined = row->pieces[0];
    layout_retain(joined.layout);
    if (row->count > 1)
        piece_repeat(&joined, row->count, row->pieces[1].origin - joined.origin);
    return joined;
}

struct piece piece_row_join(struct piece_row *row)
{
    struct piece joined = row->count ? join_pieces(row) : (struct piece){0};
    for (int64_t i = 0; i < row->count; i++)
        layout_release(row->pieces[i].layout);
    free(row->pieces);
    *row = (struct piece_row){0};
    return joined;
}
