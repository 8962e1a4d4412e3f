/* A type map under construction: its data and its bounds. Every constructor is a few of these
 * steps. After an overflow the steps go on harmlessly, so only the result needs a check. */
#pragma once

#include "datatype/datatype.h"
#include "datatype/layout.h"

/* All zeroes is the empty type map. */
struct shape {
    struct piece data;
    int64_t data_begin, data_end;
    int64_t lead, padding; /* of the parts' extents, before data_begin and after data_end */
    int64_t lower_mark, upper_mark;
    bool lower_marked, upper_marked;
    bool overflowed;
    uint8_t alignment;
};

struct shape shape_of(const struct datatype *type);

/* a * b, noting any overflow in the shape. */
int64_t shape_product(struct shape *shape, int64_t a, int64_t b);

void shape_shift(struct shape *shape, int64_t displacement);
void shape_repeat(struct shape *shape, int64_t count, int64_t stride);
void shape_resize(struct shape *shape, int64_t lower_bound, int64_t extent);

/* Shapes one after another. All zeroes is an empty row. */
struct shape_row {
    struct shape whole;
    struct piece_row pieces;
};

/* Adds a copy of `shape`, shifted. */
void shape_row_add(struct shape_row *row, const struct shape *shape, int64_t displacement);
struct shape shape_row_join(struct shape_row *row);

/* Gives `type` the shape's layout, size and bounds. False, with the layout released, if one of
 * them does not fit 64 bits. `is_mixed` is for a struct whose members differ in type. */
bool shape_settle(struct shape *shape, struct datatype *type, bool is_mixed);
