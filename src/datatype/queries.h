/* MPI's calls that ask about a datatype. */
#pragma once

#include "datatype/datatype.h"

/* The int form's binding answers MPI_UNDEFINED for a size that does not fit. */
int datatype_get_size(struct datatype *type, int64_t *size);
int datatype_get_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent);
int datatype_get_true_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent);

/* MPI-1's MPI_Type_extent, MPI_Type_lb and MPI_Type_ub. */
int datatype_get_extent_only(struct datatype *type, int64_t *extent);
int datatype_get_lower_bound(struct datatype *type, int64_t *bound);
int datatype_get_upper_bound(struct datatype *type, int64_t *bound);

int datatype_set_name(struct datatype *type, const char *name);
int datatype_get_name(struct datatype *type, char *name, int capacity, int *length);

/* The int forms pass NULL for `large_counts`, and fail on a type that a _c constructor made. */
int datatype_get_envelope(struct datatype *type, int64_t *integers, int64_t *addresses,
                          int64_t *large_counts, int64_t *types, int *combiner);
/* Writes as many of each as the envelope says. Among the integers of a subarray or darray the
 * order is the last; a darray's `ndims` distributions start 3 * `ndims` + 1 before the end, and
 * `ndims` is integers[2]. */
int datatype_get_contents(struct datatype *type, int64_t max_integers, int64_t max_addresses,
                          int64_t max_large_counts, int64_t max_types, int *integers,
                          int64_t *addresses, int64_t *large_counts, struct datatype **types);

/* The basic elements in `bytes` packed bytes, or MPI_UNDEFINED if they end inside one. */
int64_t datatype_elements_in(const struct datatype *type, int64_t bytes);
/* The same, leaving out one that is cut short. */
int64_t datatype_whole_elements_in(const struct datatype *type, int64_t bytes);
/* The packed bytes of the first `elements` basic elements, or -1 if that is past 64 bits. */
int64_t datatype_bytes_of(const struct datatype *type, int64_t elements);

int address_get(const void *location, int64_t *address);

static inline int64_t address_add(int64_t base, int64_t displacement)
{
    return (int64_t)((uint64_t)base + (uint64_t)displacement);
}

static inline int64_t address_difference(int64_t first, int64_t second)
{
    return (int64_t)((uint64_t)first - (uint64_t)second);
}
