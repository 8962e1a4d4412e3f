/* Reductions whose operands may be on a device. */
#include "device/twin.h"

#include "base/report.h"

enum { LEFT, RIGHT, OUT, OPERANDS };

static bool reduce_on_device(const struct op *op, const struct datatype *type,
                             const struct buffer operands[static OPERANDS])
{
    if (!op_kernel_for(op, type))
        return false;
    uint64_t arguments[KERNEL_ARGUMENTS] = {operands->count};
    struct device *device = NULL;
    for (int i = 0; i < OPERANDS; i++) {
        struct device *own = device_with(type, operands[i].address, 0, buffer_bytes(operands[i]));
        arguments[1 + i] = (uintptr_t)operands[i].address;
        if (!own || (i && own != device) || arguments[1 + i] % type->alignment)
            return false;
        device = own;
    }
    struct kernel kernel = {.reduction = op_reduction(op), .element = type->element};
    if (!device_launch(device, kernel, arguments))
        return false;
    device_finish(device);
    return true;
}

/* Each operand crosses the bus once, whole. A user's function gets host memory and its own type. */
static void reduce_on_host(const struct op *op, const struct buffer operands[static OPERANDS])
{
    struct mirror mirrors[OPERANDS] = {0};
    void *addresses[OPERANDS];
    int result = LEFT; /* the first operand that is the output */
    while (operands[result].address != operands[OUT].address)
        result++;
    for (int i = 0; i < (result == OUT ? OPERANDS : OUT); i++) {
        struct buffer data = operands[i];
        addresses[i] = data.address;
        if (!whereabouts_of(data.type, data.address, 0, buffer_bytes(data)).allocation.is_on_device)
            continue;
        if (mirror_open(&mirrors[i], data, i != OUT, false))
            report_fatal("%s", failure_take_explanation());
        addresses[i] = mirrors[i].buffer.address;
    }
    op_apply(op, operands->type->original, addresses[LEFT], addresses[RIGHT], addresses[result],
             operands->count);
    for (int i = 0; i < OPERANDS; i++)
        mirror_close(&mirrors[i], operands[i], i == result ? buffer_bytes(operands[i]) : 0);
}

void twin_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
                void *out, int64_t count)
{
    const struct buffer operands[] = {
        {(void *)left, count, type}, {(void *)right, count, type}, {out, count, type}};
    if (count && type->size && !reduce_on_device(op, type->original, operands))
        reduce_on_host(op, operands);
}
