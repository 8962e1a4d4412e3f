/* The loops of the predefined reductions. */
#pragma once

#include "datatype/op.h"

// clang-format off
enum reduction {
    REDUCTION_SUM, REDUCTION_PROD, REDUCTION_MIN, REDUCTION_MAX,
    REDUCTION_BAND, REDUCTION_BOR, REDUCTION_BXOR, REDUCTION_LAND, REDUCTION_LOR, REDUCTION_LXOR,
    REDUCTION_MINLOC, REDUCTION_MAXLOC,
    REDUCTIONS
};
// clang-format on

/* Each includes those before it. The baseline is SSE2 on x86-64 and NEON on aarch64. AVX-512 is
 * left out since it lowers a Xeon's clock, and so slows the program that called. */
enum instruction_set { INSTRUCTIONS_BASELINE, INSTRUCTIONS_AVX2 };

enum instruction_set kernels_best_instruction_set(void);

/* Fills in the pairs that have a meaning: the standard's, and those that other libraries add. */
void kernels_choose(op_kernel *table[REDUCTIONS][ELEMENTS], enum instruction_set set);
