#include "window/device.h"

static int give_twin(struct datatype **twin, struct datatype **type, void *address, int64_t count)
{
    int error = twin_consider(twin, *type, (struct buffer){address, count, *type}, false);
    *type = *twin ? *twin : *type;
    return error;
}

int action_make_twins(struct action *action, const struct target *own,
                      struct datatype *twins[static ACTION_TWINS])
{
    struct buffer *source = &action->source, *result = &action->result;
    int error = give_twin(&twins[0], &source->type, source->address, source->count);
    if (!error)
        error = give_twin(&twins[1], &result->type, result->address, result->count);
    if (!error && own)
        error = give_twin(&twins[2], &action->type, displace(own->memory, action->offset),
                          action->count);
    return error;
}

/* The elements as an array of their basic type, beside the target. */
static struct mirror line_up(struct buffer data, struct buffer array, bool on_device)
{
    struct mirror mirror = {.buffer = array};
    if (datatype_original(data.type)->contiguous && array.type->original->contiguous &&
        on_device == (data.type->original != NULL)) {
        mirror.buffer.address = datatype_first_byte(data.type, data.address);
        return mirror;
    }
    if (mirror_open(&mirror, array, false, on_device))
        report_fatal("%s", failure_take_explanation());
    datatype_copy(array.type, mirror.buffer.address, data.type, data.address, buffer_bytes(array));
    return mirror;
}

static void accumulate(struct buffer target, const struct action *action)
{
    bool on_device = target.type->original;
    struct datatype *basic = target.type->basic;
    struct device *device = twin_device(on_device                       ? target.type
                                        : action->source.type->original ? action->source.type
                                                                        : action->result.type);
    struct buffer array = {NULL, action->source_bytes / basic->size, twin_create(basic, device)};
    struct mirror left = line_up(action->source, array, on_device);
    struct mirror right = line_up(target, array, on_device);
    op_apply(action->op, array.type, left.buffer.address, right.buffer.address,
             right.buffer.address, array.count);
    mirror_close(&left, array, 0);
    mirror_close(&right, target, action->source_bytes);
    object_release(array.type);
}

void apply_with_twins(void *memory, const struct action *action)
{
    const struct buffer *source = &action->source, *result = &action->result;
    int64_t bytes = action->result_bytes;
    if (action->verb == VERB_COMPARE_AND_SWAP) {
        char before[LARGEST_COMPARED];
        datatype_pack(action->type, memory, 0, before, bytes);
        if (memcmp(before, displace(source->address, bytes), (size_t)bytes) == 0)
            datatype_unpack(action->type, memory, 0, source->address, bytes);
        datatype_unpack(result->type, result->address, 0, before, bytes);
        return;
    }
    if (bytes)
        datatype_copy(result->type, result->address, action->type, memory, bytes);
    if (!action->source_bytes)
        return;
    if (action->op == op_predefined(NUMBER_MPI_REPLACE))
        datatype_copy(action->type, memory, source->type, source->address, action->source_bytes);
    else
        accumulate((struct buffer){memory, action->count, action->type}, action);
}
