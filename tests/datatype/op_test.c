/* Every kernel of every instruction set against plain arithmetic, and users' operations. */
#include "datatype/constructors.h"
#include "datatype/kernels.h"
#include "datatype/quad.h"
#include "random.h"
#include "unit.h"

#include <limits.h>
#include <string.h>

#define TYPE(name) datatype_predefined(NUMBER_MPI_##name)
#define OP(name) op_predefined(NUMBER_MPI_##name)

enum { LONGEST = 300, BUFFER_BYTES = LONGEST * 32 + 128 };

typedef unsigned __int128 bits;

static bool is_floating(enum element element)
{
    return element >= ELEMENT_HALF && element <= ELEMENT_QUAD;
}

static bool is_complex(enum element element)
{
    return element >= ELEMENT_HALF_COMPLEX && element <= ELEMENT_QUAD_COMPLEX;
}

/* Reals hold small whole numbers here, so that arithmetic is exact at any precision. */
static void store_real(enum element element, char *place, int value)
{
    if (element == ELEMENT_FLOAT)
        memcpy(place, &(float){(float)value}, sizeof(float));
    else if (element == ELEMENT_DOUBLE)
        memcpy(place, &(double){value}, sizeof(double));
    else if (element == ELEMENT_QUAD)
        memcpy(place, &(quad){value}, sizeof(quad));
    else if (element == ELEMENT_LONG_DOUBLE)
        memcpy(place, &(long double){value}, sizeof(long double));
#ifdef __FLT16_MAX__
    else
        memcpy(place, &(_Float16){value}, 2);
#endif
}

static int load_real(enum element element, const char *place)
{
    union {
        float single;
        double twice;
        long double extended;
        quad wide;
#ifdef __FLT16_MAX__
        _Float16 half;
#endif
    } value;
    memcpy(&value, place, sizeof value);
#ifdef __FLT16_MAX__
    if (element == ELEMENT_HALF)
        return (int)value.half;
#endif
    if (element == ELEMENT_FLOAT || element == ELEMENT_DOUBLE)
        return (int)(element == ELEMENT_FLOAT ? value.single : value.twice);
    return element == ELEMENT_QUAD ? (int)value.wide : (int)value.extended;
}

/* Widens to 128 bits in a way that keeps the order. */
static __int128 load_integer(const struct datatype *type, const char *place)
{
    bool negative = type->element <= ELEMENT_INT128 && place[type->size - 1] & 0x80;
    __int128 value = negative ? -1 : 0;
    memcpy(&value, place, (size_t)type->size);
    return value;
}

static bits plain(enum reduction operation, __int128 a, __int128 b)
{
    bits results[] = {(bits)a + (bits)b,
                      (bits)a * (bits)b,
                      a < b ? a : b,
                      a > b ? a : b,
                      a & b,
                      a | b,
                      a ^ b,
                      a && b,
                      a || b,
                      !a != !b};
    return results[operation];
}

static enum element part_of(enum element element)
{
    return is_complex(element) ? element - ELEMENT_HALF_COMPLEX + ELEMENT_HALF : element;
}

static void fill(uint64_t *seed, const struct datatype *type, char *place, int64_t count)
{
    int64_t size = type->size / (is_complex(type->element) ? 2 : 1);
    for (char *end = place + count * type->size; place < end; place += size) {
        bits one = 1, noise = (bits)random_next(seed) << 64 | random_next(seed);
        bits choices[] = {0, -one, one << (8 * size - 1), noise, noise};
        if (is_floating(part_of(type->element)))
            store_real(part_of(type->element), place, (int)random_below(seed, 41) - 20);
        else
            memcpy(place, &choices[random_below(seed, 5)], (size_t)size);
    }
}

static bool is_right(enum reduction operation, const struct datatype *type, const char *left,
                     const char *right, const char *out)
{
    enum element part = part_of(type->element);
    if (!is_floating(part)) {
        bits expected = plain(operation, load_integer(type, left), load_integer(type, right));
        return memcmp(out, &expected, (size_t)type->size) == 0;
    }
    int a = load_real(part, left), c = load_real(part, right);
    if (!is_complex(type->element))
        return load_real(part, out) == (int)plain(operation, a, c);
    int64_t half = type->size / 2;
    int b = load_real(part, left + half), d = load_real(part, right + half);
    return load_real(part, out) == (operation == REDUCTION_SUM ? a + c : a * c - b * d) &&
           load_real(part, out + half) == (operation == REDUCTION_SUM ? b + d : a * d + b * c);
}

static void check_kernel(uint64_t *seed, op_kernel *kernel, enum reduction operation,
                         const struct datatype *type)
{
    static char left[BUFFER_BYTES], right[BUFFER_BYTES], spaces[3][BUFFER_BYTES];
    fill(seed, type, left, LONGEST);
    fill(seed, type, right, LONGEST);
    for (int64_t count = 0; count <= LONGEST; count += 1 + count / 66 * 20) {
        size_t bytes = (size_t)(count * type->size);
        char *places[3];
        for (int i = 0; i < 3; i++)
            places[i] = spaces[i] + random_below(seed, 64);
        char *out = places[random_below(seed, 3)];
        memcpy(places[0], left, bytes);
        memcpy(places[1], right, bytes);
        out[bytes] = 'x';
        kernel(places[0], places[1], out, count);
        bool right_so_far = out[bytes] == 'x';
        for (size_t at = 0; at < bytes; at += (size_t)type->size)
            right_so_far &= is_right(operation, type, left + at, right + at, out + at);
        if (!right_so_far)
            fail_msg("operation %d on %d of %s", operation, (int)count, datatype_label(type));
    }
}

static void kernels_equal_plain_arithmetic(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (enum instruction_set set = 0; set <= kernels_best_instruction_set(); set++) {
        op_kernel *table[REDUCTIONS][ELEMENTS] = {0};
        bool seen[ELEMENTS] = {0};
        kernels_choose(table, set);
        for (int number = NUMBER_MPI_DATATYPE_NULL; number < PREDEFINED_NUMBERS; number++) {
            struct datatype *type = datatype_predefined(number);
            /* bindings/extensions.c has bfloat16, which the compiler has no arithmetic for. */
            if (!type || seen[type->element] || type->element == ELEMENT_BFLOAT)
                continue;
            seen[type->element] = true;
            for (enum reduction operation = 0; operation < REDUCTION_MINLOC; operation++)
                if (table[operation][type->element])
                    check_kernel(&seed, table[operation][type->element], operation, type);
        }
    }
}

static void unsigned_extremes_keep_their_order(void **state)
{
    (void)state;
    struct datatype *types[] = {
        TYPE(UNSIGNED_CHAR), TYPE(UNSIGNED_SHORT),     TYPE(UNSIGNED),
        TYPE(UNSIGNED_LONG), TYPE(UNSIGNED_LONG_LONG), TYPE(UINT8_T),
        TYPE(UINT16_T),      TYPE(UINT32_T),           TYPE(UINT64_T),
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        uint64_t zero = 0, largest = UINT64_MAX >> (64 - 8 * types[i]->size), out = 0;
        op_apply(OP(MAX), types[i], &zero, &largest, &out, 1);
        assert_int_equal(out, largest);
        op_apply(OP(MIN), types[i], &zero, &largest, &out, 1);
        assert_int_equal(out, 0);
    }
}

static void locations_break_ties_by_the_lower_index(void **state)
{
    (void)state;
    struct {
        double value;
        int index, padding;
    } left[] = {{1, 5, 0}, {2, 5, 0}, {3, 9, 0}}, right[] = {{2, 7, 0}, {2, 7, 0}, {3, 7, 0}},
      out[] = {{0, 0, 42}, {0, 0, 42}, {0, 0, 42}};
    op_apply(OP(MINLOC), TYPE(DOUBLE_INT), left, right, out, 3);
    assert_true(out[0].value == 1 && out[0].index == 5 && out[1].index == 5 && out[2].index == 7);
    op_apply(OP(MAXLOC), TYPE(DOUBLE_INT), left, right, out, 3);
    assert_true(out[0].value == 2 && out[0].index == 7 && out[1].index == 5 && out[2].index == 7);
    assert_int_equal(out[1].padding, 42);
}

static void meaningless_pairs_are_refused(void **state)
{
    (void)state;
    struct datatype *derived;
    datatype_contiguous(2, TYPE(INT), &derived, false);
    assert_int_equal(op_check(OP(BAND), TYPE(DOUBLE)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(MAX), TYPE(C_DOUBLE_COMPLEX)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(MAX), TYPE(BYTE)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(SUM), TYPE(C_BOOL)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(SUM), TYPE(2INT)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(MINLOC), TYPE(INT)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(REPLACE), TYPE(INT)), MPI_ERR_OP);
    assert_int_equal(op_check(OP(SUM), derived), MPI_ERR_OP);
    assert_int_equal(op_check_accumulate(OP(SUM), derived), MPI_SUCCESS);
    assert_int_equal(op_check_accumulate(OP(MAXLOC), derived), MPI_ERR_OP);
    datatype_free(&derived);
}

/* Stands for both the trampoline and the user's function; every other int is data. */
static void subtract(void (*function)(void), void *in, void *inout, int64_t count,
                     struct datatype *type)
{
    (void)function;
    (void)type;
    for (int64_t i = 0; i < 2 * count; i += 2)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static struct op *user_op(op_trampoline *trampoline, bool large)
{
    struct op *op;
    op_create((struct callback){(void (*)(void))trampoline, (void (*)(void))trampoline}, false, &op,
              large);
    return op;
}

static void a_users_operation_keeps_its_operands_in_order(void **state)
{
    (void)state;
    struct op *op = user_op(subtract, false);
    struct datatype *spaced;
    datatype_resized(TYPE(INT), 0, 8, &spaced, false);
    for (int out = 0; out < 3; out++) {
        int buffers[3][3] = {{10, -1, 20}, {1, -1, 2}, {0, -1, 0}};
        op_apply(op, spaced, buffers[0], buffers[1], buffers[out], 2);
        assert_memory_equal(buffers[out], ((int[]){9, -1, 18}), sizeof *buffers);
        assert_true(out == 0 || buffers[0][2] == 20);
        assert_true(out == 1 || buffers[1][2] == 2);
    }
    datatype_free(&spaced);
    op_free(&op);
}

static void expect_piece(void (*function)(void), void *in, void *inout, int64_t count,
                         struct datatype *type)
{
    (void)function;
    (void)type;
    assert_int_equal((uintptr_t)inout - (uintptr_t)in, 8);
    assert_int_equal((uintptr_t)in, mock());
    assert_int_equal(count, mock());
}

static void long_counts_reach_an_int_function_in_pieces(void **state)
{
    (void)state;
    struct op *narrow = user_op(expect_piece, false), *large = user_op(expect_piece, true);
    int64_t expected[] = {8, INT_MAX, 8 + 2 * (int64_t)INT_MAX, 5, 8, INT_MAX + INT64_C(5)};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        will_return(expect_piece, expected[i]);
    op_reduce_local((void *)8, (void *)16, INT_MAX + INT64_C(5), TYPE(SHORT), narrow);
    op_reduce_local((void *)8, (void *)16, INT_MAX + INT64_C(5), TYPE(SHORT), large);
    op_free(&narrow);
    op_free(&large);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_equal_plain_arithmetic),
        cmocka_unit_test(unsigned_extremes_keep_their_order),
        cmocka_unit_test(locations_break_ties_by_the_lower_index),
        cmocka_unit_test(meaningless_pairs_are_refused),
        cmocka_unit_test(a_users_operation_keeps_its_operands_in_order),
        cmocka_unit_test(long_counts_reach_an_int_function_in_pieces),
    };
    datatypes_open();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    datatypes_close();
    return failures;
}
