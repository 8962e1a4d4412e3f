/* Packing, copying and reducing with twins, against the host's own: random types in every kind of
 * memory, and every operation on every type to the bit. On the stand-in, kernels are interpreted.
 */
#include "base/counters.h"
#include "datatype/model.h"
#include "device/gpu.h"
#include "device/twin.h"
#include "unit.h"

enum { TYPES = 400, ELEMENTS_REDUCED = 300 };

static uint64_t seed = 1;

/* The same bytes on the host and somewhere else. */
struct pair {
    enum place place;
    char *host, *there;
    size_t bytes;
};

static struct pair random_pair(enum place place, int64_t bytes)
{
    struct pair pair = {place, malloc((size_t)bytes + 1), NULL, (size_t)bytes};
    for (int64_t i = 0; i < bytes; i++)
        pair.host[i] = (char)random_next(&seed);
    pair.there = gpu_copy_of(place, pair.host, pair.bytes);
    return pair;
}

static enum place random_place(void)
{
    return random_below(&seed, 2) ? DEVICE : (enum place)random_below(&seed, PLACES);
}

static void end_pair(struct pair pair)
{
    CUDA(cuCtxSynchronize());
    assert_true(gpu_holds(pair.there, pair.host, pair.bytes));
    gpu_free(pair.place, pair.there);
    free(pair.host);
}

static struct datatype *twin_of(struct datatype *type)
{
    void *memory = gpu_allocate(DEVICE, 1);
    struct datatype *twin = NULL;
    assert_int_equal(twin_consider(&twin, type, buffer_of_bytes(memory, 1), false), MPI_SUCCESS);
    gpu_free(DEVICE, memory);
    assert_non_null(twin);
    return twin;
}

static bool overlaps_itself(const struct datatype *type, int64_t count, struct span span)
{
    int64_t bytes = count * type->size, marked = 0;
    char *marks = calloc(1, (size_t)span.bytes), *ones = memset(malloc(bytes), 1, (size_t)bytes);
    datatype_unpack(type, marks - span.first, 0, ones, bytes);
    for (int64_t i = 0; i < span.bytes; i++)
        marked += marks[i];
    free(marks);
    free(ones);
    return marked < bytes;
}

static void try_type(struct datatype *type)
{
    int64_t count = between(&seed, 1, 4), all = count * type->size;
    struct span span = datatype_span(type, count);
    if (!all || span.bytes > 1 << 17)
        return;
    struct datatype *twin = twin_of(type);
    struct pair memory = random_pair(random_place(), span.bytes);
    struct pair other = random_pair(random_place(), span.bytes);
    struct pair packed = random_pair(random_place(), all);
    char *host = memory.host - span.first, *there = memory.there - span.first;
    int64_t offset = random_below(&seed, 2) ? 0 : random_below(&seed, all);
    int64_t bytes = offset ? between(&seed, 1, all - offset) : all;
    datatype_pack(type, host, offset, packed.host, bytes);
    datatype_pack(twin, there, offset, packed.there, bytes);
    if (!overlaps_itself(type, count, span)) {
        datatype_copy(type, other.host - span.first, type, host, bytes);
        datatype_copy(twin, other.there - span.first, twin, there, bytes);
        datatype_unpack(type, host, all - bytes, packed.host, bytes);
        datatype_unpack(twin, there, all - bytes, packed.there, bytes);
    }
    end_pair(memory);
    end_pair(other);
    end_pair(packed);
    object_release(twin);
}

static void random_types_move_as_on_the_host(void **state)
{
    (void)state;
    int64_t kernels = counters.device_kernels;
    for (int i = 0; i < TYPES; i++) {
        struct model model = random_model(&seed, 1 + i % 4);
        try_type(model.type);
        model_free(&model);
    }
    assert_true(counters.device_kernels - kernels > TYPES / 2);
}

static void nested_vectors_take_one_kernel(void **state)
{
    (void)state;
    struct datatype *type = datatype_predefined(NUMBER_MPI_C_DOUBLE_COMPLEX);
    for (int depth = 1; depth <= KERNEL_LEVELS + 2; depth++) {
        struct datatype *inner = type;
        assert_int_equal(datatype_vector(3, 1, 2, inner, &type, true), MPI_SUCCESS);
        object_release(inner);
        struct datatype *twin = twin_of(type);
        struct pair memory = random_pair(DEVICE, 2 * type->extent);
        struct pair packed = random_pair(DEVICE, 2 * type->size);
        int64_t kernels = counters.device_kernels, copies = counters.device_copies;
        datatype_pack(type, memory.host, 0, packed.host, 2 * type->size);
        datatype_pack(twin, memory.there, 0, packed.there, 2 * type->size);
        assert_int_equal(counters.device_kernels - kernels, 1);
        assert_in_range(counters.device_copies - copies, 0, 1); /* of a table */
        end_pair(memory);
        end_pair(packed);
        object_release(twin);
    }
    object_release(type);
}

/* Random bits, but with ties, zeroes, and no NaN, whose payload a GPU does not keep. */
static struct pair random_operand(const struct datatype *type)
{
    struct pair pair = random_pair(DEVICE, ELEMENTS_REDUCED * type->extent);
    bool has_reals = type->element >= ELEMENT_BFLOAT;
    for (size_t i = 1; has_reals && i < pair.bytes; i += 2)
        pair.host[i] &= ~4;
    for (int64_t i = 0; i < ELEMENTS_REDUCED; i++)
        if (!random_below(&seed, 3))
            memset(pair.host + i * type->extent, 0, (size_t)type->extent / (1 + i % 2));
    gpu_copy(pair.there, pair.host, pair.bytes);
    return pair;
}

static void try_reduction(const struct op *op, struct datatype *type)
{
    struct datatype *twin = twin_of(type);
    struct pair operands[] = {random_operand(type), random_operand(type), random_operand(type)};
    struct pair *out = &operands[random_below(&seed, 3)];
    int64_t kernels = counters.device_kernels;
    op_apply(op, type, operands[0].host, operands[1].host, out->host, ELEMENTS_REDUCED);
    op_apply(op, twin, operands[0].there, operands[1].there, out->there, ELEMENTS_REDUCED);
    if (type->size <= 8 && type->element < ELEMENT_HALF_COMPLEX)
        assert_int_equal(counters.device_kernels - kernels, 1);
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        end_pair(operands[i]);
    object_release(twin);
}

static void reductions_give_the_bits_of_the_host(void **state)
{
    (void)state;
    bool is_tried[ELEMENTS] = {[ELEMENT_LONG_DOUBLE] = true,
                               [ELEMENT_LONG_DOUBLE_COMPLEX] = true,
                               [ELEMENT_LONG_DOUBLE_INT] = true}; /* their padding is anything */
    for (int number = 0; number < PREDEFINED_NUMBERS; number++) {
        struct datatype *type = datatype_predefined(number);
        if (!type || type->annotated.object.kind != OBJECT_DATATYPE || is_tried[type->element])
            continue;
        is_tried[type->element] = true;
        for (int i = 0; i < PREDEFINED_NUMBERS; i++) {
            const struct op *op = op_predefined(i);
            if (op && op->object.kind == OBJECT_OP && op_kernel_for(op, type))
                try_reduction(op, type);
        }
    }
}

static void a_short_float_stays_not_a_number(void **state)
{
    (void)state;
    const uint16_t infinities[] = {0x7f80, 0xff80};
    uint16_t sum = 0;
    char *memory = gpu_copy_of(DEVICE, infinities, sizeof infinities);
    struct datatype *twin = twin_of(datatype_predefined(NUMBER_MPIX_BFLOAT16));
    op_apply(op_predefined(NUMBER_MPI_SUM), twin, memory, memory + 2, memory, 1);
    gpu_copy(&sum, memory, sizeof sum);
    assert_true((sum & 0x7fff) > 0x7f80);
    object_release(twin);
    gpu_free(DEVICE, memory);
}

static void all_works_with_no_kernels(void **state)
{
    if (gpu_is_real())
        skip();
    gpu_use(1);
    object_release(twin_of(datatype_predefined(NUMBER_MPI_BYTE)));
    gpu_fail("cuModuleLoadData");
    int64_t kernels = counters.device_kernels;
    (void)state;
    for (int i = 0; i < TYPES / 8; i++) {
        struct model model = random_model(&seed, 2);
        try_type(model.type);
        model_free(&model);
    }
    assert_int_equal(counters.device_kernels, kernels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_types_move_as_on_the_host),
        cmocka_unit_test(nested_vectors_take_one_kernel),
        cmocka_unit_test(reductions_give_the_bits_of_the_host),
        cmocka_unit_test(a_short_float_stays_not_a_number),
        cmocka_unit_test(all_works_with_no_kernels),
    };
    datatypes_open();
    gpu_load();
    gpu_use(0);
    int failures = driver_is_present() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    datatypes_close();
    return failures;
}
