/* Where a type's bytes lie, in a normal form that knows nothing of basic types or constructors.
 *
 * A layout is a row of parts in packed order, each a run of bytes or a layout itself. Displacements
 * count from the first packed byte. What is regular is a count and a stride, so only irregular
 * parts cost memory. A NULL layout is one run. Layouts are shared, and never change once made. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct layout {
    int64_t count;          /* of parts, none of them empty */
    int64_t stride;         /* between parts, unless there are `displacements` */
    int64_t part_size;      /* packed bytes of each part, unless there are `starts` */
    struct layout *inner;   /* of each part, unless there are `inners` */
    int64_t *displacements; /* `count` of them, or NULL */
    int64_t *starts;        /* in the packed form: `count` + 1 of them, or NULL */
    struct layout **inners; /* `count` of them, or NULL */
    atomic_int references;
    struct object *device_tables; /* its runs as devices' kernels read them, once they need to */
};

static inline int64_t layout_displacement(const struct layout *layout, int64_t part)
{
    return layout->displacements ? layout->displacements[part] : part * layout->stride;
}

static inline int64_t layout_start(const struct layout *layout, int64_t part)
{
    return layout->starts ? layout->starts[part] : part * layout->part_size;
}

static inline int64_t layout_part_size(const struct layout *layout, int64_t part)
{
    return layout->starts ? layout->starts[part + 1] - layout->starts[part] : layout->part_size;
}

static inline struct layout *layout_inner(const struct layout *layout, int64_t part)
{
    return layout->inners ? layout->inners[part] : layout->inner;
}

/* Whether every part is a run. */
static inline bool layout_is_flat(const struct layout *layout)
{
    return !layout->inner && !layout->inners;
}

/* Whether the parts are alike and evenly spaced. */
static inline bool layout_is_regular(const struct layout *layout)
{
    return !layout->displacements && !layout->starts && !layout->inners;
}

/* The part that holds packed byte `offset`; `count` for the offset just past the end. */
static inline int64_t layout_find(const struct layout *layout, int64_t offset)
{
    if (!layout->starts)
        return offset / layout->part_size;
    int64_t part = 0;
    for (int64_t candidates = layout->count + 1; candidates > 1; candidates -= candidates / 2)
        part += layout->starts[part + candidates / 2] <= offset ? candidates / 2 : 0;
    return part;
}

/* Both accept NULL. */
struct layout *layout_retain(struct layout *layout);
void layout_release(struct layout *layout);

/* A layout with its place and size. It owns a reference; all zeroes is no data. */
struct piece {
    int64_t origin, size;
    struct layout *layout;
};

/* Becomes `count` copies of itself, `stride` apart. Callers have ruled out overflow. */
void piece_repeat(struct piece *piece, int64_t count, int64_t stride);

/* Pieces in packed order. All zeroes is an empty row. */
struct piece_row {
    struct piece *pieces;
    int64_t count, capacity;
};

/* Takes over the piece's reference. */
void piece_row_add(struct piece_row *row, struct piece piece);

/* Makes one piece of the row, and frees the row. */
struct piece piece_row_join(struct piece_row *row);
