/* Constructors, packing and the walks over a layout, against type maps written out in full. */
#include "datatype/layout.h"
#include "datatype/op.h"
#include "datatype/packing.h"
#include "datatype/queries.h"
#include "datatype/recipe.h"
#include "datatype/signature.h"
#include "model.h"
#include "unit.h"

#include <string.h>

enum { TYPES = 1500 };

#define INT datatype_predefined(NUMBER_MPI_INT)
#define BYTE datatype_predefined(NUMBER_MPI_BYTE)

/* Some elements of a random type in memory, and where each of their packed bytes lies. */
struct sample {
    struct datatype *type;
    struct model elements;
    int64_t count, bytes, *places;
    struct span span;
    char *memory, *buffer, *packed;
    bool overlapping;
};

static char *random_bytes(uint64_t *seed, int64_t count)
{
    char *bytes = malloc((size_t)count + 8);
    for (int64_t i = 0; i < count; i += 8)
        memcpy(bytes + i, &(uint64_t){random_next(seed)}, 8);
    return bytes;
}

static char *buffer_in(const struct sample *sample, const char *memory)
{
    return (char *)((uintptr_t)memory - (uintptr_t)sample->span.first);
}

static struct sample make_sample(uint64_t *seed, const struct model *model)
{
    bool small = model->count < 50 && llabs(model->type->extent) < 500;
    struct sample sample = {.type = model->type, .count = between(seed, 1, small ? 200 : 3)};
    model_append(&sample.elements, model, sample.count, 0);
    struct bounds all = model_bounds(&sample.elements);
    sample.span = (struct span){all.true_lower, all.true_extent};
    sample.memory = random_bytes(seed, sample.span.bytes);
    sample.buffer = buffer_in(&sample, sample.memory);
    sample.places = malloc((size_t)(all.size + 1) * sizeof(int64_t));
    sample.packed = malloc((size_t)all.size + 1);
    char *seen = calloc((size_t)sample.span.bytes + 1, 1);
    for (int64_t i = 0; i < sample.elements.count; i++)
        for (int64_t byte = 0; byte < entry_size(sample.elements.entries[i]); byte++) {
            int64_t place = sample.elements.entries[i].displacement + byte - sample.span.first;
            sample.overlapping |= seen[place];
            seen[place] = true;
            sample.places[sample.bytes] = place;
            sample.packed[sample.bytes++] = sample.memory[place];
        }
    free(seen);
    return sample;
}

typedef void sample_check(uint64_t *seed, const struct sample *sample);

/* Frees the model. */
static void check_model(uint64_t *seed, struct model model, sample_check *check)
{
    struct sample sample = make_sample(seed, &model);
    check(seed, &sample);
    free(sample.elements.entries);
    free(sample.places);
    free(sample.memory);
    free(sample.packed);
    model_free(&model);
}

static void for_random_types(uint64_t seed, sample_check *check)
{
    for (int i = 0; i < TYPES; i++)
        check_model(&seed, random_model(&seed, 1 + i % 4), check);
}

static int64_t random_piece(uint64_t *seed, int64_t left)
{
    return between(seed, 1, random_below(seed, 3) ? left : smaller(left, 40));
}

static void assert_same_bytes(const char *actual, const char *expected, int64_t bytes)
{
    if (memcmp(actual, expected, (size_t)bytes) != 0)
        assert_memory_equal(actual, expected, bytes);
}

static void bounds_follow_the_type_map(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 2 * TYPES; i++) {
        struct model model = random_model(&seed, 1 + i % 4);
        struct bounds expected = model_bounds(&model);
        assert_int_equal(model.type->size, expected.size);
        assert_int_equal(model.type->lower_bound, expected.lower);
        assert_int_equal(model.type->extent, expected.extent);
        assert_int_equal(model.type->true_lower_bound, expected.true_lower);
        assert_int_equal(model.type->true_extent, expected.true_extent);
        model_free(&model);
    }
}

static void check_packing(uint64_t *seed, const struct sample *sample, const struct datatype *type)
{
    for (int64_t done = 0, piece; done < sample->bytes; done += piece) {
        piece = random_piece(seed, sample->bytes - done);
        char *packed = malloc((size_t)piece);
        datatype_pack(type, sample->buffer, done, packed, piece);
        assert_same_bytes(packed, sample->packed + done, piece);
        free(packed);
    }
}

static void check_unpacking(uint64_t *seed, const struct sample *sample)
{
    char *actual = calloc((size_t)sample->span.bytes + 1, 1);
    char *expected = calloc((size_t)sample->span.bytes + 1, 1);
    for (int64_t done = 0, piece; done < sample->bytes; done += piece) {
        piece = random_piece(seed, sample->bytes - done);
        datatype_unpack(sample->type, buffer_in(sample, actual), done, sample->packed + done,
                        piece);
        for (int64_t i = done; i < done + piece; i++)
            expected[sample->places[i]] = sample->packed[i];
        assert_same_bytes(actual, expected, sample->span.bytes);
    }
    memset(actual, 0, (size_t)sample->span.bytes);
    datatype_copy(sample->type, buffer_in(sample, actual), sample->type, sample->buffer,
                  sample->bytes);
    assert_same_bytes(actual, expected, sample->span.bytes);
    free(actual);
    free(expected);
}

static void check_runs(uint64_t *seed, const struct sample *sample)
{
    struct span runs[50], span = datatype_span(sample->type, sample->count);
    assert_memory_equal(&span, &sample->span, sizeof span);
    int64_t done = between(seed, 0, sample->bytes / 2), end = between(seed, done, sample->bytes);
    while (done < end) {
        int count = datatype_runs(sample->type, done, end - done, runs, (int)between(seed, 1, 50));
        assert_true(count > 0);
        bool right = true;
        for (int i = 0; i < count; i++) {
            right &= i == 0 || runs[i].first != runs[i - 1].first + runs[i - 1].bytes;
            for (int64_t byte = 0; byte < runs[i].bytes; byte++)
                right &= done < end && runs[i].first + byte - span.first == sample->places[done++];
        }
        assert_true(right);
    }
}

static void check_movement(uint64_t *seed, const struct sample *sample)
{
    bool ascends = true;
    for (int64_t i = 1; i < sample->type->size; i++)
        ascends &= sample->places[i] > sample->places[i - 1];
    assert_int_equal(datatype_ascends(sample->type, false), ascends);
    check_packing(seed, sample, sample->type);
    if (!sample->overlapping)
        check_unpacking(seed, sample);
    check_runs(seed, sample);

    char *serial = malloc(datatype_serial_size(sample->type) + 1);
    datatype_serialize(sample->type, serial + 1);
    struct datatype *copy = datatype_deserialize(serial + 1);
    free(serial);
    assert_ptr_equal(copy->basic, sample->type->basic);
    check_packing(seed, sample, copy);
    object_release(copy);
}

static void any_range_moves_as_the_type_map_says(void **state)
{
    (void)state;
    for_random_types(2, check_movement);
}

static void check_signature(uint64_t *seed, const struct sample *sample)
{
    char *external = malloc((size_t)sample->bytes + 1),
         *expected = random_bytes(seed, sample->bytes);
    int64_t bytes = 0, elements = 0;
    for (int64_t i = 0; i < sample->elements.count; i++) {
        int64_t size = entry_size(sample->elements.entries[i]);
        if (random_below(seed, 1 + sample->elements.count / 20) == 0) {
            assert_int_equal(datatype_elements_in(sample->type, bytes), elements);
            assert_int_equal(datatype_bytes_of(sample->type, elements), bytes);
            assert_true(size < 2 || datatype_elements_in(sample->type, bytes + 1) == MPI_UNDEFINED);
        }
        for (int64_t byte = 0; byte < size; byte++)
            expected[bytes + byte] = sample->packed[bytes + size - 1 - byte];
        bytes += size;
        elements += size > 0;
    }
    external32_pack(sample->type, sample->buffer, sample->bytes, external);
    assert_same_bytes(external, expected, bytes);
    memset(sample->memory, 0, (size_t)sample->span.bytes);
    external32_unpack(sample->type, sample->buffer, sample->bytes, external);
    check_packing(seed, sample, sample->type);
    free(external);
    free(expected);
}

static void elements_and_external32_follow_the_signature(void **state)
{
    (void)state;
    for_random_types(3, check_signature);
}

/* A prefix of the signature, as a flat struct, hashes alike; with one type changed it does not. */
static void check_hash(uint64_t *seed, const struct sample *sample)
{
    enum { LONGEST = 60 };
    struct datatype *members[LONGEST], *flat;
    int64_t ones[LONGEST], count = 0, wanted = between(seed, 1, LONGEST);
    for (int64_t i = 0; i < sample->elements.count && count < wanted; i++)
        if (entry_size(sample->elements.entries[i])) {
            members[count] = datatype_predefined(sample->elements.entries[i].number);
            ones[count++] = 1;
        }
    for (int changed = 0; count > 0 && changed < 2; changed++) {
        datatype_struct(count, wide(ones), wide(ones), members, &flat, true);
        assert_int_equal(
            signature_hash(flat, flat->size) != signature_hash(sample->type, flat->size), changed);
        object_release(flat);
        members[random_below(seed, count)] = datatype_predefined(NUMBER_MPI_FLOAT);
    }
}

static void hashes_depend_on_the_signature_alone(void **state)
{
    (void)state;
    for_random_types(6, check_hash);
}

static void check_accumulate(uint64_t *seed, const struct sample *sample)
{
    struct datatype *basic = sample->type->basic;
    if (!basic || sample->overlapping)
        return;
    struct op *op = op_predefined(basic->basic_count == 2 ? NUMBER_MPI_MAXLOC : NUMBER_MPI_MAX);
    assert_int_equal(op_check_accumulate(op, sample->type), MPI_SUCCESS);
    char *operands = random_bytes(seed, sample->bytes);
    int64_t first = random_below(seed, sample->bytes / basic->size) * basic->size;
    op_accumulate(op, sample->type, sample->buffer, first, operands + first, sample->bytes - first);
    for (int64_t at = first; at < sample->bytes; at += basic->size) {
        char left[16], right[16];
        datatype_unpack(basic, left, 0, operands + at, basic->size);
        datatype_unpack(basic, right, 0, sample->packed + at, basic->size);
        op_apply(op, basic, left, right, right, 1);
        datatype_pack(basic, right, 0, sample->packed + at, basic->size);
    }
    check_packing(seed, sample, sample->type);
    free(operands);
}

static void accumulates_equal_one_element_at_a_time(void **state)
{
    (void)state;
    for_random_types(4, check_accumulate);
}

static void every_block_size_has_a_right_kernel(void **state)
{
    (void)state;
    uint64_t seed = 5;
    struct model byte = {.type = BYTE};
    model_add(&byte, NUMBER_MPI_BYTE, 0);
    for (int64_t size = 1; size < 5000; size += 1 + size / 70 * (size / 70))
        for (int64_t irregular = 0; irregular < 2; irregular++) {
            int64_t places[21];
            struct model model = {0};
            for (int64_t i = 0; i < 21; i++) {
                places[i] = i * (size + 9) + irregular * (i % 3);
                model_append(&model, &byte, size, places[i]);
            }
            datatype_hindexed_block(21, size, wide(places), BYTE, &model.type, true);
            check_model(&seed, model, check_movement);
        }
    free(byte.entries);
}

static void a_vector_of_stride_zero_repeats_its_block(void **state)
{
    (void)state;
    struct datatype *vector, *record;
    datatype_vector(3, 1, 0, INT, &vector, false);
    datatype_struct(2, wide((int64_t[]){1, 1}), wide((int64_t[]){0, 12}),
                    (struct datatype *[]){vector, INT}, &record, false);
    int packed[4];
    datatype_pack(record, (int[]){10, 11, 12, 13}, 0, packed, sizeof packed);
    assert_memory_equal(packed, ((int[]){10, 10, 10, 13}), sizeof packed);
    datatype_free(&vector);
    datatype_free(&record);
}

static void regular_types_take_no_memory_for_their_counts(void **state)
{
    (void)state;
    int64_t side = 1 << 19, sizes[] = {side, side, side};
    int kinds[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    struct datatype *type;
    assert_int_equal(datatype_darray(8, 7, 3, wide(sizes), kinds, (int[]){3, 3, -1},
                                     (int[]){2, 2, 2}, MPI_ORDER_C, INT, &type, true, -1),
                     MPI_SUCCESS);
    assert_true(datatype_serial_size(type) < 1024);
    struct span last;
    assert_int_equal(datatype_runs(type, type->size - 4, 4, &last, 1), 1);
    assert_int_equal(last.first + 4, type->true_lower_bound + type->true_extent);
    datatype_free(&type);
}

static void types_past_the_limits_are_refused(void **state)
{
    (void)state;
    struct datatype *type = NULL, *inner = INT;
    int64_t huge = INT64_MAX / 2, far[] = {-huge, huge}, sizes[] = {huge, 2}, zeroes[] = {0, 0};
    assert_int_equal(datatype_contiguous(huge, INT, &type, true), MPI_ERR_ARG);
    assert_int_equal(datatype_vector(2, 1, huge, INT, &type, true), MPI_ERR_ARG);
    assert_int_equal(datatype_hvector(huge, 1, 0, INT, &type, true), MPI_ERR_ARG);
    assert_int_equal(datatype_hindexed_block(2, 1, wide(far), INT, &type, true), MPI_ERR_ARG);
    assert_int_equal(datatype_resized(INT, huge + 2, huge, &type, true), MPI_ERR_ARG);
    assert_int_equal(datatype_subarray(2, wide(sizes), wide(zeroes), wide(zeroes), MPI_ORDER_C, INT,
                                       &type, true),
                     MPI_ERR_ARG);
    assert_int_equal(datatype_contiguous(-1, INT, &type, false), MPI_ERR_COUNT);
    assert_int_equal(datatype_vector(1, -1, 1, INT, &type, false), MPI_ERR_ARG);
    assert_null(type);
    for (int depth = 0; depth < DEEPEST_NESTING; depth++) {
        assert_int_equal(datatype_contiguous(1, inner, &type, false), MPI_SUCCESS);
        object_release(inner);
        inner = type;
    }
    assert_int_equal(datatype_contiguous(1, inner, &type, false), MPI_ERR_TYPE);
    object_release(inner);
}

static void decoding_returns_each_argument_in_its_form(void **state)
{
    (void)state;
    struct datatype *type, *old;
    int64_t counts[4], addresses[1], large[3];
    int integers[2], combiner;
    datatype_hvector(2, 3, 40, INT, &type, false);
    datatype_get_envelope(type, counts, counts + 1, counts + 2, counts + 3, &combiner);
    assert_memory_equal(counts, ((int64_t[]){2, 1, 0, 1}), sizeof counts);
    assert_int_equal(combiner, MPI_COMBINER_HVECTOR);
    assert_int_equal(datatype_get_contents(type, 1, 1, 0, 1, integers, addresses, NULL, &old),
                     MPI_ERR_ARG);
    datatype_get_contents(type, 2, 1, 0, 1, integers, addresses, NULL, &old);
    assert_true(integers[0] == 2 && integers[1] == 3 && addresses[0] == 40 && old == INT);
    datatype_free(&type);

    datatype_subarray(1, wide((int64_t[]){9}), wide((int64_t[]){4}), wide((int64_t[]){2}),
                      MPI_ORDER_C, INT, &type, true);
    assert_int_equal(datatype_get_envelope(type, counts, counts + 1, NULL, counts + 3, &combiner),
                     MPI_ERR_TYPE);
    datatype_get_contents(type, 2, 0, 3, 1, integers, NULL, large, &old);
    assert_memory_equal(integers, ((int[]){1, MPI_ORDER_C}), sizeof integers);
    assert_memory_equal(large, ((int64_t[]){9, 4, 2}), sizeof large);
    datatype_free(&type);
}

static void external32_has_fixed_sizes_and_formats(void **state)
{
    (void)state;
    unsigned char external[16];
    long whole = -2;
    external32_pack(datatype_predefined(NUMBER_MPI_LONG), &whole, sizeof whole, external);
    assert_memory_equal(external, "\xff\xff\xff\xfe", 4);
    whole = 0;
    external32_unpack(datatype_predefined(NUMBER_MPI_LONG), &whole, sizeof whole, external);
    assert_true(whole == -2);

    long double real = -1.5L;
    external32_pack(datatype_predefined(NUMBER_MPI_LONG_DOUBLE), &real, sizeof real, external);
    assert_memory_equal(external, ((unsigned char[16]){0xbf, 0xff, 0x80}), 16);
    real = 0;
    external32_unpack(datatype_predefined(NUMBER_MPI_LONG_DOUBLE), &real, sizeof real, external);
    assert_true(real == -1.5L);

    external32_pack(datatype_predefined(NUMBER_MPI_COMPLEX), (float[]){1, -2}, 8, external);
    assert_memory_equal(external, "\x3f\x80\0\0\xc0\0\0\0", 8);
}

static void fortran_kinds_keep_their_handles(void **state)
{
    (void)state;
    struct datatype *first, *again, *other;
    datatype_f90_real(10, MPI_UNDEFINED, &first);
    datatype_f90_real(10, MPI_UNDEFINED, &again);
    datatype_f90_real(11, MPI_UNDEFINED, &other);
    assert_true(first == again && first != other && first->size == 8);
    assert_int_equal(op_check(op_predefined(NUMBER_MPI_SUM), first), MPI_SUCCESS);
    assert_int_equal(datatype_free(&first), MPI_ERR_TYPE);
    assert_int_equal(datatype_f90_integer(39, &other), MPI_ERR_ARG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounds_follow_the_type_map),
        cmocka_unit_test(any_range_moves_as_the_type_map_says),
        cmocka_unit_test(elements_and_external32_follow_the_signature),
        cmocka_unit_test(hashes_depend_on_the_signature_alone),
        cmocka_unit_test(accumulates_equal_one_element_at_a_time),
        cmocka_unit_test(every_block_size_has_a_right_kernel),
        cmocka_unit_test(a_vector_of_stride_zero_repeats_its_block),
        cmocka_unit_test(regular_types_take_no_memory_for_their_counts),
        cmocka_unit_test(types_past_the_limits_are_refused),
        cmocka_unit_test(decoding_returns_each_argument_in_its_form),
        cmocka_unit_test(external32_has_fixed_sizes_and_formats),
        cmocka_unit_test(fortran_kinds_keep_their_handles),
    };
    datatypes_open();
    datatypes_close();
    datatypes_open();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    datatypes_close();
    return failures;
}
