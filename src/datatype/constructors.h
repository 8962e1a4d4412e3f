/* MPI's calls that make and free datatypes. `large` says that the _c form was called, which
 * decoding must report. The constructors check counts and array entries themselves. */
#pragma once

#include "base/numbers.h"
#include "datatype/datatype.h"

int datatype_contiguous(int64_t count, struct datatype *old, struct datatype **made, bool large);
int datatype_vector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                    struct datatype **made, bool large);
int datatype_hvector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                     struct datatype **made, bool large);
int datatype_indexed(int64_t count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **made, bool large);
int datatype_hindexed(int64_t count, struct numbers lengths, struct numbers displacements,
                      struct datatype *old, struct datatype **made, bool large);
int datatype_indexed_block(int64_t count, int64_t length, struct numbers displacements,
                           struct datatype *old, struct datatype **made, bool large);
int datatype_hindexed_block(int64_t count, int64_t length, struct numbers displacements,
                            struct datatype *old, struct datatype **made, bool large);
int datatype_struct(int64_t count, struct numbers lengths, struct numbers displacements,
                    struct datatype **types, struct datatype **made, bool large);
int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes,
                      struct numbers starts, int order, struct datatype *old,
                      struct datatype **made, bool large);
/* `default_argument` is the caller's MPI_DISTRIBUTE_DFLT_DARG. `arguments` are not translated, in
 * either direction, because the standard ABI's value is a real block length in the others. */
int datatype_darray(int size, int rank, int dimensions, struct numbers sizes,
                    const int *distributions, const int *arguments, const int *processes, int order,
                    struct datatype *old, struct datatype **made, bool large, int default_argument);
int datatype_resized(struct datatype *old, int64_t lower_bound, int64_t extent,
                     struct datatype **made, bool large);
int datatype_duplicate(struct datatype *old, struct datatype **made);

int datatype_commit(struct datatype **type);
int datatype_free(struct datatype **type);

/* Gives the user one more handle to the type, to be freed unless the type is predefined. */
struct datatype *datatype_hand_out(struct datatype *type);

/* These give permanent types, which the user does not free. */
int datatype_f90_integer(int range, struct datatype **type);
int datatype_f90_real(int precision, int range, struct datatype **type);
int datatype_f90_complex(int precision, int range, struct datatype **type);
int datatype_match_size(int type_class, int size, struct datatype **type);
/* NULL, with success, if no pair type has these members. */
int datatype_value_index(struct datatype *value, struct datatype *index, struct datatype **pair);
