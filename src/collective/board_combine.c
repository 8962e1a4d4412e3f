#include "collective/board_combine.h"

static int highest_bit(int number)
{
    return 1 << (31 - __builtin_clz((unsigned)number));
}

/* Returns where the result is. `out` is written only after all operands have been read, but for
 * the last two, so it may be one of them. */
static const char *combine_range(const struct board_reduction *reduction,
                                 const struct operands *operands, enum grouping grouping, int first,
                                 int end, char *out, int64_t count)
{
    if (end - first == 1)
        return operand_at(reduction, operands, first);
    _Alignas(CACHE_LINE) char partial[COMBINED_BYTES];
    int middle = grouping == IN_HALVES ? tree_middle(first, end)
                 : grouping == AS_SCAN ? end - highest_bit(end - first - 1)
                                       : end - highest_bit(end - first) + 1;
    const char *left =
        combine_range(reduction, operands, grouping == IN_HALVES ? grouping : AS_SCAN, first,
                      middle, partial, count);
    const char *right = combine_range(reduction, operands, grouping, middle, end, out, count);
    reduction_apply(reduction, left, right, out, count);
    return out;
}

void operands_combine_many(const struct board_reduction *reduction, struct operands operands,
                           char *out, int64_t count)
{
    if (operands.count == 1) {
        const char *only = operand_at(reduction, &operands, 0);
        if (only != out)
            reduction_copy(reduction, out, only, count, COPY_PLAIN);
        return;
    }
    int64_t extent = reduction->type->extent;
    int64_t most = count * extent <= COMBINED_BYTES ? count : COMBINED_BYTES / extent;
    for (;; count -= most) {
        combine_range(reduction, &operands, operands.grouping, 0, operands.count, out,
                      smaller(count, most));
        if (count <= most)
            break;
        operands.own += most * extent;
        operands.offset += most * extent;
        out += most * extent;
    }
}
