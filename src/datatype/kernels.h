/* The loops of the predefined reductions. */
#pragma once

#include "datatype/op.h"

// clang-format off
enum operation {
    OPERATION_SUM, OPERATION_PROD, OPERATION_MIN, OPERATION_MAX,
    OPERATION_BAND, OPERATION_BOR, OPERATION_BXOR, OPERATION_LAND, OPERATION_LOR, OPERATION_LXOR,
    OPERATION_MINLOC, OPERATION_MAXLOC,
    OPERATIONS
};
// clang-format on

/* Each includes those before it. The baseline is SSE2 on x86-64 and NEON on aarch64. */
enum instruction_set { INSTRUCTIONS_BASELINE, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512 };

enum instruction_set kernels_best_instruction_set(void);

/* Fills in the pairs that have a meaning: the standard's, and those that other libraries add. */
void kernels_choose(op_kernel *table[OPERATIONS][ELEMENTS], enum instruction_set set);
