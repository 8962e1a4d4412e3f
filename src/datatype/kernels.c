/* Every kernel is the one loop below. This file is compiled so that the loop is vectorised and no
 * multiply is fused, so that all instruction sets give the same bits. */
#include "datatype/kernels.h"

#include "datatype/quad.h"

#include <string.h>

/* Element i is read before it is written, so an output that is an input hinders nothing. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave_count(2)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define TARGET_baseline
#define TARGET_avx2 __attribute__((target("avx2")))
#define TARGET_scalar
#define LOOP_baseline INDEPENDENT
#define LOOP_avx2 INDEPENDENT
#define LOOP_scalar

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define DEFINE(set, operation, formula, element, type)                                          \
    TARGET_##set static void set##_##operation##_##element(const void *left, const void *right, \
                                                           void *out, int64_t count)            \
    {                                                                                           \
        typedef type loose __attribute__((aligned(1), may_alias));                              \
        LOOP_##set for (int64_t i = 0; i < count; i++)                                          \
        {                                                                                       \
            type a = ((const loose *)left)[i], b = ((const loose *)right)[i];                   \
            formula(((loose *)out)[i], a, b);                                                   \
        }                                                                                       \
    }
#define ENTER(set, operation, formula, element, type) \
    table[REDUCTION_##operation][ELEMENT_##element] = set##_##operation##_##element;

#define ADD(out, a, b) out = a + b
#define MULTIPLY(out, a, b) out = a * b
#define MULTIPLY_UNSIGNED(out, a, b) out = 1U * a * b /* or short ones would overflow as ints */
#define LEAST(out, a, b) out = a < b ? a : b
#define GREATEST(out, a, b) out = a > b ? a : b
#define BITS_AND(out, a, b) out = a & b
#define BITS_OR(out, a, b) out = a | b
#define BITS_XOR(out, a, b) out = a ^ b
#define BOTH(out, a, b) out = (a != 0) & (b != 0)
#define EITHER(out, a, b) out = (a != 0) | (b != 0)
#define ONE_OF(out, a, b) out = (a != 0) ^ (b != 0)
#define ADD_PARTS(out, a, b) out.real = a.real + b.real, out.imaginary = a.imaginary + b.imaginary
#define MULTIPLY_PARTS(out, a, b)                           \
    out.real = a.real * b.real - a.imaginary * b.imaginary, \
    out.imaginary = a.real * b.imaginary + a.imaginary * b.real

/* A bfloat16 is the upper half of a float. */
static inline float widen(uint16_t upper)
{
    uint32_t bits = (uint32_t)upper << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest, and ties to even. A NaN from two bfloat16s has an empty lower half. */
static inline uint16_t shorten(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#define ADD_WIDENED(out, a, b) out = shorten(widen(a) + widen(b))
#define MULTIPLY_WIDENED(out, a, b) out = shorten(widen(a) * widen(b))
#define LEAST_WIDENED(out, a, b) out = widen(a) < widen(b) ? a : b
#define GREATEST_WIDENED(out, a, b) out = widen(a) > widen(b) ? a : b

/* Members are stored one by one, because the padding is not the library's to write. */
#define PICK(out, a, b, wins)                                         \
    bool first = (wins) || (a.value == b.value && a.index < b.index); \
    out.value = first ? a.value : b.value, out.index = first ? a.index : b.index
#define LOCATE_LEAST(out, a, b) PICK(out, a, b, a.value < b.value)
#define LOCATE_GREATEST(out, a, b) PICK(out, a, b, a.value > b.value)

#define ORDERED(EACH, set, element, type) \
    EACH(set, MIN, LEAST, element, type)  \
    EACH(set, MAX, GREATEST, element, type)
#define REAL(EACH, set, element, type)       \
    EACH(set, SUM, ADD, element, type)       \
    EACH(set, PROD, MULTIPLY, element, type) \
    ORDERED(EACH, set, element, type)
#define SIGNLESS(EACH, set, element, type)            \
    EACH(set, SUM, ADD, element, type)                \
    EACH(set, PROD, MULTIPLY_UNSIGNED, element, type) \
    EACH(set, BAND, BITS_AND, element, type)          \
    EACH(set, BOR, BITS_OR, element, type)            \
    EACH(set, BXOR, BITS_XOR, element, type)          \
    EACH(set, LAND, BOTH, element, type)              \
    EACH(set, LOR, EITHER, element, type)             \
    EACH(set, LXOR, ONE_OF, element, type)
#define INTEGER(EACH, set, bits)                    \
    SIGNLESS(EACH, set, UINT##bits, uint##bits##_t) \
    ORDERED(EACH, set, UINT##bits, uint##bits##_t)  \
    ORDERED(EACH, set, INT##bits, int##bits##_t)
#define COMPLEX_PARTS(EACH, element, type)      \
    EACH(scalar, SUM, ADD_PARTS, element, type) \
    EACH(scalar, PROD, MULTIPLY_PARTS, element, type)
#define LOCATED(EACH, element, type)                  \
    EACH(scalar, MINLOC, LOCATE_LEAST, element, type) \
    EACH(scalar, MAXLOC, LOCATE_GREATEST, element, type)

#define PAIR_OF(name, first_type, first, second_type, second) \
    typedef struct __attribute__((may_alias)) {               \
        first_type first;                                     \
        second_type second;                                   \
    } name
// NOLINTEND(bugprone-macro-parentheses)

PAIR_OF(float_parts, float, real, float, imaginary);
PAIR_OF(double_parts, double, real, double, imaginary);
PAIR_OF(quad_parts, quad, real, quad, imaginary);
PAIR_OF(float_int, float, value, int, index);
PAIR_OF(double_int, double, value, int, index);
PAIR_OF(long_int, long, value, int, index);
PAIR_OF(int_int, int, value, int, index);
PAIR_OF(short_int, short, value, int, index);
PAIR_OF(long_double_int, long double, value, int, index);
PAIR_OF(float_float, float, value, float, index);
PAIR_OF(double_double, double, value, double, index);

#ifdef __FLT16_MAX__
PAIR_OF(half_parts, _Float16, real, _Float16, imaginary);
#define HALF_KERNELS(EACH) \
    REAL(EACH, scalar, HALF, _Float16) COMPLEX_PARTS(EACH, HALF_COMPLEX, half_parts)
#else
#define HALF_KERNELS(EACH)
#endif

#define VECTOR_KERNELS(EACH, set)                         \
    INTEGER(EACH, set, 8)                                 \
    INTEGER(EACH, set, 16)                                \
    INTEGER(EACH, set, 32)                                \
    INTEGER(EACH, set, 64)                                \
    REAL(EACH, set, FLOAT, float)                         \
    REAL(EACH, set, DOUBLE, double)                       \
    EACH(set, SUM, ADD_PARTS, FLOAT_COMPLEX, float_parts) \
    EACH(set, SUM, ADD_PARTS, DOUBLE_COMPLEX, double_parts)

#define SCALAR_KERNELS(EACH)                                                \
    SIGNLESS(EACH, scalar, INT128, unsigned __int128)                       \
    ORDERED(EACH, scalar, INT128, __int128)                                 \
    EACH(scalar, SUM, ADD_WIDENED, BFLOAT, uint16_t)                        \
    EACH(scalar, PROD, MULTIPLY_WIDENED, BFLOAT, uint16_t)                  \
    EACH(scalar, MIN, LEAST_WIDENED, BFLOAT, uint16_t)                      \
    EACH(scalar, MAX, GREATEST_WIDENED, BFLOAT, uint16_t)                   \
    HALF_KERNELS(EACH)                                                      \
    REAL(EACH, scalar, LONG_DOUBLE, long double)                            \
    REAL(EACH, scalar, QUAD, quad)                                          \
    EACH(scalar, PROD, MULTIPLY, FLOAT_COMPLEX, float _Complex)             \
    EACH(scalar, PROD, MULTIPLY, DOUBLE_COMPLEX, double _Complex)           \
    EACH(scalar, SUM, ADD, LONG_DOUBLE_COMPLEX, long double _Complex)       \
    EACH(scalar, PROD, MULTIPLY, LONG_DOUBLE_COMPLEX, long double _Complex) \
    COMPLEX_PARTS(EACH, QUAD_COMPLEX, quad_parts)                           \
    LOCATED(EACH, FLOAT_INT, float_int)                                     \
    LOCATED(EACH, DOUBLE_INT, double_int)                                   \
    LOCATED(EACH, LONG_INT, long_int)                                       \
    LOCATED(EACH, INT_INT, int_int)                                         \
    LOCATED(EACH, SHORT_INT, short_int)                                     \
    LOCATED(EACH, LONG_DOUBLE_INT, long_double_int)                         \
    LOCATED(EACH, FLOAT_FLOAT, float_float)                                 \
    LOCATED(EACH, DOUBLE_DOUBLE, double_double)

SCALAR_KERNELS(DEFINE)
VECTOR_KERNELS(DEFINE, baseline)
#ifdef __x86_64__
VECTOR_KERNELS(DEFINE, avx2)
#endif

enum instruction_set kernels_best_instruction_set(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return INSTRUCTIONS_AVX2;
#endif
    return INSTRUCTIONS_BASELINE;
}

/* Signed integers, logicals and bytes borrow the kernels for which the sign makes no difference. */
static void share_signless_kernels(op_kernel *table[REDUCTIONS][ELEMENTS])
{
    for (int operation = 0; operation < REDUCTIONS; operation++) {
        op_kernel **row = table[operation];
        if (operation >= REDUCTION_BAND && operation <= REDUCTION_BXOR)
            row[ELEMENT_BYTE] = row[ELEMENT_UINT8];
        for (int width = 0; width <= ELEMENT_UINT64 - ELEMENT_UINT8; width++)
            if (operation != REDUCTION_MIN && operation != REDUCTION_MAX)
                row[ELEMENT_INT8 + width] = row[ELEMENT_UINT8 + width];
        for (int width = 0; width <= ELEMENT_INT128 - ELEMENT_INT8; width++)
            if (operation >= REDUCTION_LAND && operation <= REDUCTION_LXOR)
                row[ELEMENT_LOGICAL8 + width] = row[ELEMENT_INT8 + width];
    }
}

void kernels_choose(op_kernel *table[REDUCTIONS][ELEMENTS], enum instruction_set set)
{
    SCALAR_KERNELS(ENTER)
    switch (set) {
#ifdef __x86_64__
    case INSTRUCTIONS_AVX2:
        VECTOR_KERNELS(ENTER, avx2)
        break;
#endif
    default:
        VECTOR_KERNELS(ENTER, baseline)
    }
    share_signless_kernels(table);
}
