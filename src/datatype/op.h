/* Reduction operations. In `left op right`, the left operand comes from the lower rank. */
#pragma once

#include "datatype/datatype.h"

/* out[i] = left[i] op right[i] for `count` elements, laid out as in memory (a pair has its padding)
 * and at any alignment. `out` may be either input, but may not overlap one otherwise. */
typedef void op_kernel(const void *left, const void *right, void *out, int64_t count);

/* Calls a user's function: inout = in op inout. For an int form, `count` is at most INT_MAX. */
typedef void op_trampoline(void (*function)(void), void *in, void *inout, int64_t count,
                           struct datatype *type);

struct op {
    struct object object;
    op_kernel *const *kernels; /* by enum element; all NULL for a user's, REPLACE and NO_OP */
    struct callback callback;  /* a user's; its trampoline is an op_trampoline */
    bool commutative;
    bool large; /* the user's function takes an MPI_Count */
};

/* The predefined operation with the standard handle `number`, such as NUMBER_MPI_SUM. */
static inline struct op *op_predefined(int number)
{
    return (struct op *)first_numbered[number];
}

/* "MPI_SUM", or "a user's operation". */
const char *op_label(const struct op *op);

/* NULL for a user's operation and for a pair that is not valid, so a kernel needs no op_check(). */
static inline op_kernel *op_kernel_for(const struct op *op, const struct datatype *type)
{
    return op->kernels[type->element];
}

/* The enum reduction of an operation that has kernels. */
int op_reduction(const struct op *op);

COLD int op_refuse(const struct op *op, const struct datatype *type);

/* Whether a reduction may apply `op` to `type`; MPI_ERR_OP if not. */
static inline int op_check(const struct op *op, const struct datatype *type)
{
    return op_kernel_for(op, type) || op->callback.function ? MPI_SUCCESS : op_refuse(op, type);
}

/* out = left op right, for a checked pair. The three are buffers of `count` elements of `type`, and
 * `out` may be either input. A user's function costs nothing more if `out` is `right`; one copy if
 * it is neither; and a temporary buffer if it is `left` and the operation does not commute. */
void op_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
              void *out, int64_t count);

/* Whether a one-sided accumulate may apply `op` to `type`, which may be derived from one predefined
 * type. MPI_REPLACE and MPI_NO_OP pass, and a user's operation does not. */
int op_check_accumulate(const struct op *op, const struct datatype *type);

/* target = packed op target, on packed bytes [offset, offset + bytes) of the elements at `target`,
 * for a pair that passed op_check_accumulate(). Both ends are multiples of type->basic->size. */
void op_accumulate(const struct op *op, const struct datatype *type, void *target, int64_t offset,
                   const void *packed, int64_t bytes);

int op_create(struct callback callback, int commutative, struct op **op, bool large);
int op_free(struct op **op);
int op_commutative(struct op *op, int *commutative);
int op_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type,
                    struct op *op);

/* For datatypes_open(). */
void ops_open(void);
