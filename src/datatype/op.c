#include "datatype/op.h"

#include "base/allocate.h"
#include "base/report.h"
#include "datatype/kernels.h"

#include <limits.h>
#include <stdlib.h>

enum { SCRATCH_BYTES = 4096, RUNS_AT_ONCE = 64 };

static const struct {
    int number;
    char name[12];
} names[] = {
    [REDUCTION_SUM] = {NUMBER_MPI_SUM, "MPI_SUM"},
    [REDUCTION_PROD] = {NUMBER_MPI_PROD, "MPI_PROD"},
    [REDUCTION_MIN] = {NUMBER_MPI_MIN, "MPI_MIN"},
    [REDUCTION_MAX] = {NUMBER_MPI_MAX, "MPI_MAX"},
    [REDUCTION_BAND] = {NUMBER_MPI_BAND, "MPI_BAND"},
    [REDUCTION_BOR] = {NUMBER_MPI_BOR, "MPI_BOR"},
    [REDUCTION_BXOR] = {NUMBER_MPI_BXOR, "MPI_BXOR"},
    [REDUCTION_LAND] = {NUMBER_MPI_LAND, "MPI_LAND"},
    [REDUCTION_LOR] = {NUMBER_MPI_LOR, "MPI_LOR"},
    [REDUCTION_LXOR] = {NUMBER_MPI_LXOR, "MPI_LXOR"},
    [REDUCTION_MINLOC] = {NUMBER_MPI_MINLOC, "MPI_MINLOC"},
    [REDUCTION_MAXLOC] = {NUMBER_MPI_MAXLOC, "MPI_MAXLOC"},
    {NUMBER_MPI_REPLACE, "MPI_REPLACE"},
    {NUMBER_MPI_NO_OP, "MPI_NO_OP"},
};

static struct op predefined[COUNT_OF(names)];
static op_kernel *kernels[REDUCTIONS][ELEMENTS];
static op_kernel *const no_kernels[ELEMENTS];

void ops_open(void)
{
    kernels_choose(kernels, kernels_best_instruction_set());
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        object_predefine(&predefined[i].object, OBJECT_OP, names[i].number);
        predefined[i].kernels = i < REDUCTIONS ? kernels[i] : no_kernels;
        predefined[i].commutative = i < REDUCTIONS;
    }
}

const char *op_label(const struct op *op)
{
    return op->callback.function ? "a user's operation" : names[op - predefined].name;
}

int op_reduction(const struct op *op)
{
    return (int)(op - predefined);
}

int op_refuse(const struct op *op, const struct datatype *type)
{
    if (op->kernels == no_kernels)
        return FAIL(MPI_ERR_OP, "%s is for one-sided accumulates, not for reductions",
                    op_label(op));
    if (type->basic && type->basic != type && op_kernel_for(op, type->basic))
        return FAIL(MPI_ERR_OP,
                    "%s reduces only predefined types; pass the data as %s, or make an operation "
                    "with MPI_Op_create",
                    op_label(op), datatype_label(type->basic));
    return FAIL(MPI_ERR_OP,
                "%s is not defined on %s; choose another type, or make an operation with "
                "MPI_Op_create",
                op_label(op), datatype_label(type));
}

static void *displaced(const void *buffer, int64_t displacement)
{
    return (void *)((uintptr_t)buffer + (uintptr_t)displacement);
}

static void call_user(const struct op *op, struct datatype *type, const void *in, void *inout,
                      int64_t count)
{
    op_trampoline *trampoline = (op_trampoline *)op->callback.trampoline;
    for (int64_t done = 0; done < count;) {
        int64_t piece = op->large ? count : smaller(count - done, INT_MAX);
        trampoline(op->callback.function, displaced(in, done * type->extent),
                   displaced(inout, done * type->extent), piece, type);
        done += piece;
    }
}

/* inout = inout op right. The user's function overwrites its right operand, so it gets a copy. */
static void call_user_in_reverse(const struct op *op, struct datatype *type, void *inout,
                                 const void *right, int64_t count)
{
    struct span room = datatype_room(type, count);
    char *memory = allocate_aligned((size_t)room.bytes);
    void *copy = displaced(memory, -room.first);
    datatype_copy(type, copy, type, right, count * type->size);
    call_user(op, type, inout, copy, count);
    datatype_copy(type, inout, type, copy, count * type->size);
    free(memory);
}

void op_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
              void *out, int64_t count)
{
    op_kernel *kernel = op_kernel_for(op, type);
    if (UNLIKELY(type->original)) {
        type->handlers->apply(op, type, left, right, out, count);
    } else if (kernel) {
        kernel(left, right, out, count);
    } else if (out == right) {
        call_user(op, type, left, out, count);
    } else if (out != left) {
        datatype_copy(type, out, type, right, count * type->size);
        call_user(op, type, left, out, count);
    } else if (op->commutative) {
        call_user(op, type, right, out, count);
    } else {
        call_user_in_reverse(op, type, out, right, count);
    }
}

int op_check_accumulate(const struct op *op, const struct datatype *type)
{
    if (op->callback.function)
        return FAIL(MPI_ERR_OP, "an accumulate takes a predefined operation, not a user's");
    if (!type->size || op == op_predefined(NUMBER_MPI_NO_OP))
        return MPI_SUCCESS;
    if (!type->basic)
        return FAIL(MPI_ERR_TYPE, "an accumulate's datatype must be made of one predefined type, "
                                  "but this one mixes several");
    if (op->kernels == no_kernels || op_kernel_for(op, type->basic))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_OP, "%s is not defined on %s; choose another operation or type",
                op_label(op), datatype_label(type->basic));
}

/* For pairs with padding, which the packed form lacks but the kernels expect. */
static void accumulate_padded(op_kernel *kernel, const struct datatype *type, void *target,
                              int64_t offset, const char *packed, int64_t bytes)
{
    const struct datatype *pair = type->basic;
    int64_t most = SCRATCH_BYTES / pair->extent * pair->size;
    char left[SCRATCH_BYTES], right[SCRATCH_BYTES], current[SCRATCH_BYTES];
    for (int64_t done = 0; done < bytes; done += most) {
        int64_t piece = smaller(bytes - done, most);
        datatype_pack(type, target, offset + done, current, piece);
        datatype_unpack(pair, right, 0, current, piece);
        datatype_unpack(pair, left, 0, packed + done, piece);
        kernel(left, right, right, piece / pair->size);
        datatype_pack(pair, right, 0, current, piece);
        datatype_unpack(type, target, offset + done, current, piece);
    }
}

static void accumulate_runs(op_kernel *kernel, const struct datatype *type, void *target,
                            int64_t offset, const char *packed, int64_t bytes)
{
    int size_bits = __builtin_ctzll((uint64_t)type->basic->size); /* a power of two if unpadded */
    struct span runs[RUNS_AT_ONCE];
    for (int64_t done = 0; done < bytes;) {
        int count = datatype_runs(type, offset + done, bytes - done, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count; done += runs[i++].bytes) {
            void *place = displaced(target, runs[i].first);
            kernel(packed + done, place, place, runs[i].bytes >> size_bits);
        }
    }
}

void op_accumulate(const struct op *op, const struct datatype *type, void *target, int64_t offset,
                   const void *packed, int64_t bytes)
{
    if (bytes == 0 || op == op_predefined(NUMBER_MPI_NO_OP))
        return;
    if (op == op_predefined(NUMBER_MPI_REPLACE))
        datatype_unpack(type, target, offset, packed, bytes);
    else if (type->basic->contiguous)
        accumulate_runs(op_kernel_for(op, type->basic), type, target, offset, packed, bytes);
    else
        accumulate_padded(op_kernel_for(op, type->basic), type, target, offset, packed, bytes);
}

static void destroy(struct object *object)
{
    free(object);
}

int op_create(struct callback callback, int commutative, struct op **op, bool large)
{
    if (!callback.function)
        return FAIL(MPI_ERR_ARG, "user_fn is NULL; give the function that combines two buffers");
    *op = allocate_bytes(sizeof **op);
    **op = (struct op){
        .kernels = no_kernels, .callback = callback, .commutative = commutative, .large = large};
    object_init(&(*op)->object, OBJECT_OP, destroy);
    return MPI_SUCCESS;
}

int op_free(struct op **op)
{
    if (!*op)
        return FAIL(MPI_ERR_OP, "op is MPI_OP_NULL; was it freed already?");
    if (!(*op)->callback.function)
        return FAIL(MPI_ERR_OP, "%s is predefined and cannot be freed", op_label(*op));
    object_release(*op);
    *op = NULL;
    return MPI_SUCCESS;
}

int op_commutative(struct op *op, int *commutative)
{
    *commutative = op->commutative;
    return MPI_SUCCESS;
}

int op_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type,
                    struct op *op)
{
    int error = op_check(op, type);
    if (error || count == 0 || type->size == 0)
        return error;
    if (in == MPI_IN_PLACE || !datatype_first_byte(type, in))
        return FAIL(MPI_ERR_BUFFER, "inbuf is %s; this call takes two real buffers",
                    in ? "MPI_IN_PLACE" : "NULL");
    if (in == inout)
        return FAIL(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same; they must not overlap");
    op_apply(op, type, in, inout, inout, count);
    return MPI_SUCCESS;
}
